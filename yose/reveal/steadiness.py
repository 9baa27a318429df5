"""Keep only what holds still from frame to frame. Each frame has chosen its donors alone, and a wrong one flickers."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .scene import Scene, View
from .stack import blurred, least
from .tracking import moved

JUMP = 4 / 255  # from one frame to the next, beyond what a small error in tracking explains
SLACK = 0.6  # pixels of the stack: that error
SPREAD = 2  # of them, around a jump
STAYS = 2  # frames each way for which a place must be revealed


class _Neighbours:
    """Brings each target the values of the one before or after it, by the camera's motion."""

    def __init__(self, scene: Scene, way: int) -> None:
        device, numbers = scene.rgb.device, {frame: n for n, frame in enumerate(scene.targets)}
        others = [numbers.get(frame + way, n) for n, frame in enumerate(scene.targets)]  # at an end, itself
        self.others = torch.tensor(others, device=device)
        places = scene.tracker.places[0]
        corners = places[self.others, :, :1, :1] - 0.5
        there = moved(places, scene.motions(range(len(others)), [scene.own[n] for n in others])) - corners
        self.grid = there.movedim(1, -1) * places.new_tensor([2 / scene.size[1], 2 / scene.size[0]]) - 1

    def __call__(self, values: Tensor) -> Tensor:
        return F.grid_sample(values[self.others], self.grid, padding_mode="border", align_corners=False)


def steady(scene: Scene, views: Sequence[View], weights: Sequence[Tensor], covered: Tensor) -> Tensor:
    """`covered` [B, h, w], from 0 to 1, less what jumps or is revealed only for a moment."""
    sums = torch.zeros_like(scene.rgb[:, :1]).repeat(1, 4, 1, 1)
    for view, weight in zip(views, weights, strict=True):
        sums.index_add_(0, view.targets, F.pad(view.rgb, (0, 0, 0, 0, 0, 1), value=1.0) * weight[:, None])
    rgb = sums[:, :3] / sums[:, 3:].clamp_min(1e-6)
    hole, known = (scene.inside & ~scene.visible)[:, None], (sums[:, 3:] > 0.5).float()
    allowed = JUMP + SLACK * (-least(-rgb) - least(rgb)).mean(1, True) / 2
    sides, jumps = [_Neighbours(scene, way) for way in (-1, 1)], torch.zeros_like(known)
    for side in sides:
        theirs = side(torch.cat([rgb, least(known)], 1))
        excess = ((rgb - theirs[:, :3]).abs().mean(1, True) / allowed) * (theirs[:, 3:] > 0.999) * least(known)
        jumps = jumps.maximum((blurred(excess) > 1).float())
    lasting = good = (covered[:, None] * least(1 - jumps, SPREAD)).where(hole, 1.0)
    for pick in STAYS * [torch.minimum] + STAYS * [torch.maximum]:
        lasting = pick(lasting, pick(*(side(lasting) for side in sides)))
    return covered.minimum(blurred(good.minimum(lasting).where(hole, 1.0)[:, 0]))
