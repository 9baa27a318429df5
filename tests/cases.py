"""A textured clip with an object that crosses it, for following a kind of file through the default settings."""

import shutil
from pathlib import Path

import folder_paths
import torch

from devtools.pack import run_node
from media import load, pixels, save
from miniature.scenes import with_object
from support import patterned, square

SHAPE = (12, 96, 160)
MASK = square(*SHAPE, 14, 8, 16, speed=7)  # off centre, so that any flip or turn misses it
CLEAN = patterned(*SHAPE)
IMAGES = with_object(CLEAN, MASK > 0)
LOGO = square(1, 96, 160, 40, 60, 10)


def remove(mini, video, **inputs):
    """The video node's outputs. Only the number of steps is not the default, to save time."""
    video = video if hasattr(video, "save_to") else load(video)
    mask = {} if "mask_video" in inputs else {"mask": MASK}
    return run_node("YOSERemoveVideo", **mini, video=video, **{**mask, "steps": 2, **inputs})


def save_video(video, folder, name="saved.mp4", **settings):
    video.save_to(str(folder / name), **settings)
    return folder / name


def both_files(output, folder):
    """What Save Video and YOSE Save write."""
    return save_video(output[0], folder), save(output[1])[0]


def assert_clean(result, frames=slice(None), tolerance=0.03):
    """The object has gone from a file or from frames, and the scene is in its place."""
    images = result if isinstance(result, torch.Tensor) else pixels(result)
    assert images.shape == CLEAN[frames].shape
    errors = (images - CLEAN[frames]).abs().mean(-1)
    assert errors[MASK[frames] > 0].mean() < 2 * tolerance
    assert errors.mean() < tolerance


def input_folder(name):
    """A new, empty one."""
    path = Path(folder_paths.get_input_directory()) / name
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    return path


def load_sequence(folder):
    return run_node("YOSELoadSequence", folder=folder.name)[0]
