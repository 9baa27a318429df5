"""Fill holes smoothly from their surroundings, with a push-pull pyramid on all frames at once."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .boxes import disjoint, find_boxes, whole
from .grid import BLOCK, enlarge
from .masks import Masks

MARGIN = 2  # blocks of known pixels around each hole
MID_GREY = 0.5


def push_pull(weighted: Tensor, weight: Tensor, empty: float) -> Tensor:
    """Complete [T, C, H, W], given values times their weight [T, 1, H, W]. A frame of no weight becomes `empty`."""
    if max(weight.shape[2:]) == 1:
        return weighted + (1 - weight) * empty
    sums, mass = (F.avg_pool2d(F.pad(x, (0, x.shape[3] % 2, 0, x.shape[2] % 2)), 2) * 4 for x in (weighted, weight))
    coarse = push_pull(sums / mass.clamp_min(1), mass.clamp_max(1), empty)
    coarse = F.interpolate(coarse, scale_factor=2, mode="bilinear")[..., : weight.shape[2], : weight.shape[3]]
    return torch.addcmul(weighted, coarse, 1 - weight)


def prefill(images: Tensor, masks: Masks) -> Tensor:
    """`images` [T, H, W, C] with the RGB of the block mask filled. Nothing inside it affects the result."""
    frames, height, width, _ = images.shape
    result, blocks = images.clone(), masks.block[:frames].to(images.device)
    grid = whole(*blocks.shape[1:])
    for cells in disjoint(box.grown(MARGIN) & grid for box in find_boxes(masks.block.any(0).numpy())):
        box = cells.finer(BLOCK) & whole(height, width)
        hole = enlarge(blocks[:, cells.slices[0], cells.slices[1]], BLOCK)[:, None, : box.height, : box.width]
        crop = result[:, box.slices[0], box.slices[1], :3].movedim(-1, 1)
        filled = push_pull(crop.float().clamp(0, 1).masked_fill_(hole, 0), (~hole).float(), MID_GREY)
        crop.copy_(torch.where(hole, filled.to(crop.dtype), crop))
    return result
