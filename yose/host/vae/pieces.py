"""Feature maps that exist only in boxes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...boxes import Box, find_boxes

# A padded video that is made as it is needed: some of its frames, in a box, as [t, h, w, 3] in -1..1.
Frames = Callable[[slice, Box], Tensor]


class Piece(NamedTuple):
    """The part of a feature map [1, C, T, H, W] that lies in `box`."""

    box: Box
    values: Tensor

    def crop(self, box: Box) -> "Piece":
        return Piece(box, self.values[..., box.inside(self.box).slices[0], box.inside(self.box).slices[1]])


def frames_of(video: Tensor) -> Frames:
    return lambda span, box: video[(span, *box.slices)]


def flat_frames(level: float) -> Frames:
    return lambda span, box: torch.tensor(level).expand(span.stop - span.start, *box.size, 3)


def paste(canvas: Tensor, box: Box, pieces: Sequence[Piece]) -> Tensor:
    """Write whatever the pieces hold of `box` into `canvas`, which covers that box."""
    for piece in pieces:
        if (common := piece.box & box).area:
            Piece(box, canvas).crop(common).values.copy_(piece.crop(common).values)
    return canvas


def assemble(box: Box, pieces: Sequence[Piece], layout: torch.memory_format) -> Tensor:
    """The features in `box` from some pieces, and zeros where they hold none. It may be a view of one piece."""
    for piece in pieces:
        if piece.box & box == box:
            return piece.crop(box).values.contiguous(memory_format=layout)
    first = pieces[0].values
    canvas = torch.empty(*first.shape[:3], *box.size, dtype=first.dtype, device=first.device, memory_format=layout)
    return paste(canvas.zero_(), box, pieces)


def stretch(tile: Tensor, picture: Box, box: Box) -> Tensor:
    """The features of a flat video in `box`, from those of a small flat tile: its edges, and its centre between."""
    for dim, size, start, stop in ((3, picture.height, box.top, box.bottom), (4, picture.width, box.left, box.right)):
        if tile.shape[dim] == size:
            tile = tile.narrow(dim, start, stop - start)
        else:
            index = torch.arange(start, stop, device=tile.device)
            index = torch.maximum(index.clamp_max(tile.shape[dim] // 2), index - size + tile.shape[dim])
            tile = tile.index_select(dim, index)
    return tile


def chunk_boxes(cells: Tensor) -> list[list[Box]]:
    """The boxes of a boolean map [T, h, w] for each of the host VAE's chunks of 1, 2, 2, ... frames."""
    return [find_boxes(chunk.any(0).numpy()) for chunk in chunks(cells, 0)]


def chunk_spans(frames: int) -> list[slice]:
    """Chunks of 1, 2, 2, ... frames. The VAE's caches are right for no other sizes."""
    return [slice(max(start, 0), start + 2) for start in range(-1, frames, 2)]


def chunks(values: Tensor, dim: int) -> list[Tensor]:
    return [values[(slice(None),) * dim + (span,)] for span in chunk_spans(values.shape[dim])]
