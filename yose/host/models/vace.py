"""Wan 2.1 VACE: a text-to-video DiT whose control blocks are given the holed video and its mask."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import comfy.latent_formats
import comfy.samplers
import comfy.sd
import torch
import torch.nn.functional as F
from comfy.ldm.wan.model import VaceWanModel
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...dit.diffsim import Architecture
from ...grid import CELL, CHANNELS, STRIDE
from ...masks.embedding import Masks, pool_tokens
from .family import GREY, Condition, Conditioning, Controls, Family, Recipe, flow_sampling

SHIFT = 5.0
MASK_NOISE = 0.05  # the host does not binarise VACE's mask, so compression noise reaches it
LISTS = ("vace_frames", "vace_mask", "vace_strength")  # the host keeps one entry per control in each


class Vace(Family):
    name, title, loader = "vace", "VACE", "Load Diffusion Model"
    steps, cfg, diffsim_shift = 20, 6.0, SHIFT
    marking = GREY, GREY  # the second video would show the object, which is greyed out
    takes_prompt = takes_reference = True

    def recognises(self, model: ModelPatcher) -> bool:
        dit: Any = getattr(model.model, "diffusion_model", None)
        return type(dit) is VaceWanModel and dit.in_dim == CHANNELS

    def recognises_file(self, keys: Collection[str]) -> bool:
        return any("vace_blocks" in key for key in keys)

    def load(self, path: Path) -> ModelPatcher:
        return comfy.sd.load_diffusion_model(str(path))

    def architecture(self, dit: Any) -> Architecture:
        return Architecture(self.name, dit.dim, len(dit.blocks), len(dit.vace_blocks))

    def latent_masks(self, pixel: Tensor) -> Tensor:
        """One mask for each latent frame. As in its training, that is a sample of one frame."""
        frames, latent_frames = len(pixel), len(pixel) // STRIDE + 1
        return pixel[[(2 * index + 1) * frames // (2 * latent_frames) for index in range(latent_frames)]]

    def mask_channels(self, pixel: Tensor) -> Tensor:
        """[1, 64, t, H/8, W/8]."""
        return F.pixel_unshuffle(self.latent_masks(pixel)[:, None].float(), CELL).transpose(0, 1)[None]

    def condition(self, latents: Tensor, masks: Masks, reference: Tensor | None) -> Condition:
        mask = self.mask_channels(masks.pixel).to(latents)
        if reference is not None:  # one more latent frame, first and unmasked
            blank = comfy.latent_formats.Wan21().process_out(torch.zeros_like(reference))
            latents = torch.cat([torch.cat([reference, blank], 1).to(latents), latents], 2)
            mask = torch.cat([torch.zeros_like(mask[:, :, :1]), mask], 2)
        return dict(zip(LISTS, ([latents], [mask], [1.0]), strict=True))

    def conditioning(self, text: Conditioning | None, condition: Condition) -> Conditioning:
        return [  # our control goes first, where DiffSim looks for the holed video
            [embedding, values | condition | {key: condition[key] + values.get(key, []) for key in LISTS}]
            for embedding, values in text or []
        ]

    def holds_clip(self, condition: Condition) -> bool:
        return "vace_frames" in condition

    def check(self, condition: Condition) -> None:
        if wrong := [frames for frames in condition.get("vace_frames", []) if frames.shape[1] != 2 * CHANNELS]:
            raise ValueError(
                f"The clip was encoded by a VAE of {wrong[0].shape[1] // 2} channels, such as Wan 2.2's. "
                "Load wan_2.1_vae.safetensors in its place."
            )

    def own_core(self, conditions: list[Condition]) -> Tensor | None:
        if not all("vace_mask" in condition for condition in conditions):
            return None
        masks = [mask.amax(1).cpu() for condition in conditions for mask in condition["vace_mask"]]
        sampled = pool_tokens(torch.cat(masks).amax(0, keepdim=True) > MASK_NOISE)
        return F.max_pool3d(sampled.float(), (3, 1, 1), 1, (1, 0, 0)) > 0  # the host kept only one frame in four

    def control_count(self, condition: Condition) -> int:
        return len(condition.get("vace_frames", [None]))  # given none, the host makes a blank one

    def controls(self, arguments: dict[str, Any]) -> Controls:
        return list(zip(arguments["vace_context"].unbind(1), arguments["vace_strength"], strict=True))

    def recipe(self, model: ModelPatcher, steps: int, simulated: bool) -> Recipe:
        if "model_sampling" not in model.object_patches:
            model = model.clone()
            model.add_object_patch("model_sampling", flow_sampling(model, SHIFT))
        sigmas = comfy.samplers.KSampler(model, steps, "cpu", "uni_pc").sigmas  # as KSampler makes them for `simple`
        return Recipe(model, comfy.samplers.sampler_object("uni_pc"), sigmas)

    def training_condition(self, latents: Tensor, masks: Masks) -> Tensor:
        return torch.cat([latents, self.mask_channels(masks.pixel)], 1)

    def training_inputs(self, noisy: Tensor, condition: Tensor) -> tuple[Tensor, Controls]:
        return noisy, [(condition, 1.0)]


VACE = Vace()
