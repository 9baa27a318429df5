"""Keep a fill within what a faded frame can hold. A model paints something even where the whole picture is black."""

import torch
from torch import Tensor

from ..boxes import extent
from ..grid import CELL
from ..masks.embedding import Masks

FADED = 0.5  # of the contrast that the window has at its best
BLACK = 4 / 255  # a frame that is nowhere brighter has faded, whatever the others show
HEADROOM = 0.25  # of the frame's contrast, each way: what is hidden may be its brightest or darkest part


def fade_limits(frames: Tensor, masks: Masks) -> dict[int, tuple[Tensor, Tensor]]:
    """For those of the source's `frames` [T, H, W, 3] that have faded, the least and the most in each channel."""
    ranges = {}
    for number, (frame, original) in enumerate(zip(frames, masks.original & ~masks.changed, strict=True)):
        if original.any():
            ranges[number] = frame[CELL // 2 :: CELL, CELL // 2 :: CELL][original].nan_to_num(0, 1, 0).aminmax(dim=0)
    best = max((float((high - low).max()) for low, high in ranges.values()), default=0.0)
    return {
        number: (low - HEADROOM * (high - low), high + HEADROOM * (high - low))
        for number, (low, high) in ranges.items()
        if (high - low).max() < FADED * best or high.max() < BLACK
    }


def limit(frames: Tensor, masks: Masks, limits: dict[int, tuple[Tensor, Tensor]]) -> None:
    for number, (low, high) in limits.items():
        if masks.changed[number].any():
            fill = frames[number][extent(masks.changed[number].numpy()).finer(CELL).slices]
            torch.clamp(fill, low, high, out=fill)
