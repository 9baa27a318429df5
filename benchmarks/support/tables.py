"""The standard clip, and tables."""

import platform
from pathlib import Path

import torch

STANDARD = (81, 480, 832)
TRAVEL = 0.4  # of the frame's width, for a moving disc


def hardware() -> str:
    if torch.cuda.is_available():
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(": ")[1] for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    )
    return f"{names[0] if names else platform.processor()}, {torch.get_num_threads()} threads"


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
