"""How much noise `grain` adds to a perfectly smooth fill, which is the most that it can add. No model runs."""

import argparse
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from yose.fill.grain import missing_grain, noise_covariance

from ..support.footage import REAL, clip_and_mask, folder, frames_of
from ..support.tables import header, row

FRAMES, SIDE = 7, 192  # about what one window measures around one object
NOISE = (1, 3, 8)  # in 1/255


def _added(clip: Tensor) -> list[float]:
    """The standard deviation in 1/255, for each of a grid of places."""
    amounts, usable = [], torch.ones(SIDE, SIDE, dtype=torch.bool)
    for top in range(0, clip.shape[1] - SIDE + 1, SIDE):
        for left in range(0, clip.shape[2] - SIDE + 1, SIDE):
            crop = clip[:FRAMES, top : top + SIDE, left : left + SIDE]
            plate = noise_covariance((crop[n], crop[n + 1], usable) for n in range(FRAMES - 1))
            amounts.append(255 * float(missing_grain(plate, torch.zeros(3, 3)).square().sum().div(3).sqrt()))
    return amounts


def _filmed(photo: Tensor, pan: float, zoom: float) -> Tensor:
    """A camera move on a photograph, as a renderer makes it: with no noise but that of rounding to 8 bits."""
    moves = [[[0.8 - zoom * t, 0, 2 * pan * t / photo.shape[1]], [0, 0.8 - zoom * t, 0]] for t in range(FRAMES)]
    planes = photo.movedim(-1, 0).expand(FRAMES, -1, -1, -1)
    places = F.affine_grid(torch.tensor(moves), list(planes.shape), align_corners=False)
    return F.grid_sample(planes, places, "bicubic", align_corners=False).movedim(1, -1).mul(255).round() / 255


def _clips() -> Iterator[tuple[str, list[Tensor]]]:
    real = [frames_of(path / "video.mp4")[:FRAMES].clone() for path in sorted(folder("davis").iterdir())]
    for name, pan, zoom in (("still", 0, 0), ("slow pan", 0.4, 0), ("fast pan", 7.3, 0), ("zoom", 0, 0.006)):
        yield f"No noise, {name}", [_filmed(clip[0], pan, zoom) for clip in real]
    for noise in NOISE:
        stills = (_filmed(clip[0], 0, 0) for clip in real)
        yield f"Noise of {noise}, still", [clip + noise / 255 * torch.randn(clip.shape) for clip in stills]
    yield "DAVIS, as it is", real
    yield "void-model's samples", [clip_and_mask(name)[0][:FRAMES].clone() for name in REAL if "void" in name]


def main(args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    header("Added, in 1/255", "Places", "Median", "Nine in ten are under", "Most")
    for name, clips in _clips():
        amounts = torch.tensor([amount for clip in clips for amount in _added(clip)])
        row(name, len(amounts), *(f"{amounts.quantile(rank):.2f}" for rank in (0.5, 0.9, 1.0)))
    print("\nTarget: under 0.5 where there is no noise, which is less than 8 bits can show.")
