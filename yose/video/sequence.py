"""A folder of numbered pictures as footage."""

import itertools
import re
from collections.abc import Generator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from ..pictures.filters import Filters, addressing
from .footage import Facts, Footage, Inspection, Look
from .timing import Timeline

CODECS = {".png": "png", ".tif": "tiff", ".tiff": "tiff", ".exr": "exr"}
NUMBERED = re.compile(r"(.*?)(\d*)(\D*)", re.DOTALL)  # the last number in a name


def list_frames(folder: Path) -> list[Path]:
    """The folder's one sequence, in the order of its numbers."""
    if not folder.is_dir():
        raise ValueError(f"There is no folder {folder}.")
    paths = [path for path in folder.iterdir() if path.suffix.lower() in CODECS and not path.name.startswith(".")]
    if not paths:
        raise ValueError(f"The folder {folder.name} holds no PNG, TIFF or EXR frames.")
    parts = {path: match for path in paths if (match := NUMBERED.fullmatch(path.name.lower()))}
    frames = sorted(paths, key=lambda path: (parts[path].group(1, 3), int(parts[path][2] or 0)))
    for earlier, later in itertools.pairwise(frames):
        if parts[earlier].group(1, 3) != parts[later].group(1, 3) or not parts[earlier][2]:
            raise ValueError(f"{folder.name} holds more than one sequence: {earlier.name} and {later.name}. Keep one.")
        step = int(parts[later][2]) - int(parts[earlier][2])
        if step == 0:
            raise ValueError(f"{earlier.name} and {later.name} in {folder.name} have the same number. Keep one.")
        if step > 1:
            raise ValueError(f"{folder.name} has a gap: {step - 1} missing between {earlier.name} and {later.name}.")
    return frames


class ImageSequence(Footage):
    def __init__(self, paths: Sequence[Path], rate: Fraction) -> None:
        self.paths, self.rate, self.name = paths, rate, paths[0].parent.name
        self.codec = CODECS[paths[0].suffix.lower()]

    def identity(self) -> object:
        return [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in self.paths]

    def frames(self, start: int = 0) -> Generator[av.VideoFrame, None, None]:
        for path in self.paths[start:]:
            decoder: Any = av.CodecContext.create(self.codec, "r")
            decoder.options = {"err_detect": "crccheck+explode"} if self.codec == "png" else {}  # TIFFs bend the rules
            try:
                frame, *_ = decoder.decode(av.Packet(path.read_bytes()))
            except (av.FFmpegError, ValueError) as error:
                raise ValueError(
                    f"{path.name} is damaged, or is a kind of {self.codec.upper()} that FFmpeg cannot read."
                ) from error
            yield Filters(addressing(frame.format.name))(frame)

    def survey(self, look: Look | None = None) -> Facts:
        inspection = Inspection(self.name, look, len(self.paths))
        for frame in self.frames():
            inspection.add(frame)
        self.facts = inspection.facts(Timeline.even(len(self.paths), self.rate))
        return self.facts
