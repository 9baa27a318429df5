"""Time single steps inside the host's sampler, on latents that need no VAE."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import comfy.sample
import comfy.samplers
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from miniature.scenes import crossing_disc
from yose.dit.thinning import thin
from yose.grid import CELL
from yose.host.measure import Measured, measure
from yose.host.models.conditioning import KEY, Encoded
from yose.host.models.families import family_of
from yose.host.models.family import Conditioning
from yose.host.patch.kernels import rotate
from yose.host.patch.patcher import is_simulated, patch_of
from yose.masks.embedding import OPAQUE, Masks, embed, selected_latents

from .tables import STANDARD, TRAVEL


class _Enough(Exception):
    pass


@contextlib.contextmanager
def same_rope() -> Iterator[None]:
    """On a CPU our RoPE is quicker than the host's, so the dense baselines get it too."""
    with (
        contextlib.nullcontext() if torch.cuda.is_available() else mock.patch("comfy.ldm.wan.model.apply_rope1", rotate)
    ):
        yield


def disc_masks(share: float, shape: tuple[int, int, int] = STANDARD, travel: float = TRAVEL) -> Masks:
    return embed(crossing_disc(*shape, share, travel).byte() * OPAQUE)


def random_latent(masks: Masks, channels: int) -> Tensor:
    return torch.randn(1, channels, len(masks.core), *(side // CELL for side in masks.pixel.shape[1:]))


def _conditioning(model: ModelPatcher, masks: Masks, background: Tensor | None, fast: bool) -> Conditioning:
    family = family_of(model)
    condition = family.condition(random_latent(masks, 32), masks, None)
    if background is not None:
        condition[KEY] = Encoded(
            masks.core[None],
            family,
            family.hole(is_simulated(model)),
            background,
            thinning=thin(masks) if fast else None,
        )
    return family.conditioning([[torch.randn(1, 512, 4096), {}]], condition)


@torch.inference_mode()
def time_steps(
    model: ModelPatcher, masks: Masks, count: int, encoded: bool = True, fast: bool = False
) -> list[Measured]:
    """The first `count` steps of a run without guidance: as from YOSE Encode, or else as from the stock VACE node."""
    latent, results = random_latent(masks, 16), []
    conditioning = _conditioning(model, masks, latent if encoded else None, fast)
    noise_mask = selected_latents(masks.core)[None, None].float() if encoded and patch_of(model) else None

    def timed(
        denoise: Any, x: Tensor, sigmas: Tensor, extra_args: dict[str, Any], callback: Any, disable: bool
    ) -> None:
        for step in range(count):
            with measure() as result:
                callback({"i": step, "x": x, "denoised": denoise(x, sigmas[step, None], **extra_args)})
            results.append(result)
        raise _Enough

    sampler, sigmas = comfy.samplers.KSAMPLER(timed), torch.linspace(1, 0, 21)
    with contextlib.suppress(_Enough), same_rope():
        comfy.sample.sample_custom(model, latent, 1, sampler, sigmas, conditioning, conditioning, latent, noise_mask)
    return results
