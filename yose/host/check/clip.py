"""A clip whose background is known: a striped ball that crosses a still, patterned scene."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

FRAMES = 17
BALL = 0.12  # its radius, of the height


class Staged(NamedTuple):
    images: Tensor
    mask: Tensor
    clean: Tensor | None = None


def staged_clip(height: int, width: int, frames: int = FRAMES) -> Staged:
    generator = torch.Generator().manual_seed(0)
    rows, columns = torch.arange(height)[:, None] / height, torch.arange(width) / height
    colours = 0.2 + 0.6 * torch.rand(1, 3, 4, 7, generator=generator)
    plate = F.interpolate(colours, (height, width), mode="bicubic")[0].movedim(0, -1)
    for y, x, radius, *colour in torch.rand(40, 6, generator=generator).tolist():
        distance = torch.hypot(rows - y, columns - x * width / height) - 0.04 - 0.08 * radius
        plate = plate.lerp(0.1 + 0.8 * torch.tensor(colour), (0.5 - 50 * distance).clamp(0, 1)[..., None])
    centres = torch.linspace(0.2, 0.8, frames).view(-1, 1, 1) * width / height
    mask = torch.hypot(rows - 0.5, columns - centres) < BALL
    ball = torch.where((rows[..., None] * 32).long() % 2 == 0, torch.tensor([0.9, 0.1, 0.1]), 1.0)
    clean = plate.clamp(0, 1).expand(frames, -1, -1, -1)
    return Staged(torch.where(mask[..., None], ball, clean), mask.float(), clean)
