"""Batch variable-length indexing (BVI): pick each sample's selected tokens, and put results back."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..masks.embedding import dilate


@dataclass(frozen=True)
class Selection:
    """Each sample's N tokens, reordered with its selected ones first.

    The first L slots go through the DiT, where L is the longest selection in the batch. A shorter selection is
    padded with its own outer tokens, at weight 0. So each token is a key exactly once, and attention needs no mask.
    With thinned keys, there are fewer slots than tokens.
    """

    forward: Tensor  # [B, N] the token in each slot: the paper's Ind_F
    backward: Tensor  # [B, N] the slot of each token: Ind_B
    weight: Tensor  # [B, L, 1] 1 on core, 1/2 on ring, 0 on padding
    shortest: int
    all_core: bool

    @property
    def length(self) -> int:
        return self.weight.shape[1]

    @property
    def total(self) -> int:
        return self.forward.shape[1]

    def gather(self, tokens: Tensor) -> Tensor:
        """[B, N, ...] in token order -> slot order. A batch of one, on either side, is shared."""
        return _take(tokens, self.forward)

    def scatter(self, slots: Tensor) -> Tensor:
        """[B, L, D] or [B, N, D] in slot order -> [B, N, D] in token order. Tokens that did not run get 0."""
        if slots.shape[1] == self.length:
            slots = slots.where(self.weight > 0, 0)
        return _take(torch.nn.functional.pad(slots, (0, 0, 0, self.backward.shape[1] - slots.shape[1])), self.backward)

    def repeat(self, times: int) -> "Selection":
        """The selection for `times` copies of the batch, as guidance stacks them."""
        if len(self.forward) == 1:
            return self
        return replace(
            self,
            forward=self.forward.repeat(times, 1),
            backward=self.backward.repeat(times, 1),
            weight=self.weight.repeat(times, 1, 1),
        )


def _take(values: Tensor, index: Tensor) -> Tensor:
    if len(index) == 1:
        return values.index_select(1, index[0])
    return values[torch.arange(len(values), device=values.device)[:, None], index]


def fusion_weight(core: Tensor) -> Tensor:
    """1 on core, 1/2 on ring and 0 on outer tokens, in the shape of `core`."""
    return (core.float() + dilate(core).float()) / 2


def select(core: Tensor, device: torch.device, keys: Tensor | None = None) -> Selection:
    """Index a boolean core [B, t, h, w]. Counting happens on the CPU, once, so that steps need not synchronise.

    With `keys` [t, h, w], attention reads only those and the selected tokens.
    """
    weight = fusion_weight(core.cpu()).flatten(1)
    counts = (weight > 0).sum(1)
    dropped = torch.tensor(False) if keys is None else ~keys.flatten() & (weight == 0).all(0)
    forward = torch.argsort((weight == 0).byte() + dropped, dim=1, stable=True)
    length = max(int(counts.max()), 1)  # the host's RoPE cannot take zero tokens
    inner = weight.gather(1, forward[:, :length])[..., None]
    kept, backward = forward[:, : weight.shape[1] - int(dropped.sum())], forward.argsort(1)
    return Selection(
        kept.to(device), backward.to(device), inner.to(device), int(counts.min()), bool(weight.eq(1).all())
    )
