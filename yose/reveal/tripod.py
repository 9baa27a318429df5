"""Tell a locked-off camera, whose frames need no tracking. Clouds and water would pull a tracker off the rest."""

import torch

from .stack import WHOLE, Stack, least

SAMPLES = 8  # frames that are compared with the middle one
DETAIL = 0.02  # a gradient
NOISE, SHIFT = 0.002, 0.04  # a pixel is unchanged within this level, plus what this much of a pixel's shift explains
UNCHANGED = 0.4  # of the detail, whichever way it runs
LEAST_DETAIL = 20  # pixels


def on_tripod(stack: Stack, count: int) -> bool:
    """Whether much of the detail is the same throughout the stack's first `count` frames."""
    chosen = torch.linspace(0, count - 1, SAMPLES).round().long().to(stack.colour.device)
    (luma, visible), (middle, seen) = stack.levels[0][:, chosen], stack.levels[0][:, count // 2]
    gy, gx = torch.gradient(middle)
    steepness = torch.hypot(gx, gy)
    detail = (steepness > DETAIL) * least(((visible > WHOLE) & (seen > WHOLE)).float())
    unchanged = detail * ((luma - middle).abs() < NOISE + SHIFT * steepness)
    # An edge that runs along a pan does not change either, so count the detail in the direction that has least.
    products = torch.stack([gx * gx, gx * gy, gy * gy]).flatten(1) / steepness.flatten().square().clamp_min(1e-9)
    xx, xy, yy = (torch.stack([unchanged, detail]).flatten(2) @ products.T).unbind(2)
    kept, whole = (xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)
    return bool((kept > (UNCHANGED * whole).clamp_min(LEAST_DETAIL)).all())
