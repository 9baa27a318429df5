"""Match a decoded fill's colour to the source, with an offset that is smooth across the hole."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..boxes import disjoint, extent, find_boxes, whole
from ..grid import CELL
from ..masks.embedding import Masks
from .prefill import FRAMES_AT_ONCE, push_pull

PLAIN = 1 / 255  # surroundings that stay this close to one gradient are plain
BIAS = 0.06  # a fill that strays further than this from plain surroundings is content, and is left alone


def cell_colours(frames: Tensor) -> Tensor:
    """[T, H, W, 3] -> the mean of each cell, [T, 3, H/8, W/8]."""
    return frames.movedim(-1, 1).unflatten(2, (-1, CELL)).sum(3).unflatten(3, (-1, CELL)).sum(4) / CELL**2


def _smooth(values: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean over each 3x3 cells, and 0 where they have no weight."""
    return F.avg_pool2d(values * weight, 3, 1, 1) / F.avg_pool2d(weight, 3, 1, 1).clamp_min(1e-6)


def _gradient(colours: Tensor, weight: Tensor) -> Tensor:
    """Each frame's best linear gradient through the weighted cells of [T, 3, h, w]."""
    rows, cols = (torch.linspace(-1, 1, size, device=colours.device) for size in colours.shape[2:])
    basis = F.pad(torch.cartesian_prod(rows, cols), (0, 1), value=1.0)
    weighted = basis.T * weight.flatten(2)
    inverse = torch.linalg.inv_ex(weighted @ basis + 1e-4 * torch.eye(3, device=colours.device)).inverse
    return (basis @ inverse @ (weighted @ colours.flatten(2).mT)).mT.reshape(colours.shape)


def _offset(decoded: Tensor, source: Tensor, band: Tensor, hole: Tensor, original: Tensor) -> Tensor:
    """Per cell, source minus decode: measured on the band, and carried smoothly inward.

    On a plain wall the source also says what the inside should be. Matching there too keeps a model's bias from
    adding up over windows that each continue the last one's fill.
    """
    wall = _gradient(source, original)
    plain = _smooth(source - wall, original).abs().max() < PLAIN
    stray = _smooth(decoded - wall, hole).sum(0) / F.max_pool2d(hole, 3, 1, 1).sum(0).clamp_min(1)
    from_band = push_pull(_smooth(source - decoded, band), F.max_pool2d(band, 3, 1, 1), 0.0)
    return from_band.lerp(wall - decoded, hole * (plain & (stray.abs().max() < BIAS)))


def match_colour(decoded: Tensor, source: Tensor, masks: Masks) -> None:
    """Correct `decoded` [T, H, W, 3] in place, given the `cell_colours` of the source."""
    band = masks.band
    grid = whole(*band.shape[1:])
    for place in disjoint(box.grown(1) & grid for box in find_boxes((band | masks.changed).any(0).numpy())):
        (rows, cols), (top_down, across) = place.finer(CELL).slices, place.slices
        crop = decoded[:, rows, cols]
        weights = (cells[:, None, top_down, across].to(decoded) for cells in (band, masks.cells, masks.original))
        offset = _offset(cell_colours(crop), source[..., top_down, across], *weights)
        nearby = source[..., top_down, across].movedim(1, -1)[band[:, top_down, across]].flatten()
        low, high = torch.cat([nearby, nearby.new_tensor([0, 1])]).aminmax()  # past 0..1 only as far as the source goes
        changed = masks.changed[:, top_down, across].split(FRAMES_AT_ONCE)
        for frames, offsets, cells in zip(
            crop.split(FRAMES_AT_ONCE), offset.split(FRAMES_AT_ONCE), changed, strict=True
        ):
            if cells.any():
                box = extent(cells.any(0).numpy()).grown(1) & whole(*place.size)
                fine = F.interpolate(offsets[(..., *box.slices)].contiguous(), scale_factor=CELL, mode="bilinear")
                frames[(slice(None), *box.finer(CELL).slices)].add_(fine.movedim(1, -1)).clamp_(low, high)
