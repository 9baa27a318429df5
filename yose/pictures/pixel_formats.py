"""FFmpeg's pixel formats: what each holds, and its samples as arrays."""

import functools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import av
import numpy as np

PLANAR = re.compile(r"(?P<letters>yuva?|gbra?|gray)(?:4\d\d)?p?f?\d*(?P<order>[lb]e)?")
PACKED = re.compile(r"(?P<letters>[rgba0]{3,4}|ya)(?:8|16|24|48|64|f16|f32)?(?P<order>[lb]e)?")
LIMITED_RANGE, FULL_RANGE = 1, 2


class Layout(NamedTuple):
    colour: str  # "rgb", "yuv" or "grey"
    bits: int
    alpha: bool
    chroma: tuple[int, int]  # the rows and columns of pixels that share a colour sample
    floating: bool


@functools.cache
def layout(name: str) -> Layout:
    form = av.VideoFormat(name)
    alpha = form.has_palette or any(component.is_alpha for component in form.components)
    colour = "rgb" if form.is_rgb or form.has_palette else "grey" if len(form.components) < 3 else "yuv"
    chroma = 16 // form.chroma_height(16), 16 // form.chroma_width(16)
    bits = max(component.bits for component in form.components)
    return Layout(colour, bits, alpha, chroma, bool(re.search(r"f(16|32)", name)))


def nearest(wanted: Layout, names: Iterable[str]) -> str:
    """The pixel format that loses the least of `wanted`, and then wastes the least."""

    def distance(name: str) -> tuple[object, ...]:
        has = layout(name)
        coarser = has.chroma[0] > wanted.chroma[0] or has.chroma[1] > wanted.chroma[1]
        lost = has.colour == "grey" != wanted.colour, wanted.alpha > has.alpha, has.colour != wanted.colour
        wasted = has.chroma != wanted.chroma, has.alpha != wanted.alpha, has.bits
        return *lost, max(wanted.bits - has.bits, 0), coarser, *wasted, not addressable(name), "j" in name

    return min(names, key=distance)  # type: ignore[arg-type]


def _parse(name: str) -> tuple[re.Match[str] | None, bool]:
    packed = PACKED.fullmatch(name) if layout(name).bits in (8, 16, 32) and name not in ("rgb8", "bgr8") else None
    planar = PLANAR.fullmatch(name.replace("yuvj", "yuv")) if "p" in name or "gray" in name else None
    return planar or packed, not planar


def addressable(name: str) -> bool:
    """Whether `channels` takes this format."""
    return _parse(name)[0] is not None


def planar_like(name: str) -> str:
    """An addressable format that holds all that this one does."""
    like = layout(name)
    depth = "" if like.bits <= 8 else "10le" if like.bits <= 10 else "16le"
    if like.colour != "yuv":
        return ("rgba" if like.alpha else "rgb24") if like.bits <= 8 else "rgba64le" if like.alpha else "rgb48le"
    chroma = {(1, 1): 444, (2, 2): 420}.get(like.chroma, 422)
    return f"yuv{'a' * like.alpha}{chroma}p{depth}"


def channels(frame: av.VideoFrame) -> dict[str, np.ndarray]:
    """Views of a frame's samples, by the letters r, g, b, y, u, v and a."""
    (match, packed), held = _parse(frame.format.name), layout(frame.format.name)
    assert match, frame.format.name
    letters = match["letters"].replace("gray", "y")
    kind = np.dtype(f"{'>' if match['order'] == 'be' else '<'}{'f' if held.floating else 'u'}{-(-held.bits // 8)}")

    def rows(plane: Any, samples: int) -> np.ndarray:
        stride = abs(plane.line_size)
        view = np.ndarray((plane.height, samples), kind, plane, strides=(stride, kind.itemsize))
        return view[::-1] if plane.line_size < 0 else view

    if packed:
        pixels = rows(frame.planes[0], frame.width * len(letters))
        return {letter: pixels[:, index :: len(letters)] for index, letter in enumerate(letters) if letter != "0"}
    return {letter: rows(plane, plane.width) for letter, plane in zip(letters, frame.planes, strict=True)}


def blank_frame(height: int, width: int, pixel_format: str) -> tuple[av.VideoFrame, dict[str, np.ndarray]]:
    """A frame of zeros, and its `channels`."""
    frame = av.VideoFrame(width, height, pixel_format)
    frame.color_range, views = FULL_RANGE, channels(frame)
    for view in views.values():
        view[...] = 0
    return frame, views
