"""Recognise the supported models, and load MiniMax-Remover."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import comfy.model_sampling
import comfy.sd
import comfy.utils
import torch
from comfy.ldm.wan.model import VaceWanModel, WanModel
from comfy.model_patcher import ModelPatcher

from ..diffsim import Shape
from ..files import read_tensors, tensor_shapes
from ..grid import CHANNELS

MINIMAX_SHIFT = 3.0
EXPECTED = "MiniMax-Remover's transformer, as published or repacked with Wan's key names"
WEIGHT_TYPES: dict[str, dict[str, Any]] = {
    "default": {},
    "fp8_e4m3fn": {"dtype": torch.float8_e4m3fn},
    "fp8_e4m3fn_fast": {"dtype": torch.float8_e4m3fn, "fp8_optimizations": True},
    "fp8_e5m2": {"dtype": torch.float8_e5m2},
}
_RENAMES = (
    (r"^(model\.)?diffusion_model\.", ""),
    (r"^condition_embedder\.time_embedder\.linear_1", "time_embedding.0"),
    (r"^condition_embedder\.time_embedder\.linear_2", "time_embedding.2"),
    (r"^condition_embedder\.time_proj", "time_projection.1"),
    (r"attn1\.to_out\.0", "self_attn.o"),
    (r"attn1\.(to_)?", "self_attn."),
    (r"ffn\.net\.(\d)(\.proj)?", r"ffn.\1"),
    (r"^scale_shift_table", "head.modulation"),
    (r"scale_shift_table", "modulation"),
    (r"^proj_out", "head.head"),
)


class _NoText(torch.nn.Module):
    """Stands where Wan has cross-attention and MiniMax-Remover has none."""

    def forward(self, *args: Any, **kwargs: Any) -> float:
        return 0.0


def remove_text_layers(dit: WanModel) -> None:
    dit.text_embedding = torch.nn.Identity()
    for block in dit.blocks:
        block.norm3, block.cross_attn = torch.nn.Identity(), _NoText()


def host_key(key: str) -> str:
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key


def _refuse_missing(name: str, needed: Iterable[str], present: Iterable[str]) -> None:
    if missing := sorted(set(needed) - set(present)):
        raise ValueError(f"{name} lacks {missing[0]} ({len(missing)} missing in all). Expected {EXPECTED}.")


def load_minimax(path: Path, weight_dtype: str = "default", disable_dynamic: bool = False) -> ModelPatcher:
    shapes = {host_key(key): shape for key, shape in tensor_shapes(path, EXPECTED).items()}
    if shapes.get("patch_embedding.weight", [])[1:2] != [3 * CHANNELS] or any("cross_attn" in k for k in shapes):
        raise ValueError(f"{path.name} is another kind of model. Expected {EXPECTED}.")
    _refuse_missing(path.name, ["head.modulation", "head.head.weight", "blocks.0.ffn.0.weight"], shapes)
    weights, metadata = comfy.utils.load_torch_file(str(path), return_metadata=True)

    def quiet(record: logging.LogRecord) -> bool:  # the host lists Wan's text layers, which are removed below
        return not record.getMessage().startswith("unet missing")

    logging.getLogger().addFilter(quiet)
    try:
        model = comfy.sd.load_diffusion_model_state_dict(
            {host_key(key): tensor for key, tensor in weights.items()},
            model_options=WEIGHT_TYPES[weight_dtype],
            metadata=metadata,
            disable_dynamic=disable_dynamic,
        )
    finally:
        logging.getLogger().removeFilter(quiet)
    dit = model.model.diffusion_model
    remove_text_layers(dit)
    _refuse_missing(path.name, (name for name, _ in dit.named_parameters()), shapes)
    model.size = 0  # measured again without the text layers
    model.model.model_sampling.set_parameters(shift=MINIMAX_SHIFT)
    model.cached_patcher_init = (load_minimax, (path, weight_dtype))
    return model


def load_vae(path: Path) -> comfy.sd.VAE:
    """For scripts, which have no Load VAE node."""
    vae = comfy.sd.VAE(sd=read_tensors(path, "the Wan 2.1 VAE")[0])
    vae.throw_exception_if_invalid()
    vae.patcher.cached_patcher_init = (comfy.sd.load_vae_patcher, (str(path),))
    return vae


def shape_of(model: ModelPatcher) -> Shape:
    """The family and size of a supported model. Any other is an error."""
    dit = getattr(model.model, "diffusion_model", model.model)
    if type(dit) is VaceWanModel and dit.in_dim == CHANNELS:
        return Shape("vace", dit.dim, len(dit.blocks), len(dit.vace_blocks))
    if type(dit) is WanModel and dit.in_dim == 3 * CHANNELS and dit.model_type == "t2v":
        if isinstance(dit.text_embedding, torch.nn.Identity):
            return Shape("minimax", dit.dim, len(dit.blocks))
        raise ValueError(
            f"{source_name(model)} looks like MiniMax-Remover, opened by the stock loader, which leaves part of it "
            "uninitialised. Load it with Load MiniMax-Remover."
        )
    raise ValueError(
        f"{source_name(model)} is a {type(model.model).__name__} model. YOSE supports MiniMax-Remover "
        "(from Load MiniMax-Remover) and Wan 2.1 VACE 1.3B and 14B (from Load Diffusion Model)."
    )


def source_name(patcher: ModelPatcher) -> str:
    """The name of the file that a model or VAE came from, for errors."""
    reload = patcher.cached_patcher_init
    return Path(str(reload[1][0])).name if reload else "The connected input"


def flow_sampling(model: ModelPatcher, shift: float) -> torch.nn.Module:
    """A noise schedule to patch in as `model_sampling`, as the host's ModelSamplingSD3 does."""

    class Flow(comfy.model_sampling.ModelSamplingDiscreteFlow, comfy.model_sampling.CONST):
        pass

    sampling = Flow(model.model.model_config)
    sampling.set_parameters(shift=shift)
    return sampling
