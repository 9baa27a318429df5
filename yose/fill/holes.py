"""The two kinds of hole that a model may have been trained on."""

from typing import Literal

import torch
from torch import Tensor

from ..boxes import around, find_boxes, whole
from ..grid import CELL
from ..masks.embedding import Masks

Hole = Literal["cell", "pixel"]


def cut_hole(video: Tensor, masks: Masks, hole: Hole) -> Tensor:
    """Cut the hole into `video` [T, H, W, 3] in -1..1, in place, and return the hole's mask [T, H, W].

    "pixel" greys the pixel mask. "cell" fills the cell mask with the mean colour of that greyed frame.
    """
    pixel = masks.pixel.to(video.device)
    boxes = find_boxes(masks.cells.any(0).numpy()) or [whole(0, 0)]
    rows, cols = around(boxes).finer(CELL).slices
    crop = video[:, rows, cols].masked_fill_(pixel[:, rows, cols, None], 0)
    if hole == "pixel":
        return pixel
    cell = masks.cell_pixels(video.device)
    colour = video.sum(1, keepdim=True).sum(2, keepdim=True) / pixel[0].numel()
    torch.where(cell[:, rows, cols, None], colour, crop, out=crop)
    return cell
