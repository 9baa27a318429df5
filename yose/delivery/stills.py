"""Write a folder of frames."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av

from ..pictures.pixel_formats import Layout, layout
from ..video.sequence import ImageSequence
from .content import CLIP, Content
from .converting import Converter
from .encodings import pixel_format

EXTENSIONS = {"png": "png", "tiff": "tif", "exr": "exr"}


def still_format(codec: str, wanted: Layout) -> str:
    colour = "grey" if wanted.colour == "grey" else "rgb"
    bits = 32 if codec == "exr" else 8 if wanted.bits <= 8 else 16
    return pixel_format(codec, Layout(colour, bits, wanted.alpha, (1, 1), codec == "exr"))


def _encoded(frame: av.VideoFrame, codec: str, wanted: Layout) -> bytes:
    frame = Converter(still_format(codec, wanted), upright=True)(frame)
    encoder: Any = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
    half = wanted.floating and wanted.bits == 16
    options = {"png": {"pred": "up", "compression_level": "3"}, "tiff": {"compression_algo": "deflate"}}
    encoder.options = options.get(codec, {"compression": "zip16", "format": "half" if half else "float"})
    frame.pts = None
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))


def _files(content: Content, codec: str, stem: str) -> Iterator[tuple[str, bytes | Path]]:
    """Each frame's name, with its bytes or the source file that it equals."""
    footage, fill = content.fill.footage, content.fill
    if isinstance(footage, ImageSequence) and footage.codec == codec and content.kind == CLIP:
        for number, path in enumerate(footage.paths):
            if fill.changes(number):
                frame = fill.paint_frame(number, next(footage.frames(number)))
                yield path.name, _encoded(frame, codec, layout(frame.format.name))
            else:
                yield path.name, path
        return
    own = [path.stem for path in footage.paths] if isinstance(footage, ImageSequence) else []  # so that they line up
    for number, frame in enumerate(content.frames(floating=codec == "exr")):
        name = own[number] if own else f"{stem}{number:06}"
        yield f"{name}.{EXTENSIONS[codec]}", _encoded(frame, codec, content.layout)


def write_stills(content: Content, codec: str, folder: Path, stem: str, tick: Callable[[float], None]) -> None:
    folder.mkdir()
    for number, (name, data) in enumerate(_files(content, codec, stem)):
        tick(number / content.facts.shape[0])
        if isinstance(data, Path):
            shutil.copyfile(data, folder / name)
        else:
            (folder / name).write_bytes(data)
