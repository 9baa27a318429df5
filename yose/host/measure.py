"""The time and peak memory of some work."""

import contextlib
import gc
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import comfy.model_management as management
import psutil
import torch

GB = 1e9


@dataclass
class Measured:
    seconds: float = 0.0
    peak: int = 0  # bytes beyond those in use at the start: the card's, or with no CUDA card the process's
    before: int = 0


def now() -> float:
    management.synchronize()
    return time.perf_counter()


@contextlib.contextmanager
def measure(ram: bool = False) -> Iterator[Measured]:
    result, done, process = Measured(), threading.Event(), psutil.Process()
    cuda = management.get_torch_device().type == "cuda" and not ram
    gc.collect()
    if cuda:
        torch.cuda.reset_peak_memory_stats()
    before = result.before = torch.cuda.memory_allocated() if cuda else process.memory_info().rss

    def watch() -> None:
        while not done.wait(0.02):
            result.peak = max(result.peak, process.memory_info().rss - before)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = now()
    try:
        yield result
    finally:
        result.seconds = now() - start
        done.set()
        watcher.join()
    if cuda:
        result.peak = torch.cuda.max_memory_allocated() - before
