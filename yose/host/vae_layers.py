"""The host's Wan VAE as a list of layers that can each run on a box, chunk by chunk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import torch
from comfy.ldm.wan.vae import CACHE_T, AttentionBlock, CausalConv3d, Resample, ResidualBlock
from torch import Tensor

Cache = list[Any]  # one layer's memory of earlier frames: two slots, as the host's layers keep them


@dataclass(frozen=True)
class Layer:
    modules: Sequence[Any]  # any pointwise ones, then the one that mixes

    @property
    def mode(self) -> str:
        return getattr(self.modules[-1], "mode", "")

    @property
    def reach(self) -> int:
        """How many cells away an output can look; a resampling layer's are counted on its coarser grid."""
        return 2 if isinstance(self.modules[-1], ResidualBlock) else 1

    @property
    def memory(self) -> int:
        """How many chunks back an output can look."""
        return 0 if self.mode.endswith("2d") else self.reach

    def __call__(self, x: Tensor, cache: Cache) -> Tensor:
        for module in self.modules:
            if isinstance(module, CausalConv3d):
                x, cache[0] = module(x, cache[0]), x[:, :, -CACHE_T:]
            elif isinstance(module, ResidualBlock | Resample | AttentionBlock):
                x = module(x, cache, [0], final=True)  # final: return a lone frame now; the caller pairs frames
            else:
                x = module(x)
        return x


def each(modules: Iterable[Any]) -> list[Layer]:
    return [Layer([module]) for module in modules]


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is the native layout of cuDNN's and oneDNN's 3-D convolutions."""
    native = device.type == "cpu" or (device.type == "cuda" and comfy.model_management.is_nvidia())
    return torch.channels_last_3d if native else torch.contiguous_format
