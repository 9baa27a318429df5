"""Training as a node runs it: the file gets a numbered name under models/yose."""

import dataclasses
import hashlib
import os

import numpy as np
import torch

from ...training.loss_plot import plot_losses
from ..folders import folder_fingerprint
from ..models.families import architecture_of
from ..names import source_name
from ..patch.patcher import diffsim_folder
from ..prefixes import SavedFiles, numbered
from ..progress import Progress
from .fitting import Training, save_trained, train

trained_files = SavedFiles()  # by prefix


def _run_name(training: Training) -> str:
    """The same after a restart only for the same model, LoRAs, prompt, clips and settings."""
    loras = [
        (key, strength, [float(x.float().sum()) for x in getattr(lora, "weights", ()) if isinstance(x, torch.Tensor)])
        for key, patches in training.model.patches.items()
        for strength, lora, *_ in patches
    ]
    prompt = training.positive and round(float(training.positive[0][0].float().abs().mean()), 4)
    models = source_name(training.model), architecture_of(training.model), source_name(training.vae.patcher), loras
    clips = folder_fingerprint(str(training.folder))
    run = models, prompt, clips, training.settings, training.cutting, training.form
    return hashlib.sha256(repr(run).encode()).hexdigest()[:12]


def train_and_save(training: Training, prefix: str, progress: Progress) -> str:
    """The new file's name under models/yose. The loss plot is left in `progress`."""
    root = diffsim_folder()
    # A bad name fails now, not after the training. The same job finds its checkpoint again, and goes on from it.
    checkpoint = numbered(root, prefix).with_name(f"unfinished_{_run_name(training)}.checkpoint")
    diffsim, losses = train(dataclasses.replace(training, checkpoint=checkpoint), progress)
    name = numbered(root, prefix)
    save_trained(path := name.with_name(f"{name.name}.safetensors"), diffsim, training)
    checkpoint.unlink(missing_ok=True)
    trained_files.add(prefix, path)
    progress.notice(f"Saved {path}. Press R to see it in YOSE Model Patcher.")
    progress.picture = torch.from_numpy(np.array(plot_losses(losses)))[None] / 255
    return os.path.relpath(path, root)
