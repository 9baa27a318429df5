"""Write a file in a thread while the model is still at work, as far as the frames are finished."""

import shutil
import threading
import uuid
import weakref
from collections.abc import Callable
from pathlib import Path

from ..video.ahead import give_way
from ..video.fill import Fill

Tick = Callable[[float], None]
Written = tuple[Path, list[str]]  # a file or a folder, and notes for the user
Write = Callable[[Fill, Path, Tick], Written]  # is given the path to write to, less its extension
STEM = "early_"


class _Abandoned(Exception):
    pass


class EarlyFile:
    """It lies in a hidden folder under `parent` until it is taken, and goes with this object if it never is."""

    def __init__(self, fill: Fill, write: Write, parent: Path) -> None:
        self._folder = parent / f".{uuid.uuid4().hex}.part"
        self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._moved = threading.Condition()
        self._finished, self._abandoned, self._done = 0, False, 0.0
        self._written: Written | None = None
        self._thread = threading.Thread(target=self._run, args=(fill, write), name="YOSE writer", daemon=True)
        self._thread.start()

    def _run(self, fill: Fill, write: Write) -> None:
        give_way(14)
        try:
            self._written = write(fill.following(self._wait), self._folder / STEM, self._tick)
        except Exception:  # the node that wants the file then writes it, and reports the error if it comes again
            self._remove()

    def _wait(self, frame: int) -> None:
        with self._moved:
            self._moved.wait_for(lambda: frame < self._finished or self._abandoned)
        self._tick(self._done)

    def _tick(self, done: float) -> None:
        self._done = done
        if self._abandoned:
            raise _Abandoned

    def reach(self, finished: int) -> None:
        """So many frames will not change again."""
        with self._moved:
            self._finished = finished
            self._moved.notify()

    def abandon(self) -> None:
        with self._moved:
            self._abandoned = True
            self._moved.notify()
        self._thread.join()
        self._remove()

    def take(self, base: Path, tick: Tick) -> Written | None:
        """Wait for it, and name it as if it had been written to `base`. None if writing failed."""
        try:
            while self._thread.is_alive():
                tick(self._done)
                self._thread.join(0.05)
            if self._written is None or not (path := self._written[0]).exists():
                return None
            for still in list(path.glob(f"{STEM}{'[0-9]' * 6}.*")):
                still.rename(still.with_name(base.name + still.name.removeprefix(STEM)))
            return Path(shutil.move(path, base.with_name(base.name + path.suffix))), self._written[1]
        finally:
            self.abandon()
