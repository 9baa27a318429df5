"""Telling the user: one progress bar for a job, the time of each stage, and notices."""

import contextlib
import logging
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import comfy.model_management
import comfy.utils
from comfy_execution.utils import get_executing_context
from PIL import Image
from torch import Tensor

TICKS = 1000
PREVIEW_SIZE = 1024
_running: "ContextVar[Progress | None]" = ContextVar("yose_progress", default=None)


def notify(text: str) -> None:
    """Log a notice and show it on the running node: with the job's other notices, if the node is one of ours."""
    if progress := _running.get():
        progress.notice(text)
    else:
        logging.info("YOSE: %s", text)
        _show(text)


def _show(text: str) -> None:
    server = getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)  # a script has none
    if server and (context := get_executing_context()):
        server.send_progress_text(text, context.node_id, server.client_id)


class Progress:
    """A bar for `total` units of work, which the stages share out."""

    def __init__(self, total: float = 1.0) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self.notices: dict[str, str] = {}  # by topic
        self.total = total
        self.current = ""  # the stage that was begun last
        self.picture: Tensor | None = None  # an IMAGE to show on the node at the end
        self._bar = comfy.utils.ProgressBar(TICKS)
        self._done = self._span = 0.0
        self._shown = 0  # the bar never goes back, though a window may be begun again

    @contextlib.contextmanager
    def stage(self, name: str, units: float = 0.0) -> Iterator[None]:
        start, self._span, self.current = time.perf_counter(), units, name
        token = _running.set(self)
        try:
            yield
        finally:
            _running.reset(token)
        self.tick(1.0)
        self._done += units
        self.seconds[name] += time.perf_counter() - start

    def tick(self, fraction: float, preview: Any = None) -> None:
        """Report how far the current stage is. This is also where a cancel takes effect."""
        comfy.model_management.throw_exception_if_processing_interrupted()
        self._shown = max(round(TICKS * (self._done + fraction * self._span) / self.total), self._shown)
        self._bar.update_absolute(self._shown, preview=preview)

    @property
    def remaining(self) -> float:
        return self.total - self._done

    def skip(self, units: float) -> None:
        self._done += units

    def notice(self, text: str, topic: str | None = None) -> None:
        """Add to the node's text. A notice replaces an earlier one on the same `topic`."""
        if text not in self.notices.values():
            self.notices[topic or text] = text
            logging.info("YOSE: %s", text)
            _show(" ".join(self.notices.values()))

    def show(self, picture: Tensor) -> None:
        """The editor keeps showing the last preview, in place of a node's own picture."""
        self.tick(0, ("JPEG", Image.fromarray((picture[0].clamp(0, 1) * 255).byte().numpy()), PREVIEW_SIZE))

    def finish(self) -> str:
        """Show and return the notices with the time of each stage."""
        if self.picture is not None:
            self.show(self.picture)
        self.notice("Time: " + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in self.seconds.items()) + ".")
        return " ".join(self.notices.values())
