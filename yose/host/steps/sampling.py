"""Each model's own sampling recipe, run through the host's sampler."""

import math
from dataclasses import dataclass
from typing import Any

import comfy.model_management as management
import comfy.sample
import comfy.samplers
import latent_preview
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ..models.conditioning import KEY, SEED_KEY, Latent, check_conditions
from ..models.families import family_of
from ..models.family import Conditioning, Recipe
from ..patch.patcher import is_simulated, patch_of
from ..patch.wrappers import stop_on_nan
from ..progress import Progress


@dataclass(frozen=True)
class SamplerSettings:
    """Zero or None means the model's own recipe."""

    seed: int = 0
    steps: int = 0
    cfg: float = 0.0
    sampler: Any = None
    sigmas: Tensor | None = None
    fast: bool = False  # guide only as many steps as the family needs


def own_recipe(model: ModelPatcher, settings: SamplerSettings) -> Recipe:
    """The family's, with what the user has replaced."""
    family = family_of(model)
    recipe = family.recipe(model, settings.steps or family.steps, is_simulated(model))
    sigmas = recipe.sigmas if settings.sigmas is None else settings.sigmas
    return Recipe(recipe.model, settings.sampler or recipe.sampler, sigmas)


def run_steps(
    recipe: Recipe,
    steps: range,
    conditioning: tuple[Conditioning, Conditioning],
    latent: Latent,
    noise: Tensor,
    settings: SamplerSettings,
    progress: Progress,
) -> tuple[Tensor, Tensor]:
    """Some of a recipe's steps. Gives the latent after them, and their last estimate of the clean one."""
    model, noise_mask, total = recipe.model, latent.get("noise_mask"), len(recipe.sigmas) - 1
    family, patched, estimate = family_of(model), patch_of(model) is not None, latent["samples"]
    frame = 0 if noise_mask is None or noise_mask.ndim != 5 else int(noise_mask.sum((0, 1, 3, 4)).argmax())
    previewer = latent_preview.get_previewer(model.load_device, model.model.latent_format)
    guided = math.ceil(family.fast_guidance * total) if settings.fast else total
    guider = comfy.samplers.CFGGuider(model)
    guider.set_conds(*conditioning)
    # Without a prompt both conditions are the same, so guidance would compute one result twice.
    guider.set_cfg((settings.cfg or family.cfg) if family.takes_prompt and steps.start < guided else 1.0)

    def after_step(step: int, denoised: Tensor, x: Tensor, count: int) -> None:
        nonlocal estimate
        estimate, done = denoised, steps.start + step + 1
        if not patched:  # a patched model checks for itself, under any sampler
            stop_on_nan(done - 1, denoised)
        if done >= guided:
            guider.set_cfg(1.0)
        preview = previewer and previewer.decode_latent_to_preview_image("JPEG", denoised[:, :, frame:])
        progress.tick((step + 1) / count, preview)

    sigmas, mask = recipe.sigmas[steps.start : steps.stop + 1], noise_mask if patched else None
    samples = guider.sample(noise, latent["samples"], recipe.sampler, sigmas, mask, after_step, True, settings.seed)
    place = management.intermediate_device(), management.intermediate_dtype()
    return samples.to(*place), model.model.process_latent_out(estimate.to(*place))


def first_noise(latent: Latent, seed: int) -> Tensor:
    return comfy.sample.prepare_noise(latent["samples"], seed, latent.get("batch_index"))


def sample(
    model: ModelPatcher,
    positive: Conditioning,
    negative: Conditioning,
    latent: Latent,
    settings: SamplerSettings,
    progress: Progress,
    noise: Tensor | None = None,
) -> Latent:
    """All the steps that the latent has not been through yet."""
    family = family_of(model)
    for name, conditioning in (("positive", positive), ("negative", negative)):
        if not all(family.holds_clip(values) for _, values in conditioning):
            raise ValueError(
                f"`{name}` does not hold the clip. Connect the `{name}` output of YOSE Encode, and any prompt to that."
            )
    if patch_of(model) is None:
        check_conditions(family, family.hole(simulated=False), [values for _, values in positive])
        progress.warn("Running dense, which is slow. Put YOSE Model Patcher between the loader and this node.")
    recipe, noise = own_recipe(model, settings), first_noise(latent, settings.seed) if noise is None else noise
    steps = range(latent[KEY].done if KEY in latent else 0, len(recipe.sigmas) - 1)
    samples, _ = run_steps(recipe, steps, (positive, negative), latent, noise, settings, progress)
    return {**latent, "samples": samples, SEED_KEY: settings.seed}
