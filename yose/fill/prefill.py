"""Fill holes smoothly from their surroundings, with a push-pull pyramid on many frames at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..boxes import Box, disjoint, find_boxes, whole
from ..grid import CELL, enlarge
from ..masks.embedding import Masks

FRAMES_AT_ONCE = 9  # a moving object's box stays small over so few
MARGIN = 1  # cells of known pixels around each hole
ALIGN = 4  # cells; boxes on this grid share the pyramid's finer levels, so the fill is steady
MID_GREY = 0.5


def push_pull(weighted: Tensor, weight: Tensor, empty: float) -> Tensor:
    """Complete [T, C, H, W], given values times their weight [T, 1, H, W]. A frame of no weight becomes `empty`."""
    if max(weight.shape[2:]) == 1:
        return weighted + (1 - weight) * empty
    sums, mass = (F.avg_pool2d(F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2)), 2) * 4 for x in (weighted, weight))
    coarse = push_pull(sums / mass.clamp_min(1), mass.clamp_max(1), empty)
    coarse = F.interpolate(coarse, scale_factor=2, mode="bilinear")[..., : weight.shape[2], : weight.shape[3]]
    return torch.addcmul(weighted, coarse, 1 - weight)


def _fill_box(frames: Tensor, cells: Tensor, place: Box, device: torch.device) -> None:
    box = place.finer(CELL) & whole(*frames.shape[1:3])
    hole = enlarge(cells[(slice(None), *place.slices)].to(device), CELL)[:, None, : box.height, : box.width]
    target = frames[(slice(None), *box.slices, slice(3))].movedim(-1, 1)
    crop = target.to(device)
    known = crop.float().nan_to_num().clamp_(0, 1).contiguous().masked_fill_(hole, 0)
    target.copy_(torch.where(hole, push_pull(known, (~hole).float(), MID_GREY).to(crop.dtype), crop))


def prefill(images: Tensor, masks: Masks, device: torch.device | None = None) -> Tensor:
    """`images` [T, H, W, C] with the RGB of the cell mask filled. Nothing inside it affects the result.

    Only the boxes around the holes go to `device`.
    """
    result, grid = images.clone(), whole(*masks.cells.shape[1:])
    for frames, cells in zip(
        result.split(FRAMES_AT_ONCE), masks.cells[: len(images)].split(FRAMES_AT_ONCE), strict=True
    ):
        boxes = (box.grown(MARGIN).coarser(ALIGN).finer(ALIGN) for box in find_boxes(cells.any(0).numpy()))
        for place in disjoint(box & grid for box in boxes):
            _fill_box(frames, cells, place, device or images.device)
    return result
