"""YOSE Paint Mask: a frame to paint on, and the mask that was painted."""

import contextlib
from pathlib import Path

import folder_paths
import torch
from comfy_api.latest import Input
from torch import Tensor

from ...masks.painting import read_painting
from ...pictures.picture import Picture
from ...video.memory import InMemory
from ..folders import inside
from .sources import fill_of

PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")
NOTHING = "none"


def input_pictures() -> list[str]:
    folder = Path(folder_paths.get_input_directory())
    return [NOTHING, *sorted(path.name for path in folder.glob("*") if path.suffix.lower() in PICTURES)]


def picture_path(name: str | None) -> Path | None:
    """Of a name such as `mask.png` or `mask.png [input]`."""
    if not name or name == NOTHING:
        return None
    name, folder = folder_paths.annotated_filepath(name)
    return inside(Path(folder or folder_paths.get_input_directory()), name, "image")


def painted_mask(name: str, channel: str) -> Tensor:
    """With nothing painted it is Load Image's empty mask, so that a run can first fetch a frame to paint on."""
    if (path := picture_path(name)) is None:
        return torch.zeros(1, 64, 64)
    return torch.from_numpy(read_painting(path, channel))[None] / 255


def frame_to_paint(clip: Input.Video | Tensor, number: int) -> Tensor:
    """An IMAGE. The clip is read only as far as that frame."""
    footage, count = InMemory(clip) if isinstance(clip, Tensor) else fill_of(clip).footage, 0
    with contextlib.closing(footage.frames()) as frames:
        for count, frame in enumerate(frames, 1):
            if count > number:
                return (picture := Picture(frame)).read(picture.box)[None].nan_to_num()
    raise ValueError(f"The clip has {count} frames, counted from 0. Set `frame` to {count - 1} or less.")
