"""Footage and its fill as a VIDEO, for the host's own nodes."""

import contextlib
import functools
import uuid
import weakref
from fractions import Fraction
from pathlib import Path
from typing import Any

import comfy.model_management as management
import folder_paths
import torch
from comfy_api.latest import Input, InputImpl, Types

from ...delivery.choosing import choose, save_video_candidates
from ...delivery.content import Content
from ...delivery.early import Tick, Written
from ...delivery.movie import Movie
from ...files import atomic
from ...pictures.picture import Picture
from ...video.file import VideoFile
from ...video.fill import Fill
from ...video.sequence import ImageSequence

FOR_SAVE_VIDEO = "mp4"  # in `Fill.written`


def temp_folder() -> Path:
    return Path(folder_paths.get_temp_directory()) / "yose"


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # still open, on Windows; the host empties the folder when it next starts
        path.unlink()


class _OwnedPath(str):
    """The name of a file that goes when the last holder of this string does, such as a VIDEO trimmed from ours."""


def movie_for_save_video(fill: Fill) -> tuple[Movie, list[str]]:
    content = Content(fill)
    return choose(content, save_video_candidates(content))


def write_for_save_video(fill: Fill, base: Path, tick: Tick, movie: Movie | None = None) -> Written:
    with atomic(path := base.with_suffix(".mp4")) as scratch:
        (movie or movie_for_save_video(fill)[0]).write(str(scratch), tick)
    return path, []


class FilledVideo(Input.Video):
    """It is encoded, as MP4, only when something asks for a file. `source` is the VIDEO that the footage came as."""

    def __init__(self, fill: Fill, source: Input.Video | None = None, movie: Movie | None = None) -> None:
        self.fill, self._movie = fill, movie
        self.source: Input.Video | None = source.source if isinstance(source, FilledVideo) else source

    def _render(self) -> Input.Video:
        base, early = temp_folder() / uuid.uuid4().hex, self.fill.written.pop(FOR_SAVE_VIDEO, None)

        def tick(done: float) -> None:
            management.throw_exception_if_processing_interrupted()

        path, _ = (early and early.take(base, tick)) or write_for_save_video(self.fill, base, tick, self._movie)
        weakref.finalize(name := _OwnedPath(path), _remove, path)
        return InputImpl.VideoFromFile(name)

    @functools.cached_property
    def _file(self) -> Input.Video:
        return self._render()

    def save_to(self, *args: Any, **kwargs: Any) -> None:
        """The host may cache this object for long, so a copy that is made only to be saved is not kept."""
        (vars(self).get("_file") or self._render()).save_to(*args, **kwargs)

    def get_stream_source(self) -> str:
        return self._file.get_stream_source()

    def as_trimmed(
        self, start_time: float = 0, duration: float = 0, strict_duration: bool = True
    ) -> Input.Video | None:
        footage = self.fill.footage
        if not isinstance(footage, ImageSequence) or self.fill.windows:
            return self._file.as_trimmed(start_time, duration, strict_duration)
        count = round(duration * footage.rate)
        paths = footage.paths[round(start_time * footage.rate) :][: count or None]
        short = not paths or (strict_duration and len(paths) < count)
        return None if short else FilledVideo(Fill(ImageSequence(paths, footage.rate)))

    def get_components(self) -> Types.VideoComponents:
        """The source's own frames with the fill over them, so that no other pixel changes."""
        footage, facts = self.fill.footage, self.fill.footage.facts
        if isinstance(footage, VideoFile):
            with contextlib.suppress(UnicodeDecodeError):
                parts = self.source.get_components() if self.source and footage.in_order else None
                if parts and parts.images.shape[:3] == facts.shape:  # the host found the frames that we did
                    self.fill.paint_images(parts.images)
                    return parts
            return self._file.get_components()
        images, alpha = torch.empty(*facts.shape, 3), torch.ones(*facts.shape, 1) if facts.transparent else None
        for index, picture in enumerate(map(Picture, Content(self.fill).frames())):
            images[index] = picture.read(picture.box, as_stored=True)
            if alpha is not None and picture.alpha is not None:
                alpha[index, ..., 0] = torch.from_numpy(picture.alpha.astype("f4")) / picture.peak
        return Types.VideoComponents(images=images, alpha=alpha, frame_rate=facts.timeline.rate)

    def get_dimensions(self) -> tuple[int, int]:
        return self.fill.footage.facts.shape[2], self.fill.footage.facts.shape[1]

    def get_frame_count(self) -> int:
        return self.fill.footage.facts.shape[0]

    def get_frame_rate(self) -> Fraction:
        return self.fill.footage.facts.timeline.rate

    def get_duration(self) -> float:
        return float(self.fill.footage.facts.timeline.seconds(-1))

    def get_bit_depth(self) -> int:
        return Content(self.fill).layout.bits

    def get_color_space(self) -> str:
        """Only newer hosts ask."""
        return self.source.get_color_space() if self.source else "sRGB"

    def get_container_format(self) -> str:
        return "mov,mp4,m4a,3gp,3g2,mj2"  # FFmpeg's name for what reads MP4
