"""SVOR (arXiv 2603.09283): two LoRAs on Wan 2.1 VACE 1.3B, with a mask layout and a recipe of their own."""

import dataclasses
import filecmp
from collections.abc import Collection
from pathlib import Path

import comfy.samplers
import comfy.sd
import torch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...files import read_tensors
from ...grid import STRIDE
from ..names import source_name
from .conditioning import KEY
from .family import Condition, Recipe
from .vace import VACE, Vace

MARK = "yose_svor"  # an attachment, which every clone of the model keeps
PROMPT = "Remove the target and fill the content appropriately"
BASE = "Wan 2.1 VACE 1.3B"


class Svor(Vace):
    name, title, loader = "svor", "SVOR", "Apply SVOR"
    prompt_advice = f'with the text "{PROMPT}"'
    needs_negative = finds_effects = True
    fast_guidance = 0.4

    def recognises(self, model: ModelPatcher) -> bool:
        return bool(model.get_attachment(MARK))

    def recognises_file(self, keys: Collection[str]) -> bool:
        return False  # it is never one file

    def latent_masks(self, pixel: Tensor) -> Tensor:
        return torch.cat([pixel[:1], pixel[1:].unflatten(0, (-1, STRIDE)).any(1)])

    def check(self, condition: Condition) -> None:
        if KEY not in condition:
            raise ValueError("SVOR reads its mask in its own way. Give the sampler the conditioning of YOSE Encode.")

    def recipe(self, model: ModelPatcher, steps: int, simulated: bool) -> Recipe:
        recipe = super().recipe(model, steps, simulated)
        sigmas = comfy.samplers.calculate_sigmas(recipe.model.get_model_object("model_sampling"), "normal", steps)
        return dataclasses.replace(recipe, sampler=comfy.samplers.sampler_object("euler"), sigmas=sigmas)


SVOR = Svor()


def _with_lora(model: ModelPatcher, path: Path) -> ModelPatcher:
    """The host only logs a layer that is missing or of another size, and then gives a wrong picture."""
    tensors = read_tensors(path, "one of SVOR's two LoRAs")[0]
    patched = comfy.sd.load_lora_for_models(model, None, tensors, 1.0, 0.0)[0]
    added = {key: own[-1][1] for key, own in patched.patches.items() if len(own) > len(model.patches.get(key, ()))}
    layers = sum(key.endswith(("lora_down.weight", "lora_A.weight")) for key in tensors)
    if not added or not layers:
        raise ValueError(f"{path.name} is not a LoRA for Wan. Pick remove_model_stage1 and remove_model_stage2.")
    shapes = {key: weight.shape for key, weight in model.model.state_dict().items()}
    pairs = ((lora.weights, shapes[key]) for key, lora in added.items() if hasattr(lora, "weights"))
    if sum((len(up), down.shape[1]) == shape[:2] for (up, down, *_), shape in pairs) < layers:
        raise ValueError(f"{path.name} does not fit {source_name(model)}. SVOR's LoRAs go on {BASE}, not on 14B.")
    return patched


def apply_svor(model: ModelPatcher, stage1: Path, stage2: Path) -> ModelPatcher:
    if SVOR.recognises(model):
        raise ValueError("This model has been through Apply SVOR already. Use it once.")
    if not VACE.recognises(model):
        raise ValueError(f"{source_name(model)} is not a VACE model. Connect {BASE}, from Load Diffusion Model.")
    if model.get_attachment(KEY):
        raise ValueError("Put Apply SVOR before YOSE Model Patcher, not after it.")
    if filecmp.cmp(stage1, stage2, shallow=False):
        raise ValueError("`stage1` and `stage2` are the same file. Pick remove_model_stage1 and remove_model_stage2.")
    model = _with_lora(_with_lora(model, stage1), stage2)
    model.set_attachments(MARK, True)
    return model
