"""The host's embeddings and kernels, handed to the sparse forward."""

from typing import Any

import comfy.ldm.wan.model as wan
import comfy.model_management
import torch
from torch import Tensor

from ...dit.sparse import BlockInputs


def rotate(x: Tensor, freqs: Tensor) -> Tensor:
    """RoPE as one complex product, which may overwrite `x`. On a CPU the host's kernel makes several strided passes."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    turn = torch.complex(freqs[..., 0, 0], freqs[..., 1, 0])
    return torch.view_as_real(pairs * turn if x.requires_grad else pairs.mul_(turn)).flatten(-2).to(x.dtype)


def block_inputs(
    dit: Any, x: Tensor, t: Tensor, text: Tensor | None, freqs: Tensor, options: dict[str, Any]
) -> BlockInputs:
    return BlockInputs(
        time=dit.time_embedding(wan.sinusoidal_embedding_1d(dit.freq_dim, t).to(x.dtype)),
        text=dit.text_embedding(text),
        freqs=freqs,
        attention=wan.optimized_attention,  # what the dense model calls, so the user's Sage or Flash setting holds
        rope=rotate if x.device.type == "cpu" and not torch.compiler.is_compiling() else wan.apply_rope1,
        cast=comfy.model_management.cast_to,
        options=options,
    )
