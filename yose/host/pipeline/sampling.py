"""Each model's own sampling recipe, run through the host's sampler."""

from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.samplers
import latent_preview
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..models.conditioning import SEED_KEY, Latent, check_conditions
from ..models.families import family_of
from ..models.family import Conditioning
from ..patch.patcher import is_simulated, patch_of
from ..patch.run import stop_on_nan
from ..progress import Progress


@dataclass(frozen=True)
class SamplerSettings:
    """Zero or None means the model's own recipe."""

    seed: int = 0
    steps: int = 0
    cfg: float = 0.0
    sampler: Any = None
    sigmas: Tensor | None = None


def sample(
    model: ModelPatcher,
    positive: Conditioning,
    negative: Conditioning,
    latent: Latent,
    settings: SamplerSettings,
    progress: Progress,
) -> Latent:
    family, noise_mask, start = family_of(model), latent.get("noise_mask"), latent["samples"]
    frame = 0 if noise_mask is None or noise_mask.ndim != 5 else int(noise_mask.sum((0, 1, 3, 4)).argmax())
    if not (patched := patch_of(model) is not None):
        check_conditions(family, family.hole(simulated=False), [values for _, values in positive])
        progress.notice("Running dense: the model has not been through YOSE Model Patcher.")
        noise_mask = None
    recipe = family.recipe(model, settings.steps or family.steps, is_simulated(model))
    previewer = latent_preview.get_previewer(model.load_device, model.model.latent_format)

    def after_step(step: int, denoised: Tensor, x: Tensor, total: int) -> None:
        if not patched:  # a patched model checks for itself, under any sampler
            stop_on_nan(step, denoised)
        preview = previewer and previewer.decode_latent_to_preview_image("JPEG", denoised[:, :, frame:])
        progress.tick((step + 1) / total, preview)

    samples = comfy.sample.sample_custom(
        recipe.model,
        comfy.sample.prepare_noise(start, settings.seed, latent.get("batch_index")),
        settings.cfg or family.cfg,
        settings.sampler or recipe.sampler,
        recipe.sigmas if settings.sigmas is None else settings.sigmas,
        positive,
        negative,
        start,
        noise_mask=noise_mask,
        callback=after_step,
        disable_pbar=True,
        seed=settings.seed,
    )
    return {**latent, "samples": samples, SEED_KEY: settings.seed}
