"""Measure a plate's noise, and add to a fill only what it lacks."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

SIDE = 8  # of a patch
FLATTEST = 0.25  # the share of patches that is measured
OUTLIER = 3  # times the median: such a patch holds something that moves by itself
TEXTURE = 0.3  # if the frame before explains all but this share of a patch, the rest is motion and not noise


def likeliest_shift(earlier: Tensor, later: Tensor, usable: Tensor) -> tuple[int, int]:
    """The likeliest whole-pixel roll from one frame [h, w, 3] to the next, other than none, by phase correlation."""
    before, after = (torch.fft.rfft2((frame - frame[usable].mean()).mean(-1) * usable) for frame in (earlier, later))
    match = torch.fft.irfft2(torch.sgn(after * before.conj()), usable.shape)
    match[0, 0] = -1  # the edges of what is usable always stand still
    return divmod(int(match.argmax()), usable.shape[1])


def _patches(image: Tensor) -> Tensor:
    """[C, h, w] -> [patches, SIDE*SIDE, C], less each patch's mean."""
    patches = F.unfold(image[:, None], SIDE, stride=SIDE).permute(2, 1, 0)
    return patches - patches.mean(1, keepdim=True)


def noise_covariance(pairs: Iterable[tuple[Tensor, Tensor, Tensor]]) -> Tensor:
    """The 3x3 covariance of what changes in the flattest patches, once motion is accounted for.

    Each pair is two successive frames [h, w, 3] and a boolean map of where both may be measured.
    """
    residuals, variances = [torch.zeros(0, SIDE**2, 3)], [torch.zeros(0)]
    for earlier, later, usable in pairs:
        if min(usable.shape) < SIDE + 2 or not usable.any():
            continue
        # Predict each patch from the earlier frame's 3x3 neighbours, in place and moved; keep the better of the two.
        target, fits = _patches(later[1:-1, 1:-1].movedim(-1, 0)), []
        clear = F.max_pool2d((~usable)[None].float(), SIDE + 2, SIDE).flatten() == 0
        for moved in (earlier, earlier.roll(likeliest_shift(earlier, later, usable), (0, 1))):
            taps = F.unfold(moved.movedim(-1, 0)[:, None], 3).view(27, len(later) - 2, -1)
            taps = _patches(taps)[clear].unflatten(2, (3, 9)).transpose(1, 2)  # [patches, 3, 64, 9]
            wanted = target[clear].mT[..., None]
            gram = taps.mT @ taps  # singular on a straight edge, where a fixed ridge would be lost to rounding
            weights = torch.linalg.solve(
                gram + (1e-6 + 1e-5 * gram.amax((2, 3), True)) * torch.eye(9), taps.mT @ wanted
            )
            fits.append((wanted - taps @ weights)[..., 0].mT)
        still_is_better = fits[0].square().sum((1, 2)) <= fits[1].square().sum((1, 2))
        residuals.append(fits[0].where(still_is_better[:, None, None], fits[1]))
        variances.append(_detail(later[1:-1, 1:-1], clear))
    residual, variance = torch.cat(residuals), torch.cat(variances)
    if not len(variance):
        return torch.zeros(3, 3)
    flattest = variance.argsort()[: max(round(FLATTEST * len(variance)), 1)]
    energy = residual[flattest].square().sum((1, 2))
    residual = residual[flattest[energy <= OUTLIER * energy.median()]]
    covariance = residual.flatten(0, 1).T @ residual.flatten(0, 1) / (len(residual) * (SIDE**2 - 10))
    return covariance * (covariance.trace() / 3 > TEXTURE * variance[flattest].mean())


def _detail(frame: Tensor, keep: Tensor) -> Tensor:
    """Each kept patch's variance about its best plane, so that a gradient counts as flat."""
    patches = _patches(frame.movedim(-1, 0))[keep]
    ramp = F.normalize(torch.arange(SIDE) - (SIDE - 1) / 2, dim=0) / SIDE**0.5
    planes = torch.stack([ramp.repeat(SIDE), ramp.repeat_interleave(SIDE)], 1)
    return (patches - planes @ (planes.T @ patches)).square().mean((1, 2))


def missing_grain(plate: Tensor, fill: Tensor) -> Tensor:
    """A 3x3 matrix that turns unit noise into what a fill lacks, given the two covariances."""
    values, vectors = torch.linalg.eigh(plate - fill)
    return (vectors * values.clamp_min(0).sqrt()) @ vectors.T
