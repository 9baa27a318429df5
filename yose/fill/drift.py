"""Stop a fill from drifting while nothing changes around it. Else each window adds its error to the last one's."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from ..boxes import Box, disjoint, find_boxes, whole
from ..grid import CELL, enlarge
from ..masks.embedding import Masks
from .colour import cell_colours

SURROUND = 3  # cells around a hole in which nothing may change
HELD = 4  # frames, which is one of the latent's
LIVELY = 5 / 255  # around its own mean: such a fill is meant to move, as a fire that a prompt asked for is
STILL = 1.5 / 255  # over 3x3 cells, in which grain has all but cancelled out


class Anchor(NamedTuple):
    box: Box
    first: int  # the first frame that this window paints there
    colours: Tensor  # [h, w, 3] what the window before gave
    weight: Tensor  # [h, w, 1] where the same pixels go on being painted


def _is_still(frames: Tensor, cells: Tensor) -> bool:
    """Whether no frame differs from the first in the given cells [h, w]."""
    colours, share = cell_colours(frames).where(cells, 0), F.avg_pool2d(cells[None].float(), 3, 1, 1)
    change = F.avg_pool2d(colours - colours[0], 3, 1, 1) / share.clamp_min(1 / 3)
    return bool(cells.any() and change.abs().max() < STILL)


def find_anchors(frames: Tensor, masks: Masks) -> list[Anchor]:
    """In the source's `frames` [T, H, W, 3], whose first ones hold an earlier window's fill."""
    anchors, grid, earlier = [], whole(*masks.cells.shape[1:]), ~masks.original & ~masks.cells
    for place in disjoint(box.grown(SURROUND) & grid for box in find_boxes(earlier.any(0).numpy())):
        every = earlier, masks.cells, masks.original & ~masks.changed
        painted, hole, untouched = (cells[(..., *place.slices)] for cells in every)
        first = int(painted.flatten(1).any(1).nonzero()[-1]) + 1
        before, box = slice(max(first - HELD, 0), first), place.finer(CELL)
        staying, crop = painted[before].all(0) & hole[first:].all(0), frames[(slice(None), *box.slices)]
        if first < len(crop) and staying.any() and _is_still(crop[before.start :], untouched[before.start :].all(0)):
            colours, weight = crop[before].mean(0), enlarge(staying, CELL)
            if (crop[before] - colours)[:, weight].abs().mean() < LIVELY:
                anchors.append(Anchor(box, first, colours, weight[..., None]))
    return anchors


def hold(frames: Tensor, anchors: list[Anchor]) -> None:
    """Move each pixel of the decoded fill so that its mean over a few frames is the earlier window's colour.

    What the model makes of it from one frame to the next, such as grain, stays.
    """
    for box, first, colours, weight in anchors:
        fill = frames[(slice(first, None), *box.slices)]
        for run in fill.split(HELD):
            run += (colours - run.mean(0)).where(weight, 0)
