"""Read masks as people make them: still or moving, of another size, compressed or soft."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..limits import check_aspect, check_clip
from .embedding import resize_mask
from .matte import Matte, find_spots

BLACK = 0.1  # a mask that never passes this is empty, with compression noise
LIKELY_INVERTED = 0.5


@dataclass(frozen=True)
class MaskFrames:
    """A mask's frames [H, W], read once in order. Floats run from 0 to 1, and uint8 from 0 to 255."""

    count: int
    frames: Iterable[np.ndarray]

    @classmethod
    def of(cls, mask: Tensor) -> "MaskFrames":
        if mask.ndim == 4:  # some nodes keep a channel axis
            mask = mask.squeeze(1) if mask.shape[1] == 1 else mask.squeeze(-1)
        if mask.ndim not in (2, 3):
            raise ValueError(f"A mask is [frames, height, width], but this one has the shape {list(mask.shape)}.")
        mask = mask.reshape(-1, *mask.shape[-2:])
        return cls(len(mask), (frame.float().cpu().numpy() for frame in mask))


@dataclass(frozen=True)
class MaskSettings:
    grow: int = 6
    threshold: float = 0.5
    invert: bool = False
    feather: int = 8


def _check_size(name: str, frame: np.ndarray, height: int, width: int) -> None:
    h, w = frame.shape
    if (h, w) == (height, width):
        return
    if (h, w) == (64, 64) and not frame.any():
        raise ValueError(f"No {name} was painted: Load Image gave its empty 64x64 one. Paint it in the mask editor.")
    check_aspect(name, (h, w), (height, width))


def _binarise(
    name: str, mask: MaskFrames, shape: tuple[int, int, int], threshold: float, invert: bool
) -> Iterator[np.ndarray]:
    """Each frame of the mask at the clip's size; a single one if the mask is a still."""
    frames, height, width = shape
    if mask.count not in (1, frames):
        raise ValueError(f"The clip has {frames} frames but the {name} has {mask.count}. Give one per frame, or one.")
    peak = 0.0
    for index, frame in enumerate(mask.frames):
        _check_size(name, frame, height, width)
        white = 255 if frame.dtype == np.uint8 else 1
        brightest = 1 - float(frame.min()) / white if invert else float(frame.max()) / white
        if np.isnan(brightest):
            raise ValueError(f"Frame {index} of the {name} holds NaN.")
        peak = max(peak, brightest)
        if index == mask.count - 1 and BLACK < peak <= threshold:
            raise ValueError(
                f"The {name} peaks at {peak:.2f}, so no pixel passes the threshold of {threshold:g}. "
                f"Make it whiter{' or lower `threshold`' if name == 'mask' else ''}."
            )
        binary = frame < (1 - threshold) * white if invert else frame > threshold * white
        yield resize_mask(torch.from_numpy(binary), (height, width)).numpy()


def read_mask(
    mask: MaskFrames, shape: tuple[int, int, int], settings: MaskSettings, protect: MaskFrames | None = None
) -> Matte:
    """The matte for a clip of `shape` (frames, height, width). Mask frames are matched by index."""
    check_clip(*shape)
    wanted = _binarise("mask", mask, shape, settings.threshold, settings.invert)
    kept: Iterator[np.ndarray | None] = itertools.repeat(None)
    if protect is not None:
        kept = _binarise("protect mask", protect, shape, 0.5, False)
        kept = itertools.cycle(kept) if protect.count == 1 else kept
    if mask.count == 1 and protect is not None and protect.count > 1:
        wanted = itertools.cycle(wanted)
    spots, coverage = [], []
    for frame, keep in zip(wanted, kept, strict=False):
        spots.append(find_spots(frame, keep, settings.grow, settings.feather))
        coverage.append(np.count_nonzero(frame) / frame.size)
    repeats = shape[0] if len(spots) == 1 else 1
    return Matte(shape[1], shape[2], spots * repeats, coverage * repeats)


def describe(matte: Matte) -> str:
    """The coverage, any frames where tracking dropped out, and a doubt if the mask looks inverted."""
    if matte.empty:
        return "The mask is empty: nothing to remove."
    share = sum(matte.coverage) / len(matte.coverage)
    masked = [index for index, covered in enumerate(matte.coverage) if covered]
    gaps = [f"{a + 1}" if b == a + 2 else f"{a + 1}-{b - 1}" for a, b in itertools.pairwise(masked) if b > a + 1]
    text = f"The mask covers {share:.1%} of the clip."
    if gaps:
        text += f" It drops out at frames {', '.join(gaps[:20])}{' and more' if gaps[20:] else ''} (counted from 0)."
    if share > LIKELY_INVERTED:
        text += " It may be inverted: white means remove."
    return text
