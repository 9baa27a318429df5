"""Small copies of the frames around an object, for tracking it and judging donors.

Places are (x, y) in the stack's pixels, counted from the corner of its area, so a pixel's centre is at a half.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..boxes import Box

LEVELS = 3
NODE = 8  # pixels of the stack between the points at which parallax is found
MOST_PIXELS = 110_000  # of a frame in the stack
WHOLE = 0.9999  # a sample is visible only if every pixel that it reads is
LUMA = (0.3, 0.5, 0.2)


def shrunk(values: Tensor, step: int) -> Tensor:
    """The means of [C, H, W] over squares of `step` a side."""
    return F.avg_pool2d(values[None], step, ceil_mode=True)[0]


def any_within(values: Tensor, step: int) -> Tensor:
    """Whether each such square of uint8 [C, H, W] holds anything."""
    rows = F.pad(values, (0, -values.shape[2] % step, 0, -values.shape[1] % step)).unflatten(1, (-1, step)).amax(2)
    return rows.unflatten(2, (-1, step)).amax(3) > 0


def least(values: Tensor, reach: int = 1) -> Tensor:
    """The minimum within `reach` along the last two axes."""
    for dim in (-2, -1) * reach:
        inner, source = values.shape[dim] - 1, values
        values = source.clone()
        values.narrow(dim, 1, inner).clamp_(max=source.narrow(dim, 0, inner))
        values.narrow(dim, 0, inner).clamp_(max=source.narrow(dim, 1, inner))
    return values


def blurred(values: Tensor, times: int = 1, dims: tuple[int, ...] = (-2, -1)) -> Tensor:
    """By 1, 2, 1 along each of `dims`."""
    for dim in dims * times:
        padded = torch.cat([values.narrow(dim, 0, 1), values, values.narrow(dim, -1, 1)], dim)
        size = values.shape[dim]
        values = (padded.narrow(dim, 0, size) + padded.narrow(dim, 2, size)).mul_(0.25).add_(values, alpha=0.5)
    return values


def _softened(planes: Tensor, values: int = 3) -> Tensor:
    """Blur the first planes where the last is 1, reading nothing else. Aliased frames would not match at any shift."""
    known = planes[-1]
    soft = blurred(planes[:values] * known) / blurred(known).clamp_min(1e-3)
    planes[:values] = torch.where(known > 0, soft, planes[:values])
    return planes


def pyramid(colour: Tensor) -> list[Tensor]:
    levels = [torch.stack([torch.tensordot(colour.new_tensor(LUMA), colour[:3], 1), colour[3]])]
    while len(levels) < LEVELS:
        halved = F.avg_pool2d(levels[-1], 2)
        halved[1] = halved[1] > WHOLE
        levels.append(_softened(halved, 1))
    return levels


def step_for(area: Box, wanted: float) -> int:
    return max(round(wanted), math.ceil(math.sqrt(area.area / MOST_PIXELS)), 1)


@dataclass(frozen=True)
class Stack:
    area: Box  # of the picture
    step: int  # the picture's pixels along a side of one of the stack's
    colour: Tensor  # [5, N, h, w] RGB, where it is source outside every mask, and where it is that or an earlier fill
    levels: list[Tensor]  # [2, N, h, w] luma and where it is source, each level half the size of the one before

    @classmethod
    def of(
        cls, area: Box, step: int, frames: Iterable[tuple[Tensor, Tensor]], count: int, device: torch.device
    ) -> "Stack":
        """From each frame's RGB [H, W, 3] in `area`, and what is hidden in it, [2, H, W] uint8."""
        size = [-(-side // step) for side in area.size]
        padding = [pad for side in size[::-1] for pad in (0, max(-side % NODE, 2 * NODE - side))]
        colour = torch.empty(5, count, size[0] + padding[3], size[1] + padding[1], device=device)
        for index, (rgb, hidden) in enumerate(frames):
            visible = ~any_within(hidden, step)
            small = torch.cat(
                [shrunk(rgb.float().movedim(-1, 0), step).nan_to_num(0, 0, 0).clamp(-1, 16).cpu(), visible]
            )
            colour[:, index] = _softened(F.pad(small, padding, "replicate").to(device))
        return cls(area, step, colour, pyramid(colour))

    @property
    def extent(self) -> tuple[float, float]:
        return self.area.width / self.step, self.area.height / self.step

    def inside(self, places: Tensor) -> Tensor:
        """Whether places [B, 2, H, W] are in the area."""
        (x, y), (width, height) = places.unbind(1), self.extent
        return (x > -0.25) & (y > -0.25) & (x < width + 0.75) & (y < height + 0.75)

    def sample(self, planes: Tensor, frames: Tensor, places: Tensor) -> Tensor:
        """`colour` or one of `levels`, in some `frames` [B] at `places` [B, 2, H, W], as [B, C, H, W]."""
        channels, count, height, width = planes.shape
        scale = height / self.colour.shape[2]
        # The frames are laid end to end as one tall picture, so that a batch can pick among them with no copy.
        x = (places[:, 0] * scale).clamp_(0.5, width - 0.5).mul_(2 / width).sub_(1)
        y = (places[:, 1] * scale).clamp_(0.5, height - 0.5).add_(frames.view(-1, 1, 1) * height)
        grid = torch.stack([x, y.mul_(2 / (count * height)).sub_(1)], -1)
        tall = planes.view(1, channels, count * height, width).expand(len(frames), -1, -1, -1)
        return F.grid_sample(tall, grid, align_corners=False)
