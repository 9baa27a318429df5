"""Mask embedding: from pixels to the VAE's blocks and the DiT's tokens."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .grid import BLOCK, PATCH, STRIDE, enlarge, pad_clip

OPAQUE = 255  # a matte's value on the pixel mask
NEARLY_ALL = 0.9  # past this selected share, skipping tokens saves less than its preparations cost


@dataclass(frozen=True)
class Masks:
    """One pass's masks, padded like its frames. All are boolean and on the CPU."""

    pixel: Tensor  # [T, H, W] what is removed
    block: Tensor  # [T, H/8, W/8] blocks that hold a masked pixel
    changed: Tensor  # [T, H/8, W/8] blocks that the matte reaches, feather included
    original: Tensor  # [T, H/8, W/8] blocks of source alone: no hole, and no earlier window's fill
    core: Tensor  # [(T+3)/4, H/16, W/16] tokens that hold a masked pixel

    @property
    def selected(self) -> Tensor:
        """The tokens that go through the DiT."""
        return dilate(self.core)

    @property
    def band(self) -> Tensor:
        """The blocks just outside the block mask, where colour is measured."""
        return dilate(self.block) & self.original

    def block_pixels(self, device: torch.device) -> Tensor:
        """The block mask at pixel size, [T, H, W]."""
        return enlarge(self.block.to(device), BLOCK)


def dilate(cells: Tensor) -> Tensor:
    """Grow [..., h, w] by one cell in all eight directions."""
    return F.max_pool2d(cells.flatten(0, -3).float(), 3, 1, 1).view(cells.shape) > 0


def pool_tokens(latent_mask: Tensor) -> Tensor:
    """[..., h, w] at latent size -> the tokens that hold a true value."""
    pooled = F.max_pool2d(latent_mask.flatten(0, -3).float(), PATCH, ceil_mode=True) > 0
    return pooled.unflatten(0, latent_mask.shape[:-2])


def _blocks(pixels: Tensor) -> Tensor:
    rows = pixels.contiguous().view(torch.int64) != 0  # eight one-byte pixels at a time
    return rows.unflatten(1, (-1, BLOCK)).any(2)


def embed(matte: Tensor, earlier: Tensor | None = None) -> Masks:
    """Embed a uint8 matte [T, H, W] of any size, which is `OPAQUE` on the pixel mask.

    `earlier` is the matte of what earlier windows filled in these frames.
    """
    matte = pad_clip(matte)
    pixel = matte == OPAQUE
    block = _blocks(pixel)
    latent = torch.cat([block[:1], block[1:].unflatten(0, (len(block) // STRIDE, STRIDE)).any(1)])
    original = ~block if earlier is None else ~(block | _blocks(pad_clip(earlier)))
    return Masks(pixel, block, _blocks(matte), original, pool_tokens(latent))


def resize_mask(mask: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize one boolean or uint8 frame [H, W] by its maximum, so that thin parts survive."""
    if mask.shape == size:
        return mask
    return F.adaptive_max_pool2d(mask[None].float(), size)[0].to(mask.dtype)
