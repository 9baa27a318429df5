"""DiffSim's parameters, in the paper's form and in the published checkpoint's."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

FORMS = ("published", "paper")
RANK = 8
TABLE_GAIN = 12  # the published form stores its vectors divided by this
LOW_RANK_GAIN = 16


@dataclass(frozen=True)
class Architecture:
    """What DiffSim weights must share with their base model."""

    family: str  # as the family names itself in files
    width: int
    blocks: int
    control_blocks: int = 0

    @property
    def rows(self) -> int:
        """One per block, one for the head, then one per control block."""
        return self.blocks + 1 + self.control_blocks


class Terms(NamedTuple):
    """Either form, as `s = a*E + b*M + bias` and then `s += (s @ down) @ up`. The first axis is the row."""

    a: Tensor  # [R, C]
    b: Tensor
    bias: Tensor
    down: Tensor  # [R, C, rank]
    up: Tensor  # [R, rank, C]
    offsets: Tensor  # [R, 6, C] added to shift, scale, gate, shift2, scale2, gate2

    def to(self, device: torch.device) -> "Terms":
        return Terms(*(term.to(device) for term in self))

    def modulate(self, row: int, modulation: Tensor) -> Tensor:
        """Add a row's offsets to a block's six modulation vectors, or to the head's shift and scale."""
        return (modulation + self.offsets[row, : modulation.shape[1]]).to(modulation.dtype)


class DiffSim(nn.Module):
    """Untrained parameters for a base model, which is to be sampled with the given `shift`."""

    trained_in: torch.dtype | None = None  # the base model's type in training, where the file tells

    def __init__(self, architecture: Architecture, form: str = "published", shift: float = 1.0, seed: int = 0) -> None:
        super().__init__()
        self.architecture, self.form, self.shift = architecture, form, shift
        rows, width = architecture.rows, architecture.width
        if form == "paper":
            self.G = nn.Parameter(torch.full((rows, width), 0.5))
            self.S = nn.Parameter(torch.ones(rows, width))  # with G at a half, the state starts as E
            self.Bias = nn.Parameter(torch.zeros(rows, width))
        elif form == "published":
            main, control = architecture.blocks + 1, architecture.control_blocks
            falling = torch.cat([torch.linspace(1, 1 / main, count) for count in (main, control)])
            table = torch.zeros(6, rows, width)
            table[0] = falling[:, None] / TABLE_GAIN
            self.scale_shift = nn.Parameter(table)
            self.part_b = nn.Parameter(torch.randn(rows, width, RANK, generator=torch.Generator().manual_seed(seed)))
            self.part_a = nn.Parameter(torch.zeros(rows, RANK, width))
        else:
            raise ValueError(f"DiffSim's form is one of {', '.join(FORMS)}, not {form!r}.")

    def terms(self) -> Terms:
        if self.form == "paper":
            zero = torch.zeros_like(self.G)[:, None]
            a, b = (1 + self.S) * (1 - self.G), (1 + self.S) * (2 * self.G - 1)
            return Terms(a, b, self.Bias, zero.mT, zero, zero.expand(-1, 6, -1))
        g, bias, scale, shift, scale2, shift2 = self.scale_shift * TABLE_GAIN
        zero = torch.zeros_like(g)
        offsets = torch.stack([shift, scale, zero, shift2, scale2, zero], 1)
        return Terms(zero + 1, g - 1, bias, self.part_b, self.part_a * LOW_RANK_GAIN, offsets)
