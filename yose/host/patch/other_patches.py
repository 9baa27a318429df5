"""Notice what other packs have changed in the parts of a model that the sparse forward does by itself.

Parts that it calls whole, such as cross-attention, the feed-forward network and each linear layer, keep their patches.
"""

from typing import Any

from comfy.ldm.wan.model import WanModel
from comfy.model_patcher import ModelPatcher

from .forward import FORWARD, SparseForward

BLOCK_PATCHES = ("attn1_patch", "attn2_patch", "double_block")


def is_stock(function: Any) -> bool:
    return getattr(function, "__module__", None) == WanModel.__module__


def uncompiled(module: Any) -> Any:
    return getattr(module, "_orig_mod", module)


def patched_part(model: ModelPatcher) -> str | None:
    """The first part that has been replaced, or given another `forward` or a hook."""
    dit = uncompiled(model.model.diffusion_model)
    if not isinstance(model.get_model_object(FORWARD), SparseForward) or not is_stock(type(dit).forward_orig):
        return "forward_orig"
    lists = [name for name, child in dit.named_children() if name.endswith("blocks")]
    blocks = [f"{name}.{index}" for name in lists for index in range(len(getattr(dit, name)))]
    for name in [*blocks, *(f"{block}.self_attn" for block in blocks), "head"]:
        path = f"diffusion_model.{name}"
        part, key = uncompiled(model.get_model_object(path)), f"{path}.forward"
        # Until this model is loaded, the part may still hold another clone's patch. The host keeps what that replaced.
        forward = model.object_patches.get(key) or model.object_patches_backup.get(key) or part.forward
        if not is_stock(forward) or part._forward_hooks or part._forward_pre_hooks:
            return name
    return None


def patches_blocks(options: dict[str, Any]) -> bool:
    """Whether one call's `transformer_options` reach into the blocks, as skip-layer guidance does."""
    patches = options.get("patches", {})
    return bool(options.get("patches_replace", {}).get("dit")) or any(patches.get(name) for name in BLOCK_PATCHES)
