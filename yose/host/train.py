"""Train DiffSim for a host model on a folder of clips."""

import dataclasses
import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as distributed
from comfy.model_patcher import ModelPatcher
from comfy.sd import VAE
from torch import Tensor

from ..dataset import Data, find_clips, stretches
from ..diffsim import DiffSim
from ..diffsim_file import save_diffsim
from ..holes import Hole, vace_mask
from ..loss_plot import plot_losses
from ..masks import Masks
from ..training import Example, Recipe, Trainer, world
from .conditioning import Conditioning
from .encode import check_inputs, encode_clip, model_video
from .frozen import frozen
from .models import shape_of
from .progress import PREVIEW_SIZE, Progress, explain_memory
from .sampling import VACE_SHIFT


@dataclass(frozen=True)
class Training:
    model: ModelPatcher
    vae: VAE
    folder: Path
    recipe: Recipe = Recipe()
    data: Data = Data()
    form: str = "published"
    positive: Conditioning | None = None
    checkpoint: Path | None = None  # resumed from if it exists
    checkpoint_every: int = 50


@torch.no_grad()
def encode_example(model: ModelPatcher, vae: VAE, images: Tensor, masks: Masks, progress: Progress) -> Example:
    family, video = shape_of(model).family, model_video(images)
    hole: Hole = "block" if family == "minimax" else "pixel"
    condition, clean = encode_clip(vae, family, hole, video.clone(), video, masks, progress)
    normalise = model.model.process_latent_in
    parts = [normalise(latent.float().cpu()) for latent in condition.chunk(2, 1)]
    if family == "vace":
        parts.append(vace_mask(masks.pixel))
    return Example(normalise(clean.float().cpu())[0], torch.cat(parts, 1)[0], masks.core)


def _examples(training: Training, clips: dict[Path, int], progress: Progress) -> list[Example]:
    """Encode every example once. Processes share the work, and each gets them all."""
    (rank, size), recipe = world(), training.recipe
    indices = range(rank, training.data.examples, size)
    progress.total = len(indices) + recipe.steps
    own = []
    for images, masks in stretches(clips, training.data, recipe.seed, indices):
        with progress.stage("encode", 1):
            own.append(encode_example(training.model, training.vae, images, masks, progress))
    shares = [own] * size
    if size > 1:
        distributed.all_gather_object(shares, own)
    return [shares[index % size][index // size] for index in range(training.data.examples)]


def train(training: Training, progress: Progress) -> tuple[DiffSim, list[float]]:
    """The trained weights, and each step's loss."""
    model, recipe, data, checkpoint = training.model, training.recipe, training.data, training.checkpoint
    check_inputs(model, training.vae, training.positive, None)
    shape, clips = shape_of(model), find_clips(training.folder, data.frames, progress.notice)
    listing = hashlib.sha256(repr([(path.name, length) for path, length in clips.items()]).encode()).hexdigest()
    identity = f"seed {recipe.seed}, {data}, clips {listing[:8]}"
    with explain_memory("Lower `micro_batch`, then `frames`, `width` or `height`."):
        examples = _examples(training, clips, progress)
        memory = 2 * model.model.memory_required([recipe.micro_batch, *examples[0].clean.shape])
        text = training.positive[0][0] if training.positive else None
        with frozen(model, text, memory) as velocity:
            diffsim = DiffSim(shape, training.form, VACE_SHIFT if shape.family == "vace" else 1.0, recipe.seed)
            trainer = Trainer(velocity, diffsim.to(model.load_device), recipe, model.model.get_dtype_inference())
            if checkpoint and checkpoint.exists():
                trainer.resume(checkpoint, identity)
                progress.notice(f"Resumed after step {len(trainer.losses)}.")
            steps = trainer.steps(examples, lambda: progress.tick(0))
            for step in range(len(trainer.losses) + 1, recipe.steps + 1):
                with progress.stage("train", 1):
                    logging.info("YOSE: step %d of %d, loss %.4f", step, recipe.steps, next(steps))
                    progress.tick(1, ("JPEG", plot_losses(trainer.losses), PREVIEW_SIZE))
                if checkpoint and trainer.rank == 0 and (step % training.checkpoint_every == 0 or step == recipe.steps):
                    trainer.save(checkpoint, identity)
    return diffsim.cpu(), trainer.losses


def save_trained(path: Path, diffsim: DiffSim, training: Training) -> None:
    save_diffsim(path, diffsim, dataclasses.asdict(training.recipe) | dataclasses.asdict(training.data))
