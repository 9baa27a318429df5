"""What a sparse run needs in memory, where its cache can live, and handing memory back."""

import ctypes
import platform

import comfy.model_management as management
import torch
from comfy.model_patcher import ModelPatcher

from ..dit.bvi import Selection
from ..dit.diffsim import Architecture

FIXED_SHARE = 0.35  # of a dense step's memory: keys, values and RoPE, which cover every token
RAM_SHARE = 0.8  # of the free RAM that a cache may take
CPU = torch.device("cpu")


def step_share(selection: Selection) -> float:
    """A DiffSim step's working memory, as a share of a dense step's."""
    return min(1.0, FIXED_SHARE + selection.length / selection.total)


def cache_bytes(model: Architecture, outer_tokens: int, samples: int, controls: int, dtype: torch.dtype) -> int:
    """The cache for `samples` (batch size times conditions) with this many controls each."""
    return (model.blocks + model.control_blocks * controls) * samples * outer_tokens * model.width * dtype.itemsize


def cache_device(model: ModelPatcher, cache: int, step: float) -> torch.device | None:
    """The card, if the cache fits beside the model and a dense `step`; else RAM, if it fits there."""
    device = model.load_device
    if device.type in ("cpu", "mps"):  # one pool of memory
        return device if cache + step <= RAM_SHARE * management.get_free_memory(CPU) else None
    loaded = sum(other.model_loaded_memory() for other in management.current_loaded_models if other.device == device)
    room = management.get_free_memory(device) + loaded - management.extra_reserved_memory()
    if model.model_size() + step + cache <= room:
        return device
    return CPU if cache <= RAM_SHARE * management.get_free_memory(CPU) else None


def release_heap() -> None:
    """glibc keeps freed blocks, and a window's many box sizes reuse few of them, so RAM would creep up with length."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
