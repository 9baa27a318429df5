"""A picture of what will be removed and what will be computed."""

import torch
from torch import Tensor

from ..grid import STRIDE, TOKEN, enlarge
from .embedding import Masks

MASK_TINT = (1.0, 0.1, 0.1)
TOKEN_TINT = (0.1, 0.5, 1.0)


def overlay(images: Tensor, masks: Masks) -> Tensor:
    """[T, H, W, 3]: the grown mask in red, and the rest of the selected tokens in blue."""
    result = images[..., :3].to("cpu", copy=True)
    _, height, width, _ = result.shape
    tints = torch.tensor([TOKEN_TINT, MASK_TINT], dtype=result.dtype)
    selected = masks.selected
    for index, frame in enumerate(result):
        tokens = enlarge(selected[-(-index // STRIDE)], TOKEN)[:height, :width]
        frame[tokens] = frame[tokens].lerp(tints[masks.pixel[index, :height, :width][tokens].long()], 0.5)
    return result
