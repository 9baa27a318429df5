"""New pixels for one box of one frame."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..boxes import Box
from ..masks.embedding import OPAQUE


class Patch(NamedTuple):
    frame: int
    box: Box
    pixels: Tensor  # [h, w, 3] RGB, float16
    matte: Tensor  # [h, w] uint8

    def over(self, target: Tensor, region: Box) -> None:
        """Blend into the RGB of `target`, which shows `region`. Where the matte is 0, nothing changes."""
        if not (common := self.box & region).area:
            return
        under, own = target[common.inside(region).slices][..., :3], common.inside(self.box).slices
        weight = self.matte[own].to(under.device)[..., None] / OPAQUE
        blended = under.float().nan_to_num(0, 1, 0).lerp(self.pixels[own].to(weight), weight)
        under.copy_(torch.where(weight > 0, blended.to(under.dtype), under))
