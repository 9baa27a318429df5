"""Training as a node runs it: names are relative to the host's folders, and stay inside them."""

import itertools
import os
from pathlib import Path

import folder_paths
import numpy as np
import torch

from ..loss_plot import plot_losses
from .patcher import diffsim_folder
from .progress import Progress
from .train import Training, save_trained, train


def _inside(root: Path, name: str, what: str) -> Path:
    path = root / name.strip()
    if not folder_paths.is_within_directory(str(root), str(path)):
        raise ValueError(f"`{what}` must be inside the host's {root.name} folder.")
    return path


def clips_folder(name: str) -> Path:
    return _inside(Path(folder_paths.get_input_directory()), name, "folder")


def clips_fingerprint(name: str) -> list[tuple[str, int, float]]:
    """Changes when the clips do, so that the host trains again."""
    folder = clips_folder(name)
    entries = os.scandir(folder) if folder.is_dir() else ()
    return sorted((entry.name, entry.stat().st_size, entry.stat().st_mtime) for entry in entries)


def train_and_save(training: Training, prefix: str, progress: Progress) -> str:
    """The new file's name under models/yose. The loss plot is left in `progress`."""
    root = diffsim_folder()

    def numbered(number: int) -> Path:
        return _inside(root, f"{prefix.strip()}_{number:05}.safetensors", "filename_prefix")

    numbered(1).parent.mkdir(parents=True, exist_ok=True)
    numbered(1).exists()  # a name that the file system refuses fails now, not after the training
    diffsim, losses = train(training, progress)
    path = next(path for path in map(numbered, itertools.count(1)) if not path.exists())
    save_trained(path, diffsim, training)
    progress.picture = torch.from_numpy(np.array(plot_losses(losses)))[None] / 255
    return os.path.relpath(path, root)
