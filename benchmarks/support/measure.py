"""Time, peak memory and tables."""

import contextlib
import gc
import platform
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import comfy.model_management as management
import psutil
import torch

STANDARD = (81, 480, 832)
TRAVEL = 0.4  # of the frame's width, for a moving disc
GB = 1e9


@dataclass
class Measured:
    seconds: float = 0.0
    peak: int = 0  # bytes beyond those in use at the start: the card's, or on a CPU the process's


def hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(": ")[1] for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    )
    return f"{names[0] if names else platform.processor()}, {torch.get_num_threads()} threads"


def now() -> float:
    management.synchronize()
    return time.perf_counter()


@contextlib.contextmanager
def measure(ram: bool = False) -> Iterator[Measured]:
    result, done, process = Measured(), threading.Event(), psutil.Process()
    cuda = torch.cuda.is_available() and not ram
    gc.collect()
    if cuda:
        torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated() if cuda else process.memory_info().rss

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


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
