"""DiffSim written out plainly, with a full-width state for every token.

It is the oracle for the fold in the tests, and the reference's recipe in the benchmarks.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from yose.bvi import Selection
from yose.diffsim import Terms
from yose.fold import Fold
from yose.sparse import LATENT_VALUES, Context, Embedding, keys_values


@dataclass(frozen=True)
class _States:
    terms: Terms
    selection: Selection
    noisy: Tensor  # E, [B, N, C]
    masked: Tensor  # M

    def modulate(self, row: int, modulation: Tensor) -> Tensor:
        return modulation + self.terms.offsets[row].to(modulation.dtype)

    def attend(self, row: int, block: Any, h: Tensor, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        a, b, bias, down, up, _ = (term[row].to(h.dtype) for term in self.terms)
        s = a * self.noisy + b * self.masked + bias
        s = s + s @ down @ up
        length, weight = h.shape[1], self.selection.weight.to(h.dtype)
        y = torch.cat([weight * h + (1 - weight) * s[:, :length], s[:, length:]], 1)
        n = torch.addcmul(shift, block.norm1(y), 1 + scale)
        return n[:, :length], *keys_values(block.self_attn, n)


class Unfolded(Fold):
    def stream(self, index: int, selection: Selection, raw: Tensor, embed: Embedding) -> Context:
        holed = torch.cat([raw[..., LATENT_VALUES : 2 * LATENT_VALUES], raw[..., LATENT_VALUES:]], -1)
        return _States(self.terms, selection, embed(raw).to(raw.dtype), embed(holed).to(raw.dtype))
