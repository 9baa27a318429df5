"""What a sparse run needs in memory, and where its cache can live."""

import comfy.model_management as management
import torch
from comfy.model_patcher import ModelPatcher

from ...dit.bvi import Selection
from ...dit.diffsim import Architecture

STEP_STATES = 19  # a dense step's working memory, in full-width states a token: the host's figure for flash attention
FIXED_SHARE = 0.35  # of a dense step's memory: keys, values and RoPE, which cover every token
RAM_SHARE = 0.8  # of the free RAM that a cache may take
CPU = torch.device("cpu")


def step_share(selection: Selection) -> float:
    """A DiffSim step's working memory, as a share of a dense step's."""
    return min(1.0, FIXED_SHARE + selection.length / selection.total)


def step_bytes(model: Architecture, tokens: int, dtype: torch.dtype) -> int:
    """A dense step. Without flash attention the host asks for 7.5 times this, but its kernels then work in slices."""
    return STEP_STATES * tokens * model.width * dtype.itemsize


def cache_bytes(model: Architecture, outer_tokens: int, samples: int, controls: int, dtype: torch.dtype) -> int:
    """The cache for `samples` (batch size times conditions) with this many controls each."""
    return (model.blocks + model.control_blocks * controls) * samples * outer_tokens * model.width * dtype.itemsize


def cache_device(model: ModelPatcher, cache: int, step: float) -> torch.device | None:
    """The card, if the cache fits beside the model and a dense `step`; else RAM, if it fits there."""
    device = model.load_device
    if device.type in ("cpu", "mps"):  # one pool of memory
        return device if cache + step <= RAM_SHARE * management.get_free_memory(CPU) else None
    # The host can unload any model but one that a pack has leaked, whose entry is dead.
    others = [other for other in management.current_loaded_models if other.device == device and other.model is not None]
    loaded = sum(other.model_loaded_memory() for other in others)
    room = management.get_free_memory(device) + loaded - management.extra_reserved_memory()
    if model.model_size() + step + cache <= room:
        return device
    return CPU if cache <= RAM_SHARE * management.get_free_memory(CPU) else None
