"""The holed video and the mask that each set of weights was trained on."""

from typing import Literal

import torch
from torch import Tensor

from .boxes import around, find_boxes, whole
from .grid import BLOCK, STRIDE
from .masks import Masks

Hole = Literal["block", "pixel"]


def cut_hole(video: Tensor, masks: Masks, hole: Hole) -> Tensor:
    """Cut the hole into `video` [T, H, W, 3] in -1..1, in place, and return the hole's mask [T, H, W].

    "pixel" greys the pixel mask. "block" fills the block mask with the mean colour of that greyed frame.
    """
    pixel = masks.pixel.to(video.device)
    boxes = find_boxes(masks.block.any(0).numpy()) or [whole(0, 0)]
    rows, cols = around(boxes).finer(BLOCK).slices
    crop = video[:, rows, cols].masked_fill_(pixel[:, rows, cols, None], 0)
    if hole == "pixel":
        return pixel
    block = masks.block_pixels(video.device)
    colour = video.sum(1, keepdim=True).sum(2, keepdim=True) / pixel[0].numel()
    torch.where(block[:, rows, cols, None], colour, crop, out=crop)
    return block


def vace_mask(pixel: Tensor) -> Tensor:
    """VACE's 64 mask channels [1, 64, t, H/8, W/8]. As in its training, each latent frame samples one frame."""
    frames = len(pixel)
    latent_frames = frames // STRIDE + 1
    sampled = pixel[[(2 * index + 1) * frames // (2 * latent_frames) for index in range(latent_frames)]]
    return torch.nn.functional.pixel_unshuffle(sampled[:, None].float(), BLOCK).transpose(0, 1)[None]
