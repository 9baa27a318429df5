"""UniPC (Zhao et al., 2023) for flow matching: second order, with B(h) = expm1(-h), and first order at both ends."""

import itertools
import math
from collections.abc import Callable, Sequence

from torch import Tensor


def _log_snr(sigma: float) -> float:
    return math.log((1 - sigma) / sigma)


def _corrector_weights(h: float, ratio: float) -> tuple[float, float]:
    """Of the older slope and of the newest one: they make the step exact for an estimate that is quadratic in h."""
    phi = math.expm1(-h)
    first = -phi / h - 1
    second = -first / h - 0.5
    older = (first - 2 * second) / (phi * (1 - ratio))
    return older, first / phi - older


def unipc(velocity: Callable[[int, Tensor], Tensor], x: Tensor, sigmas: Sequence[float]) -> Tensor:
    """Take `x` along `sigmas`, which fall from below 1. `velocity` is given the step's index and the latent.

    Each step predicts the next latent from the last two estimates of the clean one. The model's answer there then
    corrects that latent, at no further call.
    """
    if any(later >= earlier for earlier, later in itertools.pairwise(sigmas)) or sigmas[-1] < 0:
        raise ValueError("`sigmas` must fall from at most 1 to no less than 0.")
    steps, estimate, previous = len(sigmas) - 1, x - sigmas[0] * velocity(0, x), None
    for index, (now, then) in enumerate(itertools.pairwise(sigmas)):
        if then == 0:
            return estimate
        h = _log_snr(then) - _log_snr(now)
        pull = -(1 - then) * math.expm1(-h)
        x = then / now * x + pull * estimate  # the first-order step
        if index == steps - 1:
            break
        if previous is None:
            predicted, newest = x, 0.5
        else:
            ratio = (_log_snr(sigmas[index - 1]) - _log_snr(now)) / h
            slope, (older, newest) = (previous - estimate) / ratio, _corrector_weights(h, ratio)
            predicted, x = x + pull * 0.5 * slope, x + pull * older * slope
        previous, estimate = estimate, predicted - then * velocity(index + 1, predicted)
        x = x + pull * newest * (estimate - previous)
    return x
