"""Random moving masks for training."""

import math
import random

import torch
from torch import Tensor


def random_mask(rng: random.Random, frames: int, height: int, width: int) -> Tensor:
    """Boolean [T, H, W]: one or two wobbling blobs, each covering 1 to 15%, that drift or cross the frame."""
    mask = torch.zeros(frames, height, width, dtype=torch.bool)
    time = torch.linspace(-0.5, 0.5, frames).view(-1, 1, 1)
    for _ in range(rng.choice([1, 1, 1, 2])):
        radius = math.sqrt(0.01 * 15 ** rng.random() * height * width / math.pi)
        heading, travel = rng.uniform(0, 2 * math.pi), rng.choice([0.1, 1, 1, 1]) * rng.uniform(0.3, 1)
        dy = torch.arange(height).view(-1, 1) - height * (rng.uniform(0.2, 0.8) + time * travel * math.sin(heading))
        dx = torch.arange(width) - width * (rng.uniform(0.2, 0.8) + time * travel * math.cos(heading))
        stretch = rng.uniform(0.7, 1.4)
        wobble = rng.uniform(0, 0.3) * torch.sin(rng.randint(2, 5) * torch.atan2(dy, dx) + rng.uniform(-6, 6) * time)
        mask |= torch.hypot(dy * stretch, dx / stretch) <= radius * (1 + wobble)
    return mask
