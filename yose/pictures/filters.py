"""Whole-frame operations, by FFmpeg's filters."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import av
import av.filter

from .pixel_formats import addressable, channels, planar_like

RESERVED, UNSPECIFIED = 0, 2  # as colour tags
FLIP = ["vflip", "copy"]  # alone, the first only makes the stride negative, which crashes the ProRes encoder
TURNS = {0: [], 1: ["transpose=cclock"], 2: ["hflip", *FLIP], 3: ["transpose=clock"]}  # anticlockwise quarters
EXIF = 31  # as a type of side data. Older filters have no name for it
EXACT = "flags=bicubic+accurate_rnd+full_chroma_int+full_chroma_inp+bitexact:interl=-1"


def turns(frame: av.VideoFrame) -> int:
    """The quarter turns anticlockwise that make the frame upright."""
    return round(frame.rotation / 90) % 4


def upright(quarters: int) -> list[str]:
    """The filters that turn a frame, and take away what asks for that, or an encoder could have it turned again."""
    return [*TURNS[quarters], *(f"sidedata=mode=delete:type={kind}" for kind in ("DISPLAYMATRIX", EXIF))]


def addressing(pixel_format: str) -> list[str]:
    """The filters that make such frames addressable."""
    return [] if addressable(pixel_format) else [f"scale={EXACT}", f"format={planar_like(pixel_format)}"]


class Filters:
    """A chain such as `["hflip", "format=rgb24"]`, for frames one at a time."""

    def __init__(self, chain: Sequence[str]) -> None:
        self.chain = chain
        self._graphs: dict[object, Any] = {}

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if not self.chain:
            return frame
        for tag in ("color_trc", "color_primaries"):  # cameras write 0 for unknown, which the scaler refuses
            if getattr(frame, tag, None) == RESERVED:
                setattr(frame, tag, UNSPECIFIED)
        source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1:pixel_aspect=1/1"
        source += f":colorspace={frame.colorspace}:range={frame.color_range}"
        if source not in self._graphs:
            graph = self._graphs[source] = av.filter.Graph()
            steps = [graph.add(*step.split("=", 1)) for step in self.chain]
            graph.link_nodes(graph.add("buffer", source), *steps, graph.add("buffersink")).configure()
        self._graphs[source].push(frame)
        result = self._graphs[source].pull()
        result.time_base = frame.time_base or Fraction(1)
        return result


def top_field_first(frame: av.VideoFrame) -> bool:
    """PyAV does not show this flag of an interlaced frame, so mark the top field and see which comes out first."""
    marked = Filters(["crop=16:16:0:0", "scale", "format=gray"])(frame)
    marked.make_writable()
    rows = channels(marked)["y"]
    rows[::2], rows[1::2], marked.pts = 1, 0, 0
    return bool(channels(Filters(["separatefields"])(marked))["y"][0, 0])
