"""Read and edit a box of a decoded frame as RGB, leaving every other sample exactly as it was."""

import copy
import functools

import av
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..boxes import Box, whole
from ..masks.embedding import OPAQUE
from .filters import turns
from .patch import Patch
from .pixel_formats import channels, layout

# The luma shares of red and blue, by FFmpeg's colourspace tag. Untagged video is BT.601, as the host reads it.
LUMA = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
BT601 = (0.299, 0.114)
LIMITED_RANGE, FULL_RANGE = 1, 2


def to_display(light: Tensor) -> Tensor:
    """The sRGB curve, carried on past 1."""
    return torch.where(light > 0.0031308, 1.055 * light.clamp_min(0) ** (1 / 2.4) - 0.055, 12.92 * light)


def to_light(display: Tensor) -> Tensor:
    return torch.where(display > 0.04045, ((display.clamp_min(0) + 0.055) / 1.055) ** 2.4, display / 12.92)


@functools.cache
def _coding(pixel_format: str, colorspace: int, color_range: int) -> tuple[Tensor, Tensor, Tensor]:
    """`samples = rgb @ first + third`, and `rgb = (samples - third) @ second`."""
    with torch.inference_mode(False):
        held = layout(pixel_format)
        peak, unit = 1 if held.floating else 2**held.bits - 1, 2 ** (held.bits - 8)
        if held.colour == "rgb":
            return torch.eye(3) * peak, torch.eye(3) / peak, torch.zeros(3)
        red, blue = LUMA.get(colorspace, BT601)
        luma, (r, _, b) = torch.tensor([red, 1 - red - blue, blue]), torch.eye(3)
        if held.colour == "grey":
            span, black = (219 * unit, 16 * unit) if color_range == LIMITED_RANGE else (peak, 0)
            return luma[:, None] * span, torch.ones(1, 3) / span, torch.tensor([float(black)])
        full = color_range == FULL_RANGE or "j" in pixel_format
        spans = torch.tensor([peak] * 3 if full else [219 * unit, 224 * unit, 224 * unit])
        matrix = torch.stack([luma, (b - luma) / (2 - 2 * blue), (r - luma) / (2 - 2 * red)], 1) * spans
        return matrix, matrix.inverse(), torch.tensor([0 if full else 16, 128.0, 128.0]) * unit


class Picture:
    """A frame in an addressable pixel format, seen upright. Floating-point frames hold linear light."""

    def __init__(self, frame: av.VideoFrame, writable: bool = False) -> None:
        if writable:
            frame.make_writable()
        self.frame, self.layout = frame, layout(frame.format.name)
        views = {letter: np.rot90(view, turns(frame)) for letter, view in channels(frame).items()}
        self.alpha = views.get("a")
        self.planes = [views[letter] for letter in "rgbyuv" if letter in views]
        self.peak = 1 if self.layout.floating else 2**self.layout.bits - 1
        chroma = self.layout.chroma[::-1] if turns(frame) % 2 else self.layout.chroma
        self._steps = [(1, 1), chroma, chroma][: len(self.planes)]
        self._to_samples, self._to_rgb, self._zero = _coding(frame.format.name, frame.colorspace, frame.color_range)

    @property
    def box(self) -> Box:
        return whole(*self.planes[0].shape)

    @property
    def luma_range(self) -> tuple[float, float]:
        """The first plane's values for black and for white."""
        return float(self._zero[0]), float(self._zero[0] + self._to_samples[:, 0].sum())

    def field(self, parity: int) -> "Picture":
        """Every second row, from row `parity`. Interlaced chroma rows alternate in the same way."""
        field = copy.copy(self)
        field.planes = [plane[parity::2] for plane in self.planes]
        field.alpha = None if self.alpha is None else self.alpha[parity::2]
        return field

    def _views(self, box: Box) -> tuple[Box, list[np.ndarray]]:
        """`box` widened to whole colour samples, and each plane's view of that."""
        step = max(self._steps[-1])
        wide = box.coarser(step).finer(step)
        return wide, [
            plane[wide.top // dy : wide.bottom // dy, wide.left // dx : wide.right // dx]
            for plane, (dy, dx) in zip(self.planes, self._steps, strict=True)
        ]

    def _rgb(self, planes: list[np.ndarray], as_stored: bool = False) -> Tensor:
        samples = torch.from_numpy(np.stack(planes, dtype=np.float32)).movedim(0, -1)
        if self.layout.colour == "rgb":  # no matrix, which would spread one channel's NaN and round the others
            rgb = samples / self.peak
        else:
            rgb = torch.addmm(-self._zero @ self._to_rgb, samples.flatten(0, 1), self._to_rgb).view(*planes[0].shape, 3)
        return to_display(rgb) if self.layout.floating and not as_stored else rgb

    def read(self, box: Box, as_stored: bool = False) -> Tensor:
        """RGB [h, w, 3], in 0..1 for legal levels. Linear light gets the sRGB curve, unless `as_stored`."""
        wide, views = self._views(box)
        pairs = zip(views, self._steps, strict=True)
        full = (view if step == (1, 1) else view.repeat(step[1], 1).repeat(step[0], 0) for view, step in pairs)
        return self._rgb([plane[box.inside(wide).slices] for plane in full], as_stored)

    def glimpse(self, stride: int) -> Tensor:
        """Every so many pixels, as RGB."""
        rows, columns = (np.arange(0, side, stride) for side in self.box.size)
        pairs = zip(self.planes, self._steps, strict=True)
        return self._rgb([plane[rows // dy][:, columns // dx] for plane, (dy, dx) in pairs])

    def write(self, patch: Patch) -> None:
        wide, views = self._views(patch.box)
        inner, pixels = patch.box.inside(wide).slices, patch.pixels.float()
        weight, new = torch.zeros(1, *wide.size), torch.zeros(len(views), *wide.size)
        weight[(0, *inner)] = patch.matte / OPAQUE
        rgb = to_light(pixels) if self.layout.floating else pixels
        new[(slice(None), *inner)] = (rgb @ self._to_samples + self._zero).movedim(-1, 0)
        height, width = (wide & self.box).size  # an odd frame's last colour samples cover fewer pixels
        weight, new = weight[:, :height, :width], new[:, :height, :width]
        for view, plane, step in zip(views, new, self._steps, strict=True):
            share, mixed, touched = weight, plane * weight, weight > 0
            if step != (1, 1):  # a colour sample changes only if the matte reaches all of its pixels
                share, mixed = (F.avg_pool2d(x, step, ceil_mode=True) for x in (share, mixed))
                touched = F.max_pool2d(-weight, step, ceil_mode=True) < 0
            old = np.nan_to_num(view.astype(np.float32), posinf=1, neginf=0)
            blended = old * (1 - share[0].numpy()) + mixed[0].numpy()
            blended = blended if self.layout.floating else blended.round().clip(0, self.peak)
            np.copyto(view, blended, "unsafe", touched[0].numpy())
