"""A host model as the frozen base that DiffSim trains through."""

import contextlib
from collections.abc import Iterator
from typing import Any

import comfy.model_management as management
import torch
from comfy.ldm.modules.attention import attention_pytorch
from comfy.model_patcher import ModelPatcher
from torch import Tensor

from ...dit.bvi import Selection
from ...dit.sparse import ContextSource, sparse_forward
from ...training.loop import Velocity
from ..models.families import family_of
from ..patch.kernels import block_inputs


def _torch_attention(chosen: Any, *args: Any, **kwargs: Any) -> Tensor:
    """In place of the user's kernel, in cross-attention too: the host's Sage and Flash have no backward."""
    return attention_pytorch(*args, **kwargs)


@contextlib.contextmanager
def differentiable() -> Iterator[None]:
    """Leave the inference mode that nodes run in, and make the host use kernels that have a backward."""
    before, management.in_training = management.in_training, True
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        management.in_training = before


@contextlib.contextmanager
def frozen(model: ModelPatcher, text: Tensor | None, memory: float = 0) -> Iterator[Velocity]:
    """The velocity of a private copy of `model`, LoRAs included. Weights loaded by a node cannot be in a graph."""
    family = family_of(model)
    with differentiable():
        with torch.no_grad():
            copy = model.clone(disable_dynamic=True, force_deepcopy=True)
            management.load_models_gpu([copy], memory_required=memory)
        dit, dtype = copy.model.diffusion_model, copy.model.get_dtype_inference()
        prompt = None if text is None else text[:1].to(copy.load_device, dtype, copy=True)

        def velocity(
            z: Tensor, sigma: Tensor, condition: Tensor, selection: Selection, source: ContextSource
        ) -> Tensor:
            x, controls = family.training_inputs(z.to(dtype), condition.to(dtype))
            freqs = dit.rope_encode(*x.shape[2:], device=x.device, dtype=dtype)
            text = None if prompt is None else prompt.expand(len(x), -1, -1)
            shared = block_inputs(dit, x, sigma * 1000, text, freqs, {"optimized_attention_override": _torch_attention})
            return sparse_forward(dit, x, shared, selection, source, controls)

        try:
            yield velocity
        finally:
            management.unload_model_and_clones(copy)
