"""Seeded clips with a known clean plate: procedural scenes, and pans over public-domain photos."""

import functools
import math
import random

import skimage.data
import torch
import torch.nn.functional as F

# Public domain or CC0, as scikit-image documents them. Training never sees the held-out photo.
PHOTOS = ("astronaut", "chelsea", "rocket", "immunohistochemistry")
HELD_OUT_PHOTOS = ("coffee",)
HELD_OUT_SEEDS = 10**9  # seeds from here up


@functools.cache
def _photo(name: str) -> torch.Tensor:
    return torch.from_numpy(getattr(skimage.data, name)()).permute(2, 0, 1) / 255


def _photo_plate(rng: random.Random, names: tuple[str, ...], height: int, width: int) -> torch.Tensor:
    photo = _photo(rng.choice(names))
    zoom = min(rng.uniform(0.6, 2.0), photo.shape[1] / height, photo.shape[2] / width)
    h, w = int(height * zoom), int(width * zoom)
    y, x = rng.randint(0, photo.shape[1] - h), rng.randint(0, photo.shape[2] - w)
    crop = photo[rng.sample(range(3), 3), y : y + h, x : x + w]
    return F.interpolate(crop[None], (height, width), mode="bilinear", antialias=True)[0]


def _shapes_plate(rng: random.Random, height: int, width: int) -> torch.Tensor:
    def colours(*shape: int) -> torch.Tensor:
        tint = torch.tensor([rng.random() for _ in range(3 * math.prod(shape))]).view(3, *shape)
        return tint.lerp(tint[:1], rng.random() * 0.8)

    cell = rng.randint(20, 90)
    plate = F.interpolate(colours(height // cell + 2, width // cell + 2)[None], (height, width), mode="bicubic")[0]
    ys, xs = torch.arange(height)[:, None], torch.arange(width)[None]
    for _ in range(int(rng.random() * height * width / 500)):
        dy, dx = (ys - rng.uniform(0, height)).abs(), (xs - rng.uniform(0, width)).abs()
        a, b = rng.uniform(5, 20), rng.uniform(5, 20)
        distance = torch.hypot(dy, dx) - a if rng.random() < 0.5 else torch.maximum(dy - a, dx - b)
        plate = plate.lerp(colours(1, 1), (0.5 - distance / 3).clamp(0, 1))
    return plate.clamp(0, 1)


def scene(seed: int, frames: int, height: int, width: int, pan: float = 0.0) -> torch.Tensor:
    """A clean clip [T, H, W, 3] in 0..1 whose camera moves by up to `pan` pixels a frame."""
    rng = random.Random(seed)
    vy, vx = rng.uniform(-pan, pan), rng.uniform(-pan, pan)
    margin = math.ceil(pan * frames)
    h, w = height + 2 * margin, width + 2 * margin
    names = HELD_OUT_PHOTOS if seed >= HELD_OUT_SEEDS else PHOTOS
    plate = _photo_plate(rng, names, h, w) if rng.random() < 0.4 else _shapes_plate(rng, h, w)
    corners = [(margin + round(vy * t), margin + round(vx * t)) for t in range(frames)]
    return torch.stack([plate[:, y : y + height, x : x + width] for y, x in corners]).permute(0, 2, 3, 1).contiguous()


def crossing_disc(frames: int, height: int, width: int, share: float, travel: float) -> torch.Tensor:
    """A mask [T, H, W]: a centred disc of `share` of the frame that crosses `travel` of its width."""
    radius = math.sqrt(share * height * width / math.pi)
    centres = width * (0.5 + travel * torch.linspace(-0.5, 0.5, frames))
    dy, dx = torch.arange(height) + 0.5 - height / 2, torch.arange(width) + 0.5 - centres[:, None]
    return dy[None, :, None] ** 2 + dx[:, None] ** 2 <= radius**2


def with_object(clean: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The clip with a red and white striped object wherever the mask is."""
    stripes = (torch.arange(clean.shape[1]) // 4 % 2).view(-1, 1, 1).float()
    return torch.where(mask[..., None], torch.tensor([0.9, 0.1, 0.1]).lerp(torch.ones(3), stripes), clean)
