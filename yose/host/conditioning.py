"""What YOSE Encode hands on, and finding the core in any graph's conditioning."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..holes import Hole
from ..masks import pool_tokens

Conditioning = list[list[Any]]
Latent = dict[str, Any]
KEY = "yose"
SEED_KEY = "yose_seed"  # in a sampled LATENT, for the grain
VACE_BLACK = 0.05  # VACE's mask is not binarised, so compression noise reaches it


@dataclass(frozen=True)
class Encoded:
    """Travels under `KEY` in the conditioning and in the LATENT. Its tensors include any reference frame."""

    core: Tensor  # [1, t, h, w] boolean, on the CPU
    hole: Hole
    background: Tensor  # [1, 16, t, 2h, 2w] as the VAE gave it


def check_conditions(family: str, hole: Hole, conditions: list[dict[str, Any]]) -> None:
    """Refuse conditioning that the host would accept and turn into a wrong picture."""
    for condition in conditions:
        if family == "minimax" and "concat_latent_image" not in condition:
            raise ValueError("MiniMax-Remover needs the positive and negative outputs of YOSE Encode.")
        if KEY in condition and (condition[KEY].hole != hole or (family == "vace") != ("vace_frames" in condition)):
            raise ValueError("YOSE Encode prepared this clip for another model. Give it the one the sampler has.")


def find_core(conditions: list[dict[str, Any]], noise_mask: Tensor | None) -> Tensor | None:
    """The core [B, t, h, w] from our conditioning, else the noise mask, else VACE's masks; None if there is none."""
    if cores := [condition[KEY].core for condition in conditions if KEY in condition]:
        return torch.stack(cores).any(0)
    if noise_mask is not None:
        return pool_tokens(noise_mask.amax(1).cpu() > 0)
    if not all("vace_mask" in condition for condition in conditions):
        return None
    masks = [mask.amax(1).cpu() for condition in conditions for mask in condition["vace_mask"]]
    sampled = pool_tokens(torch.cat(masks).amax(0, keepdim=True) > VACE_BLACK)
    return F.max_pool3d(sampled.float(), (3, 1, 1), 1, (1, 0, 0)) > 0  # the host kept only one frame in four
