"""Sampling with a model that also erases an object's shadows, reflections and light.

The first steps, which cached context runs densely anyway, leave every token free. Their estimate shows what the model
changes outside the mask, and only those tokens go on with the masked ones.
"""

import dataclasses
from typing import NamedTuple

import torch
from comfy.model_patcher import ModelPatcher
from comfy.sd import VAE
from torch import Tensor

from ...dit.cache import warm_up
from ...dit.thinning import Thinning
from ...masks.embedding import Masks, selected_latents
from ..models.conditioning import KEY, SEED_KEY, Latent
from ..models.family import Conditioning
from ..patch.patcher import patch_of, unpatch_model
from ..progress import Progress
from .sampling import SamplerSettings, first_noise, own_recipe, run_steps, sample


class Begun(NamedTuple):
    done: int  # steps
    sigma: float  # after them
    samples: Tensor
    estimate: Tensor  # of the clean latent


def begin(
    model: ModelPatcher,
    conditioning: tuple[Conditioning, Conditioning],
    latent: Latent,
    settings: SamplerSettings,
    progress: Progress,
) -> Begun:
    """All but the last of the dense steps at the start, since that one must fill the cache for the wider selection."""
    recipe = own_recipe(model, settings)
    if patch_of(model):
        recipe = dataclasses.replace(recipe, model=unpatch_model(recipe.model))
    done, noise = warm_up(len(recipe.sigmas) - 1) - 1, first_noise(latent, settings.seed)
    results = run_steps(recipe, range(done), conditioning, latent, noise, settings, progress)
    return Begun(done, float(recipe.sigmas[done]), *results)


def estimated_frames(vae: VAE, begun: Begun, latent: Latent, masks: Masks) -> Tensor:
    """Padded, [T, H, W, 3]. A reference image's latent frame is left out."""
    return vae.decode(begun.estimate[:, :, -len(masks.core) :])[0].mul_(latent[KEY].white)


def finish(
    model: ModelPatcher,
    conditioning: tuple[Conditioning, Conditioning],
    latent: Latent,
    begun: Begun,
    masks: Masks,
    thinning: Thinning | None,
    settings: SamplerSettings,
    progress: Progress,
) -> Latent:
    """The other steps, on the tokens of the wider `masks`. The model is still shown the object's own hole."""
    core = latent[KEY].core.clone()
    core[0, -len(masks.core) :] |= masks.core
    encoded = dataclasses.replace(
        latent[KEY], core=core, done=begun.done, thinning=thinning and thinning.to(len(core[0]))
    )
    selected = selected_latents(core)[:, None].to(latent["samples"].device)
    latent = {**latent, "noise_mask": selected.float(), KEY: encoded}
    if not begun.sigma:  # there was only one step
        return {**latent, "samples": begun.samples, SEED_KEY: settings.seed}
    # The host starts from sigma * noise + (1 - sigma) * background, so find the noise that gives where we stopped.
    stopped, background = (model.model.process_latent_in(x) for x in (begun.samples, latent["samples"]))
    onward = (stopped - background) * (1 - begun.sigma) / begun.sigma
    noise = torch.where(selected, onward, first_noise(latent, settings.seed).to(onward))
    positive, negative = ([[text, values | {KEY: encoded}] for text, values in part] for part in conditioning)
    return sample(model, positive, negative, latent, settings, progress, noise)
