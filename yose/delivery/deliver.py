"""Save a fill in one of the formats that a user can ask for."""

import shutil
from pathlib import Path

from ..files import atomic
from ..video.file import VideoFile
from ..video.sequence import ImageSequence
from .choosing import FFV1, H264, LIKE_SOURCE, PRORES, candidates, choose, lost_in_pixels, source_features
from .content import CLIP, LAYER, Content
from .early import Tick
from .encodings import source_container
from .movie import Movie
from .stills import still_format, write_stills
from .tracks import carried, describe_track

STILLS = {"PNG sequence": "png", "EXR sequence": "exr"}
FORMATS = (LIKE_SOURCE, H264, PRORES, FFV1, *STILLS)
NOT_CARRIED = "Not carried over"


def not_carried(lost: list[str]) -> list[str]:
    return [f"{NOT_CARRIED}: {', '.join(lost)}."] if lost else []


def _stills(content: Content, codec: str, base: Path, tick: Tick) -> tuple[Path, list[str]]:
    with atomic(base) as scratch:
        write_stills(content, codec, scratch, base.name, tick)
    footage, lost, notes = content.fill.footage, [], []
    if isinstance(footage, ImageSequence) and footage.codec == codec and content.kind == CLIP:
        lost += ["in the frames that changed, header fields and any channels besides RGBA"] * bool(content.fill.windows)
    elif content.kind == CLIP:
        with footage.tracks() as source:
            lost += [f"the {name}" for name in [*source_features(content), *map(describe_track, carried(source))]]
        lost += ["the variable frame rate"] * (not content.facts.timeline.constant)
        lost += lost_in_pixels(content.layout, still_format(codec, content.layout))
    if codec == "exr" and content.kind in (CLIP, LAYER) and not isinstance(footage, ImageSequence):
        notes.append("The frames are in linear light, by the sRGB curve.")
    return base, not_carried(lost) + notes


def _how(movie: Movie, format: str) -> list[str]:
    """What was done instead of what was asked, and what became of the untouched frames."""
    content, encoding, footage = movie.content, movie.encoding, movie.content.fill.footage
    written = f"{encoding.codec.canonical_name} in .{encoding.container.extension}"
    if format != LIKE_SOURCE:
        asked = {H264: "h264", PRORES: "prores", FFV1: "ffv1"}[format] == encoding.codec.canonical_name
        return [] if asked else [f"{format} cannot hold this, so it is {written}."]
    if not isinstance(footage, VideoFile) or content.kind != CLIP:
        return [f"It is {written}."]
    with footage.tracks() as source:
        codec, container = source.streams.video[0].codec_context.codec, source_container(source, footage.name)
    if (codec.canonical_name, container) != (encoding.codec.canonical_name, encoding.container):
        return [
            f"PyAV cannot write this {codec.canonical_name} in .{container.extension}, so it is the nearest: {written}."
        ]
    if encoding.copies:
        return ["Frames with no mask are copied."]
    return (
        []
        if encoding.lossless
        else ["Every frame is encoded again, since this codec's frames cannot be replaced singly."]
    )


def deliver(content: Content, format: str, crf: int, base: Path, tick: Tick) -> tuple[Path, list[str]]:
    """Write a file or folder named after `base`, whole or not at all. Gives its path, and notes for the user."""
    footage = content.fill.footage
    if format in STILLS or (format == LIKE_SOURCE and isinstance(footage, ImageSequence)):
        return _stills(content, STILLS.get(format) or footage.codec, base, tick)  # type: ignore[attr-defined]
    whole_file = (
        isinstance(footage, VideoFile) and isinstance(footage.source, str) and not (footage.trimmed or footage.crop)
    )
    if format == LIKE_SOURCE and content.kind == CLIP and whole_file and not content.fill.windows:
        with atomic(path := base.with_name(base.name + Path(footage.name).suffix)) as scratch:
            shutil.copyfile(footage.source, scratch)  # type: ignore[attr-defined]
        return path, ["Nothing was removed, so it is a copy of the source."]
    movie, lost = choose(content, candidates(content, format, crf))
    with atomic(path := base.with_name(f"{base.name}.{movie.encoding.container.extension}")) as scratch:
        movie.write(str(scratch), tick)
    return path, not_carried(lost) + _how(movie, format)
