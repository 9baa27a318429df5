"""Two comparisons that differ only by rounding if the sparse path is sound, whatever the weights."""

from typing import Any

import comfy.samplers
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...dit.diffsim import DiffSim
from ...masks.embedding import OPAQUE, embed
from ..patch.patcher import patch_model
from ..pipeline.job import Job
from ..progress import Progress
from ..steps.encode import encode
from ..steps.sampling import SamplerSettings, sample
from .clip import staged_clip

SIZE = (128, 224, 5)
SIGMAS = (0.8, 0.4, 0.0)


def _velocity(model: ModelPatcher, encoded: Any) -> Tensor:
    """On the selected latents, at the second step of a run that stands still, so that cached context is true."""
    positive, negative, latent, _ = encoded
    velocities = []

    def stand_still(denoise: Any, x: Tensor, sigmas: Tensor, extra_args: Any, callback: Any, disable: bool) -> Tensor:
        for step in range(2):
            denoised = denoise(x, sigmas[:1], **extra_args)
            velocities.append((x - denoised).float().cpu() * latent["noise_mask"].cpu())
            callback({"i": step, "x": x, "denoised": denoised})
        return x

    settings = SamplerSettings(cfg=1.0, sampler=comfy.samplers.KSAMPLER(stand_still), sigmas=torch.tensor(SIGMAS))
    with (progress := Progress()).stage("sample"):
        sample(model, positive, negative, latent, settings, progress)
    return velocities[-1]


def _error(job: Job, ours: ModelPatcher, oracle: ModelPatcher) -> float:
    clip = staged_clip(*SIZE)
    encoded = encode(
        ours, job.vae, clip.images, embed(clip.mask.byte() * OPAQUE), Progress(), None, job.positive, job.negative
    )
    actual, expected = _velocity(ours, encoded), _velocity(oracle, encoded)
    return float((actual - expected).norm() / expected.norm())


def blocks_error(job: Job, dense: ModelPatcher) -> float:
    """Our blocks on the selected tokens, given their true context, against the host's dense model."""
    return _error(job, patch_model(dense, None, "1"), dense)


def fold_error(job: Job, dense: ModelPatcher, diffsim: DiffSim) -> float:
    """The fold against DiffSim's plain form."""
    return _error(job, patch_model(dense, diffsim), patch_model(dense, diffsim, plain=True))
