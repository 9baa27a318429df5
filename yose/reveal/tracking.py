"""Where the background around a hole is in other frames.

The camera's motion from frame to frame gives a first guess. Each donor is then aligned on what both frames show
around the hole, by Gauss-Newton steps: an affine one for the whole surround, and a local one for parallax.
"""

import copy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .stack import NODE, WHOLE, Stack, blurred, least

OUTLIER = 0.025  # a difference beyond this, and beyond what a pixel's misalignment explains, is something that moves
EDGE = 0.012  # a steeper gradient has no more say, so that one contrasty passer-by cannot outweigh a plain wall
STIFFNESS = 3e-6  # a mean squared gradient below this cannot move a point
CAMERA_STEPS = ((2, 2), (1, 3))  # a level, and how many steps are taken on it
DONOR_STEPS = ((1, (False, False, True)), (0, (False, True, True)))  # a level, and which of its steps are local


def grid_places(height: int, width: int, level: int, device: torch.device) -> Tensor:
    """The centres of a level's pixels in a box of this size, [2, h, w]."""
    rows, columns = ((torch.arange(side >> level, device=device) + 0.5) * 2**level for side in (height, width))
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def moved(places: Tensor, motions: Tensor) -> Tensor:
    """Places [B, 2, H, W] under affine motions [B, 3, 3]."""
    return torch.baddbmm(motions[:, :2, 2:], motions[:, :2, :2], places.flatten(2)).view(places.shape)


@dataclass(frozen=True)
class _Target:
    """Some frames at one level, ready to have others aligned to them."""

    level: int
    luma: Tensor  # [B, h, w]
    gradient: Tensor  # [B, 2, h, w] per pixel of the level
    usable: Tensor  # each pixel's weight
    steepness: Tensor  # the squared gradient
    basis: Tensor  # [3, h*w] x and y from -1 to 1, and 1

    @classmethod
    def of(cls, stack: Stack, level: int, frames: Tensor, places: Tensor) -> "_Target":
        luma, visible = stack.sample(stack.levels[level], frames, places).unbind(1)
        padded = F.pad(luma, (1, 1, 1, 1), "replicate")
        gradient = (
            torch.stack([padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2], padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]], 1) / 2
        )
        height, width = luma.shape[1:]
        unit = 2 * grid_places(height, width, 0, luma.device) / luma.new_tensor([width, height]).view(2, 1, 1) - 1
        usable = least(((visible > WHOLE) & stack.inside(places)).float())
        steepness = gradient.square().sum(1)
        return cls(
            level,
            luma,
            gradient,
            usable / (1 + steepness / EDGE**2),
            steepness,
            F.pad(unit.flatten(1), (0, 0, 0, 1), value=1.0),
        )

    def part(self, chosen: Tensor) -> "_Target":
        luma, gradient, usable, steepness = (x[chosen] for x in (self.luma, self.gradient, self.usable, self.steepness))
        return _Target(self.level, luma, gradient, usable, steepness, self.basis)

    def terms(self, stack: Stack, donors: Tensor, places: Tensor) -> Tensor:
        """Per pixel [B, 6, h, w]: the weighted products gx gx, gx gy, gy gy, gx r and gy r, and the weight."""
        luma, visible = stack.sample(stack.levels[self.level], donors, places).unbind(1)
        weight = self.usable * ((visible > WHOLE) & stack.inside(places))
        residual = self.luma - luma
        fair = weight / residual.abs().add_(OUTLIER)
        residual -= (residual * fair).sum((1, 2), True) / fair.sum((1, 2), True).clamp_min(1e-3)  # exposure
        weight /= residual.square().div_(self.steepness + OUTLIER**2).add_(1).square_()
        (gx, gy), (wx, wy) = self.gradient.unbind(1), (self.gradient * weight[:, None]).unbind(1)
        return torch.stack([wx * gx, wx * gy, wy * gy, wx * residual, wy * residual, weight], 1)

    def affine_step(self, terms: Tensor) -> Tensor:
        """The move [B, 2, 3], over `basis` and in the level's pixels, that best explains the residuals."""
        pairs = (self.basis[:, None] * self.basis).flatten(0, 1)
        sums = (terms.flatten(2) @ pairs.T).unflatten(2, (3, 3))
        xx, xy, yy, xr, yr, weight = sums.unbind(1)
        stiff = (STIFFNESS * 0.1 * weight + 0.02 * (xx + yy)) + 1e-6 * torch.eye(3, device=terms.device)
        system = torch.cat([torch.cat([xx + stiff, xy], 2), torch.cat([xy, yy + stiff], 2)], 1)
        move = torch.linalg.solve_ex(system, torch.cat([xr[:, 2], yr[:, 2]], 1)).result
        return move.nan_to_num(0, 0, 0).clamp(-2, 2).view(-1, 2, 3)


