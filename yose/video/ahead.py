"""Decode in a thread, so that the next window's frames are there when the model has finished this one."""

import os
import sys
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

import av

FRAMES, BYTES = 81, 0.3e9  # at most


def frame_bytes(frame: av.VideoFrame) -> int:
    return sum(plane.buffer_size for plane in frame.planes)


def give_way(steps: int) -> None:
    """Lower this thread's priority, and that of the codecs' threads that it starts, so that the model's goes first."""
    if sys.platform == "linux":  # elsewhere it would be the whole process's
        os.nice(steps)


def ahead(frames: Generator[av.VideoFrame, None, None]) -> Generator[av.VideoFrame, None, None]:
    """The same frames, and the same error if there is one. Closing it waits for one frame, and ends the thread."""
    reader = ThreadPoolExecutor(1, "YOSE reader", give_way, (7,))
    try:
        asked = deque([reader.submit(next, frames, None)])
        while (frame := asked.popleft().result()) is not None:
            depth = min(int(BYTES / frame_bytes(frame)) + 2, FRAMES)
            asked.extend(reader.submit(next, frames, None) for _ in range(depth - len(asked)))
            yield frame
    finally:
        reader.shutdown(cancel_futures=True)
        frames.close()
