"""The matte of a whole clip, kept as compressed spots so that its memory stays small at any length."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..boxes import Box, disjoint, find_boxes, whole
from ..grid import TOKEN
from .embedding import OPAQUE


@dataclass(frozen=True)
class Spot:
    """One object in one frame. The boxes of a frame's spots never overlap."""

    box: Box
    packed: bytes

    def matte(self) -> Tensor:
        """uint8 [h, w]: `OPAQUE` on the pixel mask, falling to 0 across the feather."""
        return torch.frombuffer(bytearray(zlib.decompress(self.packed)), dtype=torch.uint8).view(self.box.size)


@dataclass(frozen=True)
class Matte:
    """The YOSE_MASK type."""

    height: int
    width: int
    spots: Sequence[Sequence[Spot]]  # per frame
    coverage: Sequence[float]  # per frame, the masked share before growing

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.spots), self.height, self.width

    @property
    def empty(self) -> bool:
        return not any(self.spots)

    def frame(self, index: int) -> Tensor:
        """One frame's matte, uint8 [H, W]."""
        return paint(self.spots[index], whole(self.height, self.width))

    def frames(self) -> Tensor:
        """The whole matte, uint8 [T, H, W]."""
        return torch.stack([self.frame(index) for index in range(len(self.spots))])


def paint(spots: Sequence[Spot], region: Box) -> Tensor:
    """The matte of some of a frame's spots within `region`, uint8 [h, w]."""
    canvas = torch.zeros(region.size, dtype=torch.uint8)
    for spot in spots:
        if (common := spot.box & region).area:
            canvas[common.inside(region).slices] = spot.matte()[common.inside(spot.box).slices]
    return canvas


def _widen(mask: np.ndarray) -> np.ndarray:
    wider = mask.copy(order="K")
    wider[:, 1:] |= mask[:, :-1]
    wider[:, :-1] |= mask[:, 1:]
    return wider


def grow_disc(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a boolean frame by an exact disc, one row of the disc at a time.

    With the feather, that is 1 ms for an object of 400x400 by default. SciPy's distance transform takes 11 ms.
    """
    grown, row, reach = np.zeros_like(mask), mask, 0
    for dy in range(min(radius, len(mask) - 1), -1, -1):
        while reach < math.isqrt(radius**2 - dy**2):
            row, reach = _widen(row), reach + 1
        grown[dy:] |= row[: len(mask) - dy]
        grown[: len(mask) - dy] |= row[dy:]
    return grown


def _feathered(mask: np.ndarray, feather: int) -> np.ndarray:
    rings = mask.astype(np.uint8)
    for step in range(feather):  # crosses and squares in turn make an octagon
        wider = _widen(mask)
        mask = _widen(wider.T).T if step % 2 else wider | _widen(mask.T).T
        rings += mask
    return np.linspace(0, OPAQUE, feather + 2).round().astype(np.uint8).take(rings)


def find_spots(mask: np.ndarray, protect: np.ndarray | None, grow: int, feather: int) -> list[Spot]:
    """Grow and feather one boolean frame. Protected pixels get a matte of 0."""
    if not mask.any():
        return []
    frame = whole(*mask.shape)
    padded = np.pad(mask, [(0, -side % TOKEN) for side in mask.shape])
    rows = padded.reshape(-1, TOKEN, padded.shape[1]).max(1)
    cells = rows.reshape(len(rows), -1, TOKEN).max(2)
    spots = []
    for box in disjoint(box.finer(TOKEN).grown(grow + feather) & frame for box in find_boxes(cells)):
        allowed = np.ones(box.size, bool) if protect is None else ~protect[box.slices]
        pixel = grow_disc(mask[box.slices], grow) & allowed
        if pixel.any():
            spots.append(Spot(box, zlib.compress((_feathered(pixel, feather) * allowed).tobytes(), 1)))
    return spots
