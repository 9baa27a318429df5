"""Encode several videos that differ only inside a mask, for little more than the cost of one. This is exact.

The base video runs whole. An edited video is the base plus pieces, and each fine layer runs on it only where its
output can differ: around where the mask is now, and where it was for as long as the layers remember.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from comfy.ldm.wan.vae import Resample
from torch import Tensor

from ..boxes import Box, disjoint, whole
from ..grid import BLOCK
from ..pieces import Piece, assemble, chunk_boxes, chunks, paste, stretch
from .vae_layers import Cache, Layer, each, memory_format

FLAT_TILE = 96  # the fine layers feel an edge from 40 pixels away, so this tile's centre feels none


class _Chunk(NamedTuple):
    frame: Box
    base: Tensor  # the whole frame, or a flat tile that stands for it
    edits: list[list[Piece]]  # per edited video


def _edited(base: Tensor, frame: Box, box: Box, pieces: Sequence[Piece]) -> Tensor:
    layout = memory_format(base.device)
    if any(piece.box & box == box for piece in pieces):
        return assemble(box, pieces, layout).to(base.dtype)
    return paste(stretch(base, frame, box).clone(memory_format=layout), box, pieces)


def _through(layer: Layer, stream: Iterator[_Chunk], changed: list[list[Box]]) -> Iterator[_Chunk]:
    """Run one layer. `changed` holds, per chunk, the boxes in which an edit's output can differ from the base's."""
    step = 2 if layer.mode else 1
    cache: Cache = [None, None]
    kept: dict[tuple[int, int], list[Piece]] = {}  # by edit and cache slot: where its cache differs from the base's
    for chunk, boxes in zip(stream, changed, strict=True):
        frame, earlier, kept = chunk.frame.coarser(step), kept, {}
        edits: list[list[Piece]] = [[] for _ in chunk.edits]
        for (edit, pieces), box in itertools.product(enumerate(chunk.edits), boxes):
            wide = box.grown(layer.reach) & frame
            own = [
                None if base is None else _edited(base, frame, wide, earlier.get((edit, slot), []))
                for slot, base in enumerate(cache)
            ]
            out = layer(_edited(chunk.base, chunk.frame, wide.finer(step), pieces), own)
            edits[edit].append(Piece(wide, out).crop(box))
            for slot, values in enumerate(own):
                if values is not None:
                    kept.setdefault((edit, slot), []).append(Piece(wide, values).crop(box))
        yield _Chunk(frame, layer(chunk.base, cache), edits)


def _paired(stream: Iterator[_Chunk]) -> Iterator[_Chunk]:
    """After halving time, join lone frames into chunks of two. Both frames of a pair have the same boxes."""
    yield next(stream)
    for first in stream:
        if (second := next(stream, None)) is None:
            yield first
            return
        edits = [
            [Piece(a.box, torch.cat([a.values, b.values], 2)) for a, b in zip(ones, others, strict=True)]
            for ones, others in zip(first.edits, second.edits, strict=True)
        ]
        yield _Chunk(first.frame, torch.cat([first.base, second.base], 2), edits)


def _spread(layer: Layer, changed: list[list[Box]], frame: Box) -> list[list[Box]]:
    """Where the layer's output can differ, given where its input does. `frame` is the output's."""
    groups = [changed[max(index - layer.memory, 0) : index + 1] for index in range(len(changed))]
    if layer.mode == "downsample3d":
        pairs = [groups[index] + groups[min(index + 1, len(groups) - 1)] for index in range(1, len(groups), 2)]
        groups = [groups[0], *(pair for pair in pairs for _ in range(2))][: len(groups)]

    def spread(box: Box) -> Box:
        if layer.mode:  # output i reads inputs 2i to 2i+2
            return box._replace(top=box.top - 1, left=box.left - 1).coarser(2) & frame
        return box.grown(layer.reach) & frame

    return [disjoint(spread(box) for boxes in group for box in boxes) for group in groups]


def encode_edits(
    model: Any,
    base: Tensor,
    edits: Sequence[Tensor],
    blocks: Tensor,
    with_base: bool,
    dtype: torch.dtype,
    tick: Callable[[float], None],
) -> list[Tensor]:
    """The latents of `base` (if wanted) and of each edit, as `model.encode` gives them.

    Videos are [1, 3, T, H, W] in -1..1, and are cast to `dtype` piece by piece. Edits equal the base outside `blocks`
    [T, H/8, W/8]. A flat base, one colour throughout, may be a tile of `FLAT_TILE` pixels in place of the frame.
    """
    encoder, layout = model.encoder, memory_format(base.device)
    split = 1 + max(index for index, module in enumerate(encoder.downsamples) if isinstance(module, Resample))
    fine = each([encoder.conv1, *encoder.downsamples[:split]])
    coarse = each([*encoder.downsamples[split:], *encoder.middle, *encoder.head])
    pixels = frame = whole(*blocks.shape[1:]).finer(BLOCK)
    changed = [[box.finer(BLOCK) for box in boxes] for boxes in chunk_boxes(blocks)]

    def source(changed: list[list[Box]]) -> Iterator[_Chunk]:
        for index, (boxes, first, *rest) in enumerate(
            zip(changed, *(chunks(v, 2) for v in (base, *edits)), strict=True)
        ):
            tick(index / len(changed))
            pieces = [[Piece(pixels, values).crop(box) for box in boxes] for values in rest]
            yield _Chunk(pixels, first.to(dtype).contiguous(memory_format=layout), pieces)

    stream = source(changed)
    for layer in fine:
        frame = frame.coarser(2 if layer.mode else 1)
        changed = _spread(layer, changed, frame)
        stream = _through(layer, stream, changed)
        if layer.mode == "downsample3d":
            stream, changed = _paired(stream), [changed[0], *changed[1::2]]

    # The coarse layers attend over the whole frame, so each video goes through them whole.
    caches: list[list[Cache]] = [[[None, None] for _ in coarse] for _ in range(with_base + len(edits))]
    latents: list[list[Tensor]] = [[] for _ in caches]
    for chunk in stream:
        for pieces, cache, latent in zip([[]] * with_base + chunk.edits, caches, latents, strict=True):
            x = _edited(chunk.base, frame, frame, pieces)
            for layer, own in zip(coarse, cache, strict=True):
                x = layer(x, own)
            latent.append(x)
    return [model.conv1(torch.cat(latent, 2)).chunk(2, 1)[0].contiguous() for latent in latents]
