"""Fetch the chosen donors' pixels at the source's own resolution and depth.

The work is done tile by tile, a tile being the picture's pixels under one pixel of the stack. Only the tiles in which a
donor has weight are fetched from it, so the cost follows the hole's area.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..boxes import Box, around, extent
from ..fill.prefill import push_pull
from ..masks.embedding import OPAQUE
from ..masks.matte import Spot, paint
from .scene import Scene, View
from .stack import least
from .trust import inward

STILL = 0.12  # pixels: a donor that is this close to a whole-pixel shift is copied, which blurs nothing
PATCH = 8  # pixels over which the result is compared with the source, at the least
MISMATCH = 10 / 255  # at full size, where grain counts too
GREY = 0.5


@dataclass(frozen=True)
class _Fetch:
    """What one target takes from one donor."""

    target: int
    tiles: Tensor  # [n, 2] their rows and columns in the target's box
    maps: Tensor  # [n, 3, 9] how far the donor is, in x and y, and its weight, at each tile and its neighbours
    gain: Tensor
    offset: Tensor


@dataclass(frozen=True)
class Gathered:
    box: Box
    rgb: Tensor  # [h, w, 3]
    revealed: Tensor  # [h, w] boolean


def _neighbourhoods(maps: Tensor, places: Tensor) -> Tensor:
    """[n, C, 9] of maps [B, C, h, w], around places [n, 3]."""
    windows = F.pad(maps, (1, 1, 1, 1), "replicate").unfold(2, 3, 1).unfold(3, 3, 1)
    return windows[places[:, 0], :, places[:, 1], places[:, 2]].flatten(2)


class Gathering:
    """`wanted` [B, h, w] is the tiles of each target's hole, and of a rim around it."""

    def __init__(self, scene: Scene, wanted: Tensor) -> None:
        self.scene, self.wanted, step, device = scene, wanted, scene.step, wanted.device
        self.slots = wanted.flatten(1).cumsum(1).view(wanted.shape) - 1  # each wanted tile's row in its target's sums
        self.counts = wanted.sum((1, 2)).tolist()
        self.sums: dict[int, Tensor] = {}  # [tiles, 4, pixels] weighted RGB, and the weight
        along = (torch.arange(step, device=device) + 0.5) / step - 0.5
        taps = (1 - (along - torch.arange(-1, 2, device=device)[:, None]).abs()).clamp_min(0)
        self.bilinear = torch.kron(taps, taps)  # [9, pixels]
        self.centres = (torch.cartesian_prod(along, along).view(-1, 2).flip(1).T + 0.5) * step  # [2, pixels] x and y

    def _fetches(self, views: Sequence[View], weights: Sequence[Tensor]) -> dict[tuple[int, bool], list[_Fetch]]:
        """By donor, so that the frames can be read once, in order."""
        scene, fetches = self.scene, defaultdict(list)
        for view, weight in zip(views, weights, strict=True):
            used = (least(-weight) < 0) & self.wanted[view.targets]  # a weight is spread over its neighbours
            places, counts = used.nonzero(), used.sum((1, 2)).tolist()
            moves = (view.places - scene.tracker.places[0][view.targets]) * scene.step
            maps = _neighbourhoods(torch.cat([moves, weight[:, None]], 1), places).split(counts)
            for row, (target, tiles) in enumerate(zip(view.targets.tolist(), places[:, 1:].split(counts), strict=True)):
                if len(tiles):
                    fetches[view.donors[row], view.filled].append(
                        _Fetch(target, tiles, maps[row], view.gain[row], view.offset[row])
                    )
        return fetches

    def _corners(self, fetch: _Fetch) -> Tensor:
        """Of its tiles in the target's picture, as x and y [n, 2]."""
        return (fetch.tiles * self.scene.step + fetch.tiles.new_tensor(self.scene.in_picture(fetch.target)[:2])).flip(1)

    def _source_box(self, fetch: _Fetch) -> Box:
        places, area = self._corners(fetch) + fetch.maps[:, :2, 4], self.scene.stack.area
        (left, top), (right, bottom) = torch.stack(places.aminmax(dim=0)).long().tolist()
        box = Box(top, left, bottom, right).grown(2 * self.scene.step + 3) & area
        return box if box.area else area

    def _add(self, fetch: _Fetch, pixels: Tensor, held: Box) -> None:
        """`pixels` [1, 3, H, W] are the donor's, in `held`."""
        maps, moves = fetch.maps @ self.bilinear, fetch.maps[:, :2, 4]
        shift = moves.mean(0).round()
        still = bool((moves - shift).square().mean() < STILL**2)
        places = (self._corners(fetch) - moves.new_tensor([held.left, held.top]))[..., None] + self.centres
        places += shift[:, None] if still else maps[:, :2]
        grid = places.mT.mul(moves.new_tensor([2 / held.width, 2 / held.height])).sub_(1)
        rgb = F.grid_sample(pixels, grid[None], "nearest" if still else "bicubic", "border", align_corners=False)[0]
        rgb, weight = torch.addcmul(fetch.offset, rgb, fetch.gain).movedim(0, 1), maps[:, 2:]
        if fetch.target not in self.sums:
            self.sums[fetch.target] = pixels.new_zeros(self.counts[fetch.target], 4, self.scene.step**2)
        slots = self.slots[fetch.target, fetch.tiles[:, 0], fetch.tiles[:, 1]]
        self.sums[fetch.target].index_add_(0, slots, torch.cat([rgb * weight, weight], 1))

    def _finished(self, target: int, covered: Tensor) -> Gathered:
        """Compare with the source on the hole's rim: refuse what differs in its detail, and take out a mere tint."""
        scene, step, sums, wanted = self.scene, self.scene.step, self.sums.pop(target), self.wanted[target]
        grid = extent(wanted.cpu().numpy())
        full = grid.finer(step).moved(*scene.in_picture(target)[:2])
        box, wanted = full & scene.stack.area, wanted[grid.slices]
        places = F.pad(wanted.nonzero(), (1, 0))

        def tiled(planes: Tensor) -> Tensor:
            planes = F.pad(planes, (0, full.width - box.width, 0, full.height - box.height))
            tiles = planes.unflatten(1, (-1, step)).unflatten(3, (-1, step)).permute(1, 3, 0, 2, 4)
            return tiles[places[:, 1], places[:, 2]].flatten(2).to(sums)

        def spread(maps: Tensor) -> Tensor:
            return _neighbourhoods(maps[..., : grid.height, : grid.width], places) @ self.bilinear

        frame = scene.targets[target]
        source, matte = scene.sources.read(frame, box), paint(scene.sources.matte.spots[frame], box, Spot.painted)
        rgb = sums[:, :3] / sums[:, 3:].clamp_min(1e-6)
        found = (spread(covered[(None, None, *grid.slices)]) > 0.5) & (sums[:, 3:] > 0.1)
        rim = found & (tiled((matte[None] == 0).to(sums.device)) > 0)
        difference = (tiled(source.to(sums.device).movedim(-1, 0)) - rgb).where(rim, 0).nan_to_num_(0, 0, 0)
        means = sums.new_zeros(5, *grid.size)  # of the difference, its square, and the rim
        means[:, places[:, 1], places[:, 2]] = (
            torch.cat([difference, difference.square().mean(1, True), rim], 1).mean(2).T
        )
        patch = max(2, round(PATCH / step))
        error = inward(means[3:4] / means[4:].clamp_min(1e-6), means[4:], patch, 0.0, 2 * MISMATCH)
        means = F.avg_pool2d(means, patch, ceil_mode=True)[None]
        weight = (2 * means[:, 4:]).clamp_(max=1)
        tint = push_pull(
            (means[:, :3] / means[:, 4:].clamp_min(1e-6)).clamp_(-MISMATCH, MISMATCH) * weight, weight, 0.0
        )
        fine = spread(F.interpolate(torch.cat([tint, error], 1), scale_factor=patch, mode="bilinear"))
        result = sums.new_zeros(grid.height, step, grid.width, step, 4)
        values = torch.cat([rgb + fine[:, :3], found & (fine[:, 3:] < MISMATCH)], 1)
        result[places[:, 1], :, places[:, 2]] = values.mT.unflatten(1, (step, step))
        result = result.view(*full.size, 4)[: box.height, : box.width].cpu()
        return Gathered(box, result[..., :3], result[..., 3] > 0)

    def run(self, views: Sequence[View], weights: Sequence[Tensor], covered: Tensor) -> Iterator[Gathered | None]:
        """For each target, the views blended by their `weights`, where they have `covered` it."""
        for (donor, filled), fetches in sorted(self._fetches(views, weights).items()):
            held = around(map(self._source_box, fetches))
            pixels, hidden = self.scene.picture(donor, held)
            # No weight falls on what is hidden, but the filter's outer taps might.
            pixels = torch.where(hidden[1, ..., None] > 0, GREY, pixels.float().cpu()).nan_to_num_(0, 1, 0)
            if filled and (layer := self.scene.sources.layer(self.scene.frames[donor])):
                # Without its feather, which would otherwise be applied once more in every window.
                layer._replace(matte=layer.matte.sign() * OPAQUE).over(pixels, held)
            pixels = pixels.to(self.wanted.device).movedim(-1, 0)[None]
            for fetch in fetches:
                self._add(fetch, pixels, held)
        for target in range(len(self.wanted)):
            self.scene.sources.check()
            yield self._finished(target, covered[target]) if target in self.sums else None
