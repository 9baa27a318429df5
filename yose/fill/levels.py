"""Footage brighter than white: video above legal range, and floating-point plates. The model knows only 0 to 1."""

import torch
from torch import Tensor

from ..grid import CELL
from ..masks.embedding import Masks

SAMPLED = 9  # frames
TYPICAL = 0.9  # the quantile of the surroundings that counts as their white, so that one lamp does not dim the rest
SHOWN_AS = 0.8  # which leaves the model room above it


def white_level(images: Tensor, masks: Masks) -> float:
    """What to divide padded frames [T, H, W, 3] by, so that the model can see what is around the holes."""
    band, levels = masks.band, [torch.ones(1)]
    masked = band.flatten(1).any(1).nonzero()[:, 0].tolist()
    for frame in masked[:: max(len(masked) // SAMPLED, 1)]:
        centres = images[frame, CELL // 2 :: CELL, CELL // 2 :: CELL].cpu()
        levels.append(centres[band[frame]].float().nan_to_num(0, 0, 0).amax(-1))
    white = float(torch.cat(levels).quantile(TYPICAL))
    return white / SHOWN_AS if white > 1 else 1.0
