"""Training as a node runs it: names are relative to the host's folders, and stay inside them."""

import os
from pathlib import Path

import folder_paths
import numpy as np
import torch

from ...training.loss_plot import plot_losses
from ..patch.patcher import diffsim_folder
from ..progress import Progress
from .fitting import Training, save_trained, train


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
    root, prefix = diffsim_folder(), prefix.strip()

    def numbered() -> Path:
        folder, name, number, *_ = folder_paths.get_save_image_path(prefix, str(root))
        return Path(folder) / f"{name}_{number:05}.safetensors"

    _inside(root, f"{os.path.normpath(prefix)}_", "filename_prefix")
    numbered().exists()  # a name that the file system refuses fails now, not after the training
    diffsim, losses = train(training, progress)
    save_trained(path := numbered(), diffsim, training)
    progress.picture = torch.from_numpy(np.array(plot_losses(losses)))[None] / 255
    return os.path.relpath(path, root)
