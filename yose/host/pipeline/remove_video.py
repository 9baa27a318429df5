"""The whole job on a VIDEO."""

import uuid
from pathlib import Path

import comfy.model_management as management
import folder_paths
from comfy_api.latest import Input, InputImpl, Types
from torch import Tensor

from ...files import atomic
from ...masks.reading import MaskFrames
from ...video.file import VideoFile, edit_video
from ..progress import Progress
from .remove import Job, remove, remove_from_images


def _file(video: Input.Video) -> VideoFile | None:
    """The file behind a VIDEO, or None if its frames are in memory already."""
    if not isinstance(video, InputImpl.VideoFromFile):
        return None
    start, duration = video.get_active_trim_window()
    return VideoFile(video.get_stream_source(), start, duration, management.throw_exception_if_processing_interrupted)


def _mask_frames(mask: Tensor | None, mask_video: Input.Video | None) -> MaskFrames:
    if mask is not None and mask_video is None:
        return MaskFrames.of(mask)
    if mask is not None or mask_video is None:
        raise ValueError("Connect either `mask` or `mask_video`, and not both.")
    if file := _file(mask_video):
        return file.as_mask()
    return MaskFrames.of(mask_video.get_components().images[..., :3].amax(-1))


def remove_from_video(
    job: Job, video: Input.Video, mask: Tensor | None, mask_video: Input.Video | None, progress: Progress
) -> Input.Video:
    frames = _mask_frames(mask, mask_video)
    if (file := _file(video)) is None:
        parts = video.get_components()
        images, _ = remove_from_images(job, parts.images, frames, progress)
        parts = Types.VideoComponents(images=images, audio=parts.audio, frame_rate=parts.frame_rate)
        return InputImpl.VideoFromComponents(parts, bit_depth=video.get_bit_depth())
    matte = job.read_mask(frames, file.shape, progress)
    if matte.empty:
        return video
    target = Path(folder_paths.get_temp_directory()) / f"yose_{uuid.uuid4().hex}.mp4"
    with atomic(target) as scratch, edit_video(file, scratch) as clip:
        remove(job, clip, matte, progress)
    return InputImpl.VideoFromFile(str(target))
