"""Training as a node runs it: the file gets a numbered name under models/yose."""

import os

import numpy as np
import torch

from ...training.loss_plot import plot_losses
from ..folders import numbered
from ..patch.patcher import diffsim_folder
from ..progress import Progress
from .fitting import Training, save_trained, train


def train_and_save(training: Training, prefix: str, progress: Progress) -> str:
    """The new file's name under models/yose. The loss plot is left in `progress`."""
    root = diffsim_folder()
    numbered(root, prefix)  # a bad name fails now, not after the training
    diffsim, losses = train(training, progress)
    name = numbered(root, prefix)
    save_trained(path := name.with_name(f"{name.name}.safetensors"), diffsim, training)
    progress.picture = torch.from_numpy(np.array(plot_losses(losses)))[None] / 255
    return os.path.relpath(path, root)
