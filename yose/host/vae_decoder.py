"""Decode only the pixels that will be used. This is exact there.

Working back from those pixels, each layer runs only where a later output needs it, now or for as long as the layers
remember. Up to the decoder's attention, that is the whole frame.
"""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from ..boxes import Box, disjoint, whole
from ..grid import BLOCK
from ..pieces import Piece, assemble, chunk_boxes, chunks
from .vae_layers import Cache, Layer, each, memory_format


def _needs(layer: Layer, wanted: list[list[Box]], frame: Box) -> list[list[Box]]:
    """Per chunk, the boxes of the layer's input (in `frame`) that its `wanted` outputs depend on."""
    if layer.mode == "upsample3d":
        wanted = [wanted[0], *(sum(wanted[index : index + 2], []) for index in range(1, len(wanted), 2))]
    if layer.mode:
        now = [[box.grown(layer.reach).coarser(2) & frame for box in boxes] for boxes in wanted]
    else:
        now = [[box.grown(layer.reach) & frame for box in boxes] for boxes in wanted]
    return [disjoint(sum(now[index : index + layer.memory + 1], [])) for index in range(len(now))]


def _through(layer: Layer, stream: Iterator[list[Piece]], needs: list[list[Box]], count: int) -> Iterator[list[Piece]]:
    """Run one layer, giving `count` chunks. The rim of each piece is wrong, and no wanted output depends on it."""
    kept: list[list[Piece]] = [[], []]  # by cache slot
    for index, (pieces, boxes) in enumerate(zip(stream, needs, strict=True)):
        earlier, kept, outputs = kept, [[], []], []
        for box in boxes:
            layout = memory_format(pieces[0].values.device)
            cache: Cache = [assemble(box, slot, layout) if slot else None for slot in earlier]
            if layer.mode == "upsample3d" and index and cache[0] is None:
                cache[0] = "Rep"  # the host's mark for: past frame 0, with nothing to remember
            outputs.append(Piece(box.finer(2 if layer.mode else 1), layer(assemble(box, pieces, layout), cache)))
            for slot, values in zip(kept, cache, strict=True):
                if isinstance(values, Tensor):
                    slot.append(Piece(box, values))
        if layer.mode == "upsample3d" and index:
            yield [Piece(box, values[:, :, :2]) for box, values in outputs]
            if 2 * index < count:
                yield [Piece(box, values[:, :, 2:]) for box, values in outputs]
        else:
            yield outputs


def decode_blocks(model: Any, latent: Tensor, blocks: Tensor) -> Iterator[list[Piece]]:
    """Per chunk of 1, 2, 2, ... frames, pieces of `model.decode(latent)` that cover `blocks` [T, H/8, W/8]."""
    decoder = model.decoder
    attending = each([decoder.conv1, *decoder.middle[:2]])
    local = [*each([*decoder.middle[2:], *decoder.upsamples]), Layer(list(decoder.head))]
    frame = whole(*blocks.shape[1:]).finer(BLOCK)
    needs = [[[box.finer(BLOCK) for box in boxes] for boxes in chunk_boxes(blocks)]]
    for layer in reversed(local):
        frame = frame.coarser(2 if layer.mode else 1)
        needs.insert(0, _needs(layer, needs[0], frame))

    def source() -> Iterator[list[Piece]]:
        caches: list[Cache] = [[None, None] for _ in attending]
        for x in chunks(model.conv2(latent), 2):
            x = x.contiguous(memory_format=memory_format(x.device))
            for layer, cache in zip(attending, caches, strict=True):
                x = layer(x, cache)
            yield [Piece(frame, x)]

    stream = source()
    for layer, inputs, outputs in zip(local, needs, needs[1:], strict=False):
        stream = _through(layer, stream, inputs, len(outputs))
    for pieces, boxes in zip(stream, needs[-1], strict=True):
        yield [piece.crop(box) for box in boxes for piece in pieces if piece.box & box == box]
