"""The whole job on a VIDEO."""

from dataclasses import dataclass

from comfy_api.latest import Input
from torch import Tensor

from ...delivery.movie import Movie
from ...delivery.save_video import Request, movie_for
from ...delivery.tracks import COPY, carried
from ...video.container import readable
from ...video.file import VideoFile
from ...video.fill import Fill
from ...video.memory import InMemory
from ..media.early import Wanted, writing_early
from ..media.filled_video import FilledVideo
from ..media.sources import fill_of, mask_frames, with_images
from ..progress import Progress
from .job import Job
from .preparing import READING_SHARE, prepare
from .remove import Removal
from .revealing import painted_copy


@dataclass(frozen=True)
class MaskInputs:
    mask: Tensor | None = None
    mask_video: Input.Video | None = None
    protect: Tensor | None = None
    protect_video: Input.Video | None = None


def _saves_as_it_is(movie: Movie) -> bool:
    """Whether Save Video can copy the source itself into an MP4."""
    file = movie.content.fill.footage
    if not isinstance(file, VideoFile):
        return False
    with file.tracks() as source:
        # The host would tag HEVC in the way that Apple's players refuse.
        same = file.facts.codec == movie.encoding.codec.canonical_name != "hevc"
        copied = all(movie.tracks.get(stream.index) == COPY for stream in carried(source))
        tags = "".join(text for part in (source, *source.streams) for tag in part.metadata.items() for text in tag)
        return same and copied and readable(tags) == tags and "mp4" in source.format.name


def remove_from_video(
    job: Job, video: Input.Video, masks: MaskInputs, wanted: Wanted, progress: Progress
) -> tuple[Input.Video, Fill]:
    with progress.stage("masks", READING_SHARE):
        if (mask := mask_frames("mask", masks.mask, masks.mask_video, progress.tick)) is None:
            raise ValueError("Connect either `mask` or `mask_video`.")
        protect = mask_frames("protect", masks.protect, masks.protect_video, lambda done: progress.tick(1))
    fill = fill_of(video)
    prepared = prepare(fill, mask, protect, job.masking, job.scope, progress, job.model_finds_shadows)
    if isinstance(fill.footage, InMemory):
        if prepared.matte.empty:
            return video, fill
        Removal(job, fill, prepared, progress).run()
        return with_images(video, painted_copy(fill, fill.footage.images, progress)), fill
    with progress.stage("read"):
        movie, lost = movie_for(fill, Request())  # a trial, so that trouble is found before the model runs
    if prepared.matte.empty and _saves_as_it_is(movie):
        return video, fill
    if lost:
        progress.warn(
            f"As an MP4, the VIDEO output is without {', '.join(lost)}. For a master, wire `fill` to YOSE Save."
        )
    if not prepared.matte.empty:
        with writing_early(fill, wanted) as finished:
            Removal(job, fill, prepared, progress).run(finished)
    return FilledVideo(fill, video), fill
