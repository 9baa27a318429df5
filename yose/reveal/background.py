"""Fill some objects from other frames, and say what is left."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..boxes import extent, whole
from ..fill.prefill import push_pull
from ..masks.embedding import OPAQUE
from ..masks.matte import Spot, paint
from ..pictures.patch import Patch
from .following import Place, follow, has_donors
from .gathering import Gathered, Gathering
from .scene import Scene, Sources, View
from .stack import any_within, blurred, least
from .steadiness import steady
from .trust import Ballot, ramp, trust_alone

FAINT = 0.04  # a donor with less weight than this is not fetched
OVERLAP = 4  # pixels under the model's fill. Else colour samples that the two share would keep some of the object
RIM = 6  # pixels around a hole in which the result is compared with the source


class Revealed(NamedTuple):
    place: Place
    patch: Patch | None
    remaining: Spot  # in the same box: what the model must still paint

    def alone(self) -> "Revealed":
        """To lie over the model's fill, and not under it."""
        if self.patch is None:
            return self
        weight = self.patch.matte * (1 - self.remaining.matte() / OPAQUE)
        return self._replace(patch=self.patch._replace(matte=weight.byte()))


def _plates(scene: Scene) -> tuple[list[View], list[Tensor]]:
    """Each frame fades between the plates by how near they are."""
    views = [
        scene.view(dict.fromkeys(range(len(scene.targets)), len(scene.frames) + n)) for n in range(len(scene.plates))
    ]
    if not views:
        return [], []
    trusts = torch.stack([trust_alone(scene, view) for view in views])
    scene.sources.plates_used.update(
        plate for plate, trust in zip(scene.plates, trusts, strict=True) if (trust * ~scene.visible).max() > 0.5
    )
    distances = torch.tensor(scene.plates)[:, None] - torch.tensor(scene.targets)
    weights = trusts * (distances.square() + 0.01).reciprocal().to(trusts)[..., None, None]
    return views, list(weights / weights.sum(0).clamp_min(1e-30) * trusts.amax(0))


def _carried(scene: Scene) -> list[View]:
    """The earlier fill, played backwards from where it ends, so that it joins without a jump and is never frozen."""
    spots, filled = scene.sources.matte.spots, scene.sources.filled
    earlier = range(scene.frames.start, scene.targets[0])
    done = [index for index, frame in enumerate(earlier) if any((frame, n) in filled for n in range(len(spots[frame])))]
    if not done:
        return []
    turn = max(2 * len(done) - 2, 1)  # and forwards again, if it is the shorter
    steps = ((frame - scene.targets[0] + 1) % turn for frame in scene.targets)
    return [scene.view({target: done[-1 - min(step, turn - step)] for target, step in enumerate(steps)}, filled=True)]


def _weights(
    scene: Scene, plates: Sequence[Tensor], views: Sequence[View], trusts: Sequence[Tensor]
) -> tuple[list[Tensor], Tensor]:
    """Each view gives what those before it have not. One donor to a pixel keeps its sharpness and its grain."""
    weights = list(plates)
    taken = sum(weights, torch.zeros_like(scene.rgb[:, 0]))
    for view, trust in zip(views, trusts, strict=True):
        weights.append(ramp(trust, 0.1, 0.8) * (1 - taken[view.targets]))
        taken.index_add_(0, view.targets, weights[-1])
    covered = 1 - least(1 - least(((taken > 0.5) | ~scene.inside).float()))  # less any slivers
    return [weight * (weight > FAINT) for weight in weights], blurred(covered)


def _wanted(scene: Scene, members: Sequence[Place]) -> Tensor:
    """[B, h, w]: the stack's pixels that the members' mattes reach, and a rim around them."""
    wanted, step = torch.zeros(len(scene.targets), *scene.size), scene.step
    for frame, number in members:
        target = scene.targets.index(frame)
        matte = paint([scene.sources.matte.spots[frame][number]], scene.in_picture(target), Spot.painted)
        wanted[target] += any_within(matte[None], step)[0]
    return (least(-wanted.to(scene.inside.device), -(-RIM // step)) < 0) & scene.inside


def _result(place: Place, spot: Spot, found: Gathered | None, feather: int) -> Revealed:
    rgb, revealed = torch.zeros(*spot.box.size, 3, dtype=torch.float16), torch.zeros(spot.box.size, dtype=torch.bool)
    if found and (common := spot.box & found.box).area:
        rgb[common.inside(spot.box).slices] = found.rgb[common.inside(found.box).slices]
        revealed[common.inside(spot.box).slices] = found.revealed[common.inside(found.box).slices]
    if not (weight := spot.matte() * revealed).eq(OPAQUE).any():
        return Revealed(place, None, spot)
    if (edge := (least((~revealed).byte(), OVERLAP) == 0) & ~revealed & spot.matte().eq(OPAQUE)).any():
        near = (extent(edge.numpy()).grown(OVERLAP) & whole(*edge.shape)).slices
        known = revealed[near][None, None].float()
        guess = push_pull(rgb[near].movedim(-1, 0)[None] * known, known, 0.5)[0].movedim(0, -1)
        rgb[near] = torch.where(edge[near][..., None], guess.half(), rgb[near])
        weight.masked_fill_(edge, OPAQUE)
    return Revealed(place, Patch(place[0], spot.box, rgb, weight), spot.without(revealed, feather))


def reveal(sources: Sources, places: Sequence[Place], feather: int) -> Iterator[Revealed]:
    """Plates come first, then the source's other frames, the nearest first, and last an earlier fill."""
    for members, holes in follow(sources.matte, sources.shot, places):
        if not sources.plates and not has_donors(holes):
            yield from (Revealed((frame, n), None, sources.matte.spots[frame][n]) for frame, n in members)
            continue
        scene = Scene(sources, holes)
        wanted = _wanted(scene, members)
        (plates, plate_weights), carried, ballot = _plates(scene), _carried(scene), Ballot(scene, wanted)
        for view in scene.views(ballot.unsettled):
            ballot.add(view)
        views = [voter.view for voter in ballot.voters] + carried
        trusts = ballot.trusts() + [trust_alone(scene, view) for view in carried]
        weights, covered = _weights(scene, plate_weights, views, trusts)
        # Only the source's frames are checked for jumps: a plate has none, and a fill may hold motion.
        own = slice(len(plates), len(weights) - len(carried))
        covered = steady(scene, (plates + views)[own], weights[own], covered)
        results = Gathering(scene, wanted).run(plates + views, weights, covered)
        for frame, found in zip(scene.targets, results, strict=True):
            for place in (place for place in members if place[0] == frame):
                yield _result(place, sources.matte.spots[frame][place[1]], found, feather)
