"""DiffSim as a source of outer keys and values, folded so that no full-width outer state is ever made.

A token's simulated state is `s = u @ S`, where `u` is its D raw input values and a 1. LayerNorm, modulation and the
key and value layers are affine up to one divisor per token, and each divisor is a quadratic form in `u`. So only the
rows of `S` go through the layers, and one thin product gives every token's key or value. This is exact:
`plain.py` is the definition.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .bvi import Selection
from .diffsim import Terms
from .plain import Plain
from .sparse import LATENT_VALUES, Context, Embedding, keys_values

PROBE = 16.0  # the size of the basis vectors: about a real token's, so that half precision loses nothing to the bias


def _inverse_rms(features: Tensor, matrix: Tensor, eps: float) -> Tensor:
    """`1 / rms(features @ matrix)` per token, [B, N, 1], without making the product. All float32."""
    squares = torch.linalg.vecdot(features @ (matrix @ matrix.mT / matrix.shape[-1]), features)
    return torch.rsqrt(squares.clamp_min(0) + eps)[..., None]


def _compose(layer: Any, rows: Tensor, dtype: torch.dtype) -> Tensor:
    """Compose `rows` [B, F, C] with a linear layer. Its bias joins the last row, whose feature is the constant 1."""
    size = rows.detach().square().mean(-1, keepdim=True).sqrt().clamp_min(1e-6)
    size = size.log2().round().exp2()  # rows of about unit size suit fp8 and fp16, and a power of two rounds nothing
    out = layer(F.pad(rows / size, (0, 0, 0, 1)).to(dtype)).float()  # the extra zero row returns the bias
    bias = out[:, -1:]
    out = (out[:, :-1] - bias) * size
    return torch.cat([out[:, :-1], out[:, -1:] + bias], 1)


def _gain(norm: Any, like: Tensor) -> Tensor:
    """An RMSNorm's weight [1, 1, C], found by calling it, since reading it would miss a LoRA or offloading.

    The norm returns `weight * x / sqrt(mean(x**2) + eps)`, which for a row of ones is `weight / sqrt(1 + eps)`.
    """
    return norm(like.new_ones(1, 1, like.shape[2])).float() * (1 + norm.eps) ** 0.5


@dataclass(frozen=True)
class Simulated:
    """The simulated context of one stream."""

    terms: Terms
    selection: Selection
    u: Tensor  # [B, N, D+1] in slot order
    noisy: Tensor  # [D+1, C] the embedding E as a matrix
    masked: Tensor  # [D+1, C] M: the same, with the holed latent in the noisy latent's place

    def modulate(self, row: int, modulation: Tensor) -> Tensor:
        return self.terms.modulate(row, modulation)

    def attend(self, row: int, block: Any, h: Tensor, shift: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        attention, length, dtype = block.self_attn, h.shape[1], h.dtype
        if self.selection.all_core:
            n = torch.addcmul(shift, block.norm1(h), 1 + scale)
            return n, *keys_values(attention, n)
        a, b, bias, down, up, _ = (term[row] for term in self.terms)
        state = a * self.noisy + b * self.masked
        state = torch.cat([state[:-1], state[-1:] + bias])
        state = state + state @ down @ up
        shift, scale = shift.float(), 1 + scale.float()
        blended = torch.lerp(self.u[:, :length] @ state, h.float(), self.selection.weight)
        n = torch.addcmul(shift, block.norm1(blended), scale).to(dtype)
        del blended

        # LayerNorm of `u @ state` is `u @ centred` times one divisor per token. A last feature of 1 carries `shift`.
        centred = state - state.mean(-1, keepdim=True)
        features = F.pad(self.u * _inverse_rms(self.u, centred, block.norm1.eps), (0, 1), value=1.0)
        rows = torch.cat([centred * scale, shift], 1)
        key_rows, eps = _compose(attention.k, rows, dtype), attention.norm_k.eps
        gain = _gain(attention.norm_k, h)
        # Folding every slot and overwriting the first L costs less than joining two full-width tensors.
        k = (features * _inverse_rms(features, key_rows, eps)).to(dtype) @ (key_rows * gain).to(dtype)
        v = features.to(dtype) @ _compose(attention.v, rows, dtype).to(dtype)
        k[:, :length], v[:, :length] = keys_values(attention, n)
        return n, k, v


@dataclass(frozen=True)
class Fold(Plain):
    """The `ContextSource` that the nodes use."""

    def stream(self, index: int, selection: Selection, raw: Tensor, embed: Embedding) -> Context:
        values = raw.shape[2]
        # An affine map is known by its values on a basis and, in the last row here, at zero.
        probed = embed(PROBE * torch.eye(values + 1, values, device=raw.device)[None])[0]
        noisy = torch.cat([(probed[:-1] - probed[-1:]) / PROBE, probed[-1:]])
        z, m, rest = noisy.tensor_split([LATENT_VALUES, 2 * LATENT_VALUES])
        masked = torch.cat([torch.zeros_like(z), z + m, rest])
        return Simulated(self.terms, selection, F.pad(raw.float(), (0, 1), value=1.0), noisy, masked)
