"""Read and edit a box of a planar YUV frame as RGB, leaving every other sample exactly as it was."""

from typing import Any

import av
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..boxes import Box, whole
from ..masks.embedding import OPAQUE

# The luma shares of red and blue, by FFmpeg's colourspace tag. Untagged video is BT.601, as the host reads it.
LUMA = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
BT601 = (0.299, 0.114)
FULL_RANGE = 2


class YuvFrame:
    """A writable frame, addressed upright: `turns` quarter turns anticlockwise from how it is stored."""

    def __init__(self, frame: av.VideoFrame, turns: int) -> None:
        frame.make_writable()
        self.frame = frame
        bits = frame.format.components[0].bits
        kind = np.dtype(np.uint8 if bits == 8 else np.uint16)
        stored: Any = frame.planes
        self.planes = [
            np.rot90(np.frombuffer(p, kind).reshape(-1, p.line_size // kind.itemsize)[: p.height, : p.width], turns)
            for p in stored
        ]
        self.peak = 2**bits - 1
        red, blue = LUMA.get(frame.colorspace, BT601)
        luma = torch.tensor([red, 1 - red - blue, blue])
        matrix = torch.stack(
            [luma, (torch.eye(3)[2] - luma) / (2 - 2 * blue), (torch.eye(3)[0] - luma) / (2 - 2 * red)]
        )
        full, unit = frame.color_range == FULL_RANGE, 2 ** (bits - 8)
        spans = torch.tensor([self.peak] * 3 if full else [219 * unit, 224 * unit, 224 * unit])
        self.to_yuv = (matrix * spans[:, None]).T
        self.zero = torch.tensor([0 if full else 16, 128, 128]) * unit

    def _views(self, box: Box) -> tuple[Box, list[tuple[np.ndarray, tuple[int, int]]]]:
        """`box` widened to whole chroma samples, and each plane's view of that with its subsampling."""
        height, width = self.planes[0].shape
        box = box.coarser(2).finer(2) & whole(height, width)
        steps = [(height // plane.shape[0], width // plane.shape[1]) for plane in self.planes]
        return box, [
            (plane[box.top // dy : box.bottom // dy, box.left // dx : box.right // dx], (dy, dx))
            for plane, (dy, dx) in zip(self.planes, steps, strict=True)
        ]

    def read(self, box: Box) -> Tensor:
        """RGB [h, w, 3], in 0..1 for legal video levels."""
        wide, views = self._views(box)
        yuv = np.stack([view.repeat(dy, 0).repeat(dx, 1) for view, (dy, dx) in views], -1, dtype=np.float32)
        return (torch.from_numpy(yuv)[box.inside(wide).slices] - self.zero) @ self.to_yuv.inverse()

    def write(self, box: Box, pixels: Tensor, matte: Tensor) -> None:
        wide, views = self._views(box)
        change = torch.zeros(*wide.size, 3)
        change[box.inside(wide).slices] = (pixels.cpu() - self.read(box)) * (matte[..., None] / OPAQUE) @ self.to_yuv
        for (view, step), plane in zip(views, change.unbind(-1), strict=True):
            view[...] = (view + F.avg_pool2d(plane[None], step)[0].numpy()).round().clip(0, self.peak)
