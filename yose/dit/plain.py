"""DiffSim as the paper defines it, with a full-width simulated state for every token.

Read this first: `fold.py` computes the same keys and values at a tenth of the cost, and is tested against it.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .bvi import Selection
from .diffsim import Terms
from .sparse import LATENT_VALUES, Context, Embedding, keys_values


@dataclass(frozen=True)
class _States:
    terms: Terms
    selection: Selection
    noisy: Tensor  # E, [B, N, C]: the embedding of the model's input, which starts with the paper's Lat_Nis
    masked: Tensor  # M: the same with Lat_mask in its place. The paper's Res_Nis is E - M

    def modulate(self, row: int, modulation: Tensor) -> Tensor:
        return self.terms.modulate(row, modulation)

    def attend(self, row: int, block: Any, h: Tensor, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        a, b, bias, down, up, _ = (term[row].to(h.dtype) for term in self.terms)
        s = a * self.noisy + b * self.masked + bias
        s = s + s @ down @ up
        # Attention reads the true state on the core, the mean of both on the ring, and the simulated one outside.
        length, weight = h.shape[1], self.selection.weight.to(h.dtype)
        y = torch.cat([weight * h + (1 - weight) * s[:, :length], s[:, length:]], 1)
        n = torch.addcmul(shift, block.norm1(y), 1 + scale)
        return n[:, :length], *keys_values(block.self_attn, n)


@dataclass(frozen=True)
class Plain:
    """DiffSim's terms, on the model's device, as a `ContextSource`."""

    terms: Terms

    def running(self, selection: Selection) -> int:
        return selection.length

    def stream(self, index: int, selection: Selection, raw: Tensor, embed: Embedding) -> Context:
        holed = torch.cat([raw[..., LATENT_VALUES : 2 * LATENT_VALUES], raw[..., LATENT_VALUES:]], -1)
        return _States(self.terms, selection, embed(raw).to(raw.dtype), embed(holed).to(raw.dtype))
