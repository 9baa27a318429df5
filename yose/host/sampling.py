"""Each model's own sampling recipe, run through the host's sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.samplers
import latent_preview
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from .conditioning import SEED_KEY, Conditioning, Latent, check_conditions
from .models import flow_sampling, shape_of
from .patcher import patch_of
from .progress import Progress
from .run import stop_on_nan

TIMESTEPS = 1000
LARGEST_SIGMA = 1 - 1e-6  # UniPC takes the logarithm of 1 - sigma
VACE_SHIFT = 5.0
USUAL = {"minimax": (12, 1.0), "vace": (20, 6.0)}  # steps and guidance


@dataclass(frozen=True)
class SamplerSettings:
    """Zero or None means the model's own recipe."""

    seed: int = 0
    steps: int = 0
    cfg: float = 0.0
    sampler: Any = None
    sigmas: Tensor | None = None


def _unipc(
    model: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], callback: Callable[..., None], disable: bool
) -> Tensor:
    """MiniMax-Remover's sampler. The host's `uni_pc` is a different solver."""
    from diffusers import UniPCMultistepScheduler

    scheduler: Any = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)
    scheduler.set_timesteps(len(sigmas) - 1)
    scheduler.sigmas = sigmas.cpu().clamp_max(LARGEST_SIGMA)
    scheduler.set_begin_index(0)
    timesteps = (scheduler.sigmas[:-1] * TIMESTEPS).long().clamp_min(1)
    # The model sees whole timesteps, while the solver steps by the true sigmas.
    for index, sigma in enumerate((timesteps / TIMESTEPS).to(x.device)):
        denoised = model(x, sigma.expand(len(x)), **extra_args)
        callback({"i": index, "x": x, "sigma": sigma, "denoised": denoised})
        x = scheduler.step((x - denoised) / sigma, timesteps[index], x, return_dict=False)[0]
    return x


def _recipe(model: ModelPatcher, family: str, steps: int) -> tuple[Any, Tensor]:
    schedule, patch = model.get_model_object("model_sampling"), patch_of(model)
    if family == "vace":  # the schedule that KSampler makes for `uni_pc` and `simple`
        return comfy.samplers.sampler_object("uni_pc"), comfy.samplers.KSampler(model, steps, "cpu", "uni_pc").sigmas
    if patch and patch.diffsim:
        return comfy.samplers.sampler_object("euler"), comfy.samplers.calculate_sigmas(schedule, "normal", steps)
    sigmas = schedule.sigma(torch.linspace(TIMESTEPS, 1, steps + 1))
    sigmas[-1] = 0
    return comfy.samplers.KSAMPLER(_unipc), sigmas


def sample(
    model: ModelPatcher,
    positive: Conditioning,
    negative: Conditioning,
    latent: Latent,
    settings: SamplerSettings,
    progress: Progress,
) -> Latent:
    family, noise_mask, start = shape_of(model).family, latent.get("noise_mask"), latent["samples"]
    frame = 0 if noise_mask is None or noise_mask.ndim != 5 else int(noise_mask.sum((0, 1, 3, 4)).argmax())
    if patch_of(model) is None:
        check_conditions(family, "pixel", [values for _, values in positive])
        progress.notice("Running dense: the model has not been through YOSE Model Patcher.")
        noise_mask = None
    if family == "vace" and "model_sampling" not in model.object_patches:
        model = model.clone()
        model.add_object_patch("model_sampling", flow_sampling(model, VACE_SHIFT))
    steps, cfg = USUAL[family]
    sampler, sigmas = _recipe(model, family, settings.steps or steps)
    previewer = latent_preview.get_previewer(model.load_device, model.model.latent_format)

    def after_step(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
        stop_on_nan(step, denoised)
        preview = previewer and previewer.decode_latent_to_preview_image("JPEG", denoised[:, :, frame:])
        progress.tick((step + 1) / total, preview)

    samples = comfy.sample.sample_custom(
        model,
        comfy.sample.prepare_noise(start, settings.seed, latent.get("batch_index")),
        settings.cfg or cfg,
        settings.sampler or sampler,
        sigmas if settings.sigmas is None else settings.sigmas,
        positive,
        negative,
        start,
        noise_mask=noise_mask,
        callback=after_step,
        disable_pbar=True,
        seed=settings.seed,
    )
    return {**latent, "samples": samples, SEED_KEY: settings.seed}
