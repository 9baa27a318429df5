"""The strides of Wan's VAE and DiT, and moving between frames, latents and tokens."""

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from .buffers import zeros

CELL = 8  # pixels along a side of a cell, which the VAE makes one latent pixel
PATCH = 2  # latent pixels along a side of a token
TOKEN = CELL * PATCH
STRIDE = 4  # frames in each latent frame after the first
CHANNELS = 16  # of a latent


def padded_shape(frames: int, height: int, width: int) -> tuple[int, int, int]:
    """The next shape that the model takes: 4n+1 frames, and sides that are multiples of 16."""
    return frames + (1 - frames) % STRIDE, height + -height % TOKEN, width + -width % TOKEN


def pad_clip(clip: Tensor, copy: bool = False) -> Tensor:
    """Pad [T, H, W, ...] to `padded_shape` by repeating the last frame, row and column."""
    frames, height, width = clip.shape[:3]
    if (shape := padded_shape(frames, height, width)) == clip.shape[:3] and not copy:
        return clip
    padded = zeros((*shape, *clip.shape[3:]), clip.dtype, clip.device)
    padded[:frames, :height, :width] = clip
    return repeat_edges(padded, frames, height, width)


def repeat_edges(padded: Tensor, frames: int, height: int, width: int) -> Tensor:
    """Fill the padding of a clip of this shape, in place."""
    padded[:frames, :height, width:] = padded[:frames, :height, width - 1 : width]
    padded[:frames, height:] = padded[:frames, height - 1 : height]
    padded[frames:] = padded[frames - 1 : frames]
    return padded


def enlarge(values: Tensor, factor: int) -> Tensor:
    """Repeat each value of [..., h, w] over a square of `factor` a side."""
    return values.repeat_interleave(factor, -1).repeat_interleave(factor, -2)


def resize(frame: Tensor, size: tuple[int, int]) -> Tensor:
    """[H, W, C] at another size."""
    if frame.shape[:2] == size:
        return frame
    frame = frame.float().nan_to_num(0, 1, 0)
    low, high = frame.aminmax()
    resized = F.interpolate(frame.movedim(-1, 0)[None], size, mode="bicubic", antialias=True)
    return resized[0].movedim(0, -1).clamp(low.clamp_max(0), high.clamp_min(1))


def to_tokens(latent: Tensor) -> Tensor:
    """[B, C, t, 2h, 2w] -> [B, t*h*w, 4C]. A channel's four values are adjacent, as the patch embedding has them."""
    return rearrange(latent, "b c t (h p) (w q) -> b (t h w) (c p q)", p=PATCH, q=PATCH)


def from_head(tokens: Tensor, grid: tuple[int, int, int]) -> Tensor:
    """[B, t*h*w, 4C] -> [B, C, t, 2h, 2w]. The DiT's head puts the channel last."""
    return rearrange(tokens, "b (t h w) (p q c) -> b c t (h p) (w q)", t=grid[0], h=grid[1], p=PATCH, q=PATCH)