def _shifts(stack: Stack, first: Tensor, second: Tensor) -> Tensor:
    """By phase correlation, [B, 2]. It finds a fast pan, where stepping from zero would stop at the next stripe."""
    luma, visible = stack.levels[1]
    (height, width), spectra = luma.shape[1:], []
    window = torch.outer(
        *(torch.hann_window(side + 2, False, device=luma.device)[1:-1].sqrt() for side in (height, width))
    )
    for frames in (first, second):
        weight = blurred(least(visible[frames])) * visible[frames] * window
        detail = (
            luma[frames] - blurred(luma[frames] * visible[frames], 2) / blurred(visible[frames], 2).clamp_min(1e-3)
        ) * weight
        spectra.append(torch.fft.rfft2(detail.div(EDGE).tanh_()))
    match = spectra[1] * spectra[0].conj_physical()
    best = torch.fft.irfft2(match / match.abs().sqrt().clamp_min(1e-6), (height, width)).flatten(1).argmax(1)
    return 2.0 * torch.stack(
        [(best + width // 2) % width - width // 2, (best // width + height // 2) % height - height // 2], 1
    )


def camera_motions(stack: Stack, first: Tensor, second: Tensor) -> Tensor:
    """The affine motion [B, 3, 3] of the whole area from each of some frames to another."""
    (height, width), device = stack.colour.shape[2:], stack.colour.device
    motions = torch.eye(3, device=device).repeat(len(first), 1, 1)
    motions[:, :2, 2] = _shifts(stack, first, second)
    to_unit = torch.tensor([[2 / width, 0, -1], [0, 2 / height, -1], [0, 0, 1]], device=device)
    for level, steps in CAMERA_STEPS:
        places = grid_places(height, width, level, device).expand(len(first), -1, -1, -1).contiguous()
        target = _Target.of(stack, level, first, places)
        for _ in range(steps):
            motions[:, :2] += (
                target.affine_step(target.terms(stack, second, moved(places, motions))) @ to_unit * 2**level
            )
    return motions


class Tracker:
    """Aligns donors to a box of one size in each target frame. `corners` [B, 2] are multiples of the coarsest pixel."""

    def __init__(self, stack: Stack, frames: Tensor, corners: Tensor, size: tuple[int, int]) -> None:
        self.stack, self.size, device = stack, size, corners.device
        self.places = [corners[..., None, None] + grid_places(*size, level, device) for level in range(2)]
        self.targets = {level: _Target.of(stack, level, frames, self.places[level]) for level, _ in DONOR_STEPS}
        nodes = grid_places(size[0] // NODE, size[1] // NODE, 0, device).flatten(1)
        # A node hears its own pixels most, and in the hole, where it has none, the nearest that there are.
        self.hearing = (1 + (nodes[:, None] - nodes[..., None]).square().sum(0)) ** -2.0
        self.node_basis = F.pad(
            2 * nodes / nodes.new_tensor([size[1], size[0]])[:, None] * NODE - 1, (0, 0, 0, 1), value=1.0
        )

    def part(self, chosen: Tensor) -> "Tracker":
        """For some of the target frames."""
        part = copy.copy(self)
        part.places = [places[chosen] for places in self.places]
        part.targets = {level: target.part(chosen) for level, target in self.targets.items()}
        return part

    def no_drift(self) -> Tensor:
        return self.places[0].new_zeros(len(self.places[0]), 2, self.size[0] // NODE, self.size[1] // NODE)

    def donor_places(self, motions: Tensor, drift: Tensor, level: int = 0) -> Tensor:
        """`drift` is, at each node, how far the background is from where the camera's motion puts it."""
        padded = F.pad(drift, (1, 1, 1, 1), "replicate") * 2 - F.pad(drift, (1, 1, 1, 1), "reflect")  # straight on
        factor = NODE >> level
        fine = F.interpolate(padded, scale_factor=factor, mode="bilinear")[..., factor:-factor, factor:-factor]
        return moved(self.places[level], motions).add_(fine)

    def _local_step(self, terms: Tensor, level: int) -> Tensor:
        xx, xy, yy, xr, yr, weight = (F.avg_pool2d(terms, NODE >> level).flatten(2) @ self.hearing).unbind(1)
        xx, yy = (diagonal + STIFFNESS * weight + 0.05 * (xx + yy) + 1e-12 for diagonal in (xx, yy))
        return (
            torch.stack([yy * xr - xy * yr, xx * yr - xy * xr], 1) / (xx * yy - xy * xy)[:, None].clamp_min(1e-24)
        ).clamp(-1, 1)

    def _regular(self, drift: Tensor, terms: Tensor, level: int) -> Tensor:
        """Keep the drift where the frames match on detail. Elsewhere it is a plane, bent to meet those nodes."""
        sure = F.avg_pool2d(terms[:, 0] + terms[:, 2], NODE >> level).flatten(1)[:, None] + 1e-12
        sure = sure / (sure + 0.3 * sure.mean(2, True))
        flat, weighted = drift.flatten(2), self.node_basis * sure
        system = weighted @ self.node_basis.T + 0.01 * torch.eye(3, device=drift.device)
        plane = (flat @ weighted.mT) @ torch.linalg.inv_ex(system).inverse @ self.node_basis
        bend = ((flat - plane) * sure) @ self.hearing / (sure @ self.hearing + 1e-3)
        return (plane + bend.lerp(flat - plane, sure)).view(drift.shape)

    def align(self, donors: Tensor, motions: Tensor, drift: Tensor) -> Tensor:
        """A better `drift`."""
        for level, steps in DONOR_STEPS:
            target = self.targets[level]
            for local in steps:
                terms = target.terms(self.stack, donors, self.donor_places(motions, drift, level))
                move = self._local_step(terms, level) if local else target.affine_step(terms) @ self.node_basis
                drift = drift + move.view(drift.shape) * 2**level
            drift = self._regular(drift, terms, level)
        return drift
