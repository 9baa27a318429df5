"""Time single steps inside the host's sampler, on latents that need no VAE."""

import contextlib
from typing import Any

import comfy.sample
import comfy.samplers
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from miniature.scenes import crossing_disc
from yose.grid import BLOCK, PATCH, enlarge
from yose.holes import vace_mask
from yose.host.conditioning import KEY, Conditioning, Encoded
from yose.host.models import shape_of
from yose.host.patcher import patch_of
from yose.masks import OPAQUE, Masks, embed

from .measure import STANDARD, TRAVEL, Measured, measure


class _Enough(Exception):
    pass


def disc_masks(share: float, shape: tuple[int, int, int] = STANDARD, travel: float = TRAVEL) -> Masks:
    return embed(crossing_disc(*shape, share, travel).byte() * OPAQUE)


def random_latent(masks: Masks, channels: int) -> Tensor:
    return torch.randn(1, channels, len(masks.core), *(side // BLOCK for side in masks.pixel.shape[1:]))


def _conditioning(model: ModelPatcher, masks: Masks, background: Tensor | None) -> Conditioning:
    patch, values = patch_of(model), dict[str, Any]()
    if background is not None:
        values[KEY] = Encoded(masks.core[None], patch.hole if patch else "pixel", background)
    if shape_of(model).family == "minimax":
        return [[torch.zeros(1, 1, 1), values | {"concat_latent_image": random_latent(masks, 32)}]]
    values |= {"vace_frames": [random_latent(masks, 32)], "vace_mask": [vace_mask(masks.pixel)], "vace_strength": [1.0]}
    return [[torch.randn(1, 512, 4096), values]]


@torch.inference_mode()
def time_steps(model: ModelPatcher, masks: Masks, count: int, encoded: bool = True) -> list[Measured]:
    """The first `count` steps of a run without guidance: as from YOSE Encode, or else as from the stock VACE node."""
    latent, results = random_latent(masks, 16), []
    conditioning = _conditioning(model, masks, latent if encoded else None)
    noise_mask = enlarge(masks.selected, PATCH)[None, None].float() if encoded and patch_of(model) else None

    def timed(
        denoise: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, disable: bool
    ) -> None:
        for step in range(count):
            with measure() as result:
                callback({"i": step, "x": x, "denoised": denoise(x, sigmas[step, None], **extra_args)})
            results.append(result)
        raise _Enough

    sampler, sigmas = comfy.samplers.KSAMPLER(timed), torch.linspace(1, 0, 21)
    with contextlib.suppress(_Enough):
        comfy.sample.sample_custom(model, latent, 1, sampler, sigmas, conditioning, conditioning, latent, noise_mask)
    return results
