"""What stands in the place of the model's `forward_orig`."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...dit.bvi import Selection
from ...dit.sparse import ContextSource, sparse_forward
from ..models.family import Family
from .kernels import block_inputs

FORWARD = "diffusion_model.forward_orig"


@dataclass
class ForwardRequest:
    """What one forward should do. `ran` stays false if it was dense, or if EasyCache skipped it."""

    dit: Any
    sparse: tuple[Selection, ContextSource] | None = None
    ran: bool = False


class SparseForward:
    def __init__(self, family: Family, dit: Any) -> None:
        self.family, self.dit = family, dit

    def __call__(
        self, x: Tensor, t: Tensor, context: Tensor | None, yose_request: ForwardRequest | None = None, **kwargs: Any
    ) -> Tensor:
        """`context` is the host's name for the text.

        The request is an argument because the host's compile node does not guard `transformer_options`.
        """
        dit = yose_request.dit if yose_request else self.dit  # a clone may hold a reloaded model
        if yose_request is None or yose_request.sparse is None:
            return type(dit).forward_orig(dit, x, t, context, **kwargs)
        shared = block_inputs(dit, x, t, context, kwargs["freqs"], kwargs["transformer_options"])
        velocity = sparse_forward(dit, x, shared, *yose_request.sparse, self.family.controls(kwargs))
        yose_request.ran = True
        return velocity
