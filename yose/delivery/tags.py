"""What a file says besides its frames and tracks: reading it from one file, and writing it to another."""

import contextlib
import io
import re
import struct
from fractions import Fraction
from typing import Any

import av

from ..pictures.filters import top_field_first
from ..pictures.side_data import side_data
from ..video.container import picture_stream, readable
from ..video.timing import later_timecode

# These describe the old file's bytes, and would be wrong for the new one's.
STALE = re.compile(
    r"encoder|major_brand|minor_version|compatible_brands|duration|bps|number_of_|_statistics|timecode", re.I
)
SIDE_DATA = {
    "MASTERING_DISPLAY_METADATA": "HDR mastering data",
    "CONTENT_LIGHT_LEVEL": "HDR light levels",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "DOVI_RPU_BUFFER": "Dolby Vision data",
    "A53_CC": "closed captions",
    "SPHERICAL": "360-degree projection",
    "STEREO3D": "stereo 3D layout",
    "ICC_PROFILE": "ICC profile",
}
UNKNOWN_COLOUR = (0, 2)


def lasting(metadata: dict[str, str]) -> dict[str, str]:
    return {readable(key): readable(value) for key, value in metadata.items() if not STALE.match(key)}


def _tag(container: Any, name: str) -> str | None:
    """Each format keeps a timecode and a reel's name in another place."""
    holders = [*filter(None, [picture_stream(container)]), container, *container.streams.data]
    return next((value for x in holders for key, value in x.metadata.items() if key.lower() == name), None)


def copy_tags(source: Any, output: Any, start: Fraction, end: Fraction | None, rate: Fraction) -> None:
    """Metadata, timecode and chapters, for the part of the source from `start` to `end` on its own clock."""
    output.metadata.update(lasting(source.metadata))
    if video := picture_stream(source):
        reel = {"reel_name": name} if (name := _tag(source, "reel_name")) else {}
        output.streams.video[0].metadata.update(lasting(video.metadata | reel))
        if code := _tag(source, "timecode"):
            skipped = round((start - (video.start_time or 0) * video.time_base) * rate) if end else 0
            output.metadata["timecode"] = later_timecode(code, skipped, rate)
    chapters = []
    for chapter in source.chapters():
        shift, last = (round(time / chapter["time_base"]) for time in (start, end or 1 << 30))
        first, last = max(chapter["start"] - shift, 0), min(chapter["end"], last) - shift
        titles = lasting(chapter["metadata"])
        chapters += [chapter | {"start": first, "end": last, "metadata": titles}] if first < last else []
    if chapters:
        output.set_chapters(chapters)


def hdr_settings(frame: av.VideoFrame) -> tuple[str, str]:
    """The mastering display and the light levels as x264 and x265 spell them, or empty text."""
    held, display, light = side_data(frame), "", ""
    if data := held.get("MASTERING_DISPLAY_METADATA"):
        numbers = struct.unpack_from("20i", data)  # fractions: x and y of red, green, blue and white, then luminances
        scales = [50000] * 8 + [10000] * 2
        values = [round(scale * n / (d or 1)) for scale, n, d in zip(scales, numbers[::2], numbers[1::2], strict=True)]
        display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values)
    if data := held.get("CONTENT_LIGHT_LEVEL"):
        light = "{},{}".format(*struct.unpack_from("2I", data))
    return display, light


def _is_cropped(video: Any) -> bool:
    """PyAV shows a stream's crop only from version 19, so have FFmpeg write a header for it, and look in that."""
    header, context = io.BytesIO(), video.codec_context
    with contextlib.suppress(av.FFmpegError, ValueError):  # such as a codec that QuickTime does not hold
        with av.open(header, "w", "mov", container_options={"movflags": "empty_moov"}) as output:
            output.add_stream_from_template(video, opaque=True)
            output.start_encoding()
        if aperture := header.getvalue().partition(b"clap")[2]:
            width, _, height = struct.unpack_from(">3I", aperture)
            return (width, height) != (context.width, context.height)
    return False


def container_features(container: Any) -> dict[str, object]:
    """What a file has that another may lack, by the names that a notice gives them. Ask before decoding from it."""
    if container is None or (video := picture_stream(container)) is None:
        return {}
    context = video.codec_context
    tags = [tag if tag not in UNKNOWN_COLOUR else 0 for tag in (context.color_primaries, context.color_trc)]
    return {
        "timecode": bool(_tag(container, "timecode")),
        "reel name": bool(_tag(container, "reel_name")),
        "clean aperture (crop)": _is_cropped(video),
        "chapters": bool(container.chapters()),
        "colour tags": any(tags) and tags,
        "pixel aspect": (video.sample_aspect_ratio or 1) != 1,
    }


def frame_features(frame: av.VideoFrame) -> dict[str, object]:
    order = frame.interlaced_frame and ("top" if top_field_first(frame) else "bottom")
    return {"field order": order} | {SIDE_DATA[name]: True for name in side_data(frame) if name in SIDE_DATA}
