"""Frames that windows read from and write to, whether they are in memory or in a file."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from ..boxes import Box
from ..limits import check_clip
from ..masks.embedding import OPAQUE


class Clip(Protocol):
    def glimpses(self) -> Iterator[Tensor]:
        """Every source frame in order, small, as RGB [h, w, 3]."""

    def read(self, frame: int, box: Box) -> Tensor:
        """RGB [h, w, 3], with all that has been written."""

    def write(self, frame: int, box: Box, pixels: Tensor, matte: Tensor) -> None:
        """Blend in RGB `pixels` through a uint8 `matte`. Where that is 0, nothing changes."""

    def release(self, before: int) -> None:
        """Frames before this one will not be read or written again."""


def sampling_stride(height: int, width: int) -> int:
    """Every so many pixels are enough for a thumbnail."""
    return max(min(height, width) // 144, 1)


def clip_shape(images: Tensor) -> tuple[int, int, int]:
    """Frames, height and width of an IMAGE that is fit to process."""
    if images.ndim != 4 or images.shape[3] not in (3, 4):
        raise ValueError(f"Expected RGB or RGBA frames [frames, height, width, 3 or 4], not {list(images.shape)}.")
    check_clip(*images.shape[:3])
    return images.shape[0], images.shape[1], images.shape[2]


class TensorClip:
    """A copy of `images` [T, H, W, 3 or 4] that is edited in place."""

    def __init__(self, images: Tensor, device: torch.device) -> None:
        self.images = images.to(device, copy=True)

    def glimpses(self) -> Iterator[Tensor]:
        stride = sampling_stride(*self.images.shape[1:3])
        return iter(self.images[:, ::stride, ::stride, :3])

    def read(self, frame: int, box: Box) -> Tensor:
        return self.images[frame][box.slices][..., :3]

    def write(self, frame: int, box: Box, pixels: Tensor, matte: Tensor) -> None:
        target = self.read(frame, box)
        weight = matte.to(target.device)[..., None] / OPAQUE
        blended = target.float().lerp(pixels.to(weight), weight)
        target.copy_(torch.where(weight > 0, blended.to(target.dtype), target))

    def release(self, before: int) -> None:
        """The whole clip is the result, so it stays."""
