"""`speed: fast`. Context near the hole stays exact, and the rest is thinned.

Attention reads only the `keys`. They keep their true positions and need no mask, so flash kernels still apply.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..boxes import Box, disjoint, find_boxes, whole
from ..grid import TOKEN
from ..masks.embedding import Masks, dilate, pool_tokens

FAR = 4  # one far token stands for a square of so many a side
MARGIN = 2  # tokens around the selected ones that are encoded at full size
EVERY = 2  # of so many latent frames, one keeps the object's whole path
WHOLE = 0.85  # boxes that cover this share of the frame save less than the small copy costs


@dataclass(frozen=True)
class Thinning:
    near: list[Box]  # tokens that are encoded at full size. The others come from the frame at 1/FAR of its size
    keys: Tensor  # [t, h, w] boolean

    def to(self, frames: int) -> "Thinning":
        """For so many latent frames. Any extra one is a reference image, which comes first."""
        return Thinning(self.near, torch.cat([self.keys.any(0, True)] * (frames - len(self.keys)) + [self.keys]))


def thin(masks: Masks, sway: tuple[float, float] = (0, 0)) -> Thinning:
    """`sway` is how many pixels, down and across, the camera carries the hidden background from the object's path."""
    selected, grid = masks.selected, whole(*masks.core.shape[1:])
    down, across = (round(pixels / TOKEN) for pixels in sway)
    path = selected.any(0, keepdim=True) | pool_tokens(masks.changed.any(0, keepdim=True))
    # What the hole hides is in view in other frames along this path, so that is worth most after the ring.
    path = F.max_pool2d(path.float(), (2 * down + 1, 2 * across + 1), 1, (down, across))[0] > 0
    keys = dilate(selected)
    keys[::EVERY] |= path
    rows, columns = (torch.arange(0, side, FAR).add(FAR // 2).clamp_max(side - 1) for side in grid.size)
    keys[:, rows[:, None], columns] = True
    near = disjoint(box.grown(MARGIN) & grid for box in find_boxes(path.numpy()))
    return Thinning(near if sum(box.area for box in near) < WHOLE * grid.area else [grid], keys)
