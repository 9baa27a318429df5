"""Decode in a thread, so that the next window's frames are there when the model has finished this one."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Generator

import av

FRAMES, BYTES = 81, 0.3e9  # at most


def frame_bytes(frame: av.VideoFrame) -> int:
    return sum(plane.buffer_size for plane in frame.planes)


def give_way(steps: int) -> None:
    """Lower this thread's priority, and that of the codecs' threads that it starts, so that the model's goes first."""
    if sys.platform == "linux":  # elsewhere it would be the whole process's
        os.nice(steps)


def ahead(frames: Generator[av.VideoFrame, None, None]) -> Generator[av.VideoFrame, None, None]:
    """The same frames, and the same error if there is one. Closing it ends the thread."""
    ready: queue.Queue[av.VideoFrame | Exception | None] = queue.Queue(FRAMES)
    closed = threading.Event()

    def decode() -> None:
        give_way(7)
        try:
            with contextlib.closing(frames):
                while not closed.is_set() and (frame := next(frames, None)) is not None:
                    ready.maxsize = min(int(BYTES / frame_bytes(frame)) + 2, FRAMES)
                    ready.put(frame)
            ready.put(None)
        except Exception as error:
            ready.put(error)

    thread = threading.Thread(target=decode, name="YOSE reader", daemon=True)
    thread.start()
    try:
        while isinstance(item := ready.get(), av.VideoFrame):
            yield item
        if item is not None:
            raise item
    finally:
        closed.set()
        while not ready.empty():  # which leaves room for its last two
            ready.get()
        thread.join()
