"""Find what goes with an object outside its mask: its shadows, its reflections and its light."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ..boxes import Box
from .following import Place, follow, has_donors
from .scene import Scene, Sources
from .stack import blurred, least
from .tracking import moved

REACH = 1.5  # times the object's size: how far from it to look
FAINT, PLAIN = 1.5 / 255, 5 / 255  # a patch is all that differs faintly, if some of it differs plainly
SLACK = 0.3  # of the estimate's own contrast nearby, which an error in tracking would turn into a difference
NOISE, CAUTION = 5 / 255, 1.5  # the usual difference nearby, up to this, is discounted so many times
ALIKE = 5 / 255  # two views that differ by less show the same
AGREEING, AROUND = 0.6, 25  # of the views, in a square of this side. Water falls short
RANK = 0.85  # of the estimate among the views by brightness, since a long shadow can lie on a place in most
SHADE = 4  # pixels: half the width of a thin shadow
PLAIN_GROUND = 0.2  # with more thin dark shapes than this share, the scene has enough else to track
SPAN, STAYS = 8, 0.55  # over so many frames each way, a patch must be near the same place by the object this often
LONG_SPAN, LASTS = 32, 0.4  # and over so many, joined to it this often. A thing that rolls by is so only briefly
PARKED = 0.25  # an object that is off its usual place in fewer of the frames is judged over them all
WANDER = 5  # pixels: how near
GAP = 2  # pixels across which a patch still joins the object


def _grown(marked: Tensor, reach: int) -> Tensor:
    return least((~marked).float(), reach) < 1


def _mean_around(values: Tensor) -> Tensor:
    return torch.from_numpy(ndimage.uniform_filter(values.float().numpy(), (1, AROUND, AROUND)))


def _stays(patches: Tensor, hole: Tensor, known: Tensor, span: int = SPAN) -> Tensor:
    """How often each place, taken from the object's centre, is in or near a patch in the frames around."""
    centres = [
        np.round(ndimage.center_of_mass(frame)).astype(int) if frame.any() else np.zeros(2, int)
        for frame in hole.numpy()
    ]
    pairs = torch.stack([_grown(patches, WANDER), known | patches], 1).float()
    followed = torch.stack([pair.roll(tuple(-centre), (1, 2)) for pair, centre in zip(pairs, centres, strict=True)])
    followed[:, 0] *= followed[:, 1]
    sums = torch.from_numpy(ndimage.uniform_filter1d(followed.numpy(), 2 * span + 1, 0, mode="constant"))
    shares = sums[:, 0] / sums[:, 1].clamp_min(1e-3)
    return torch.stack([share.roll(tuple(centre), (0, 1)) for share, centre in zip(shares, centres, strict=True)])


def widen(source: Tensor, estimate: Tensor, known: Tensor, hole: Tensor) -> Tensor:
    """The object's `hole` [T, h, w] with the patches that differ from a clean estimate, join it and move with it.

    `source` and `estimate` are [T, 3, h, w], and `known` is where there is an estimate. All are on the CPU.
    """
    judged, luma = known & ~hole, estimate.mean(1).where(known, torch.nan)
    contrast = -least(-luma.nan_to_num(0), 2) - least(luma.nan_to_num(16), 2)
    # Blurred with its sign, so that ripples and shifted edges cancel out.
    difference = blurred((source - estimate).where(judged[:, None], 0)).abs().mean(1)
    noise = _mean_around(difference.clamp(max=NOISE) * judged) / _mean_around(judged).clamp_min(1e-3)
    difference = (difference - SLACK * contrast - CAUTION * noise).where(judged, 0)
    patches = (difference > FAINT) & (_stays(difference > FAINT, hole, judged) > STAYS)
    in_a_frame = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
    labels, _ = ndimage.label(_grown(patches, GAP).numpy(), in_a_frame)
    # A patch that joins the object in a nearby frame counts too, as when a runner's feet leave the ground.
    touching = np.isin(labels, np.setdiff1d(labels[_grown(hole, 1).numpy()], 0))
    nearby = ndimage.maximum_filter1d(touching, SPAN + 1, 0) & patches.numpy()
    joined = np.intersect1d(labels[nearby], labels[(patches & (difference > PLAIN)).numpy()])
    found = torch.from_numpy(np.isin(labels, joined)) & _grown(patches, 1)
    steady = torch.from_numpy(ndimage.minimum_filter1d(ndimage.maximum_filter1d(found.numpy(), 3, 0), 3, 0))
    return hole | steady


def full_size(added: Tensor, hole: Tensor, step: int) -> np.ndarray:
    """One frame's patches, carried up to the object's mask across the strip that its feather kept out of sight."""
    joined = added | (_grown(added, 2) & hole)
    return (F.interpolate(joined[None, None].float(), scale_factor=step, mode="bilinear")[0, 0] > 0.5).numpy()


def _thin_and_dark(source: Tensor, visible: Tensor, hole: Tensor) -> Tensor:
    """The patches that `widen` finds when the estimate is each frame itself with its narrow dark shapes closed."""
    return widen(source, least(-least(-source * visible[:, None], SHADE), SHADE), visible, hole) & visible


def _estimate(scene: Scene) -> tuple[Tensor, Tensor]:
    """What the other frames show in each target's box, and where they agree on it."""
    seen = [torch.full_like(scene.rgb, torch.nan, device="cpu", dtype=torch.float16)]
    for view in scene.views(lambda: range(len(scene.targets))):
        rgb = view.rgb.where(view.visible[:, None], torch.nan).half().cpu()
        seen.append(seen[0].index_copy(0, view.targets.cpu(), rgb))
    estimates, known = [], []
    for target in range(len(scene.targets)):
        scene.sources.check()
        rgb = torch.stack([view[target] for view in seen]).float()
        luma, order = rgb.mean(1).sort(0)  # NaN goes last
        count = (~luma.isnan()).sum(0)
        place = order.gather(0, (RANK * count).long()[None])
        estimates.append(rgb.gather(0, place[:, None].expand(-1, 3, -1, -1))[0].nan_to_num())
        alike = ((rgb - estimates[-1]).abs().mean(1) < ALIKE).sum(0)
        agreeing, views = _mean_around(torch.stack([alike, count]))
        known.append((alike >= 2) & (agreeing > AGREEING * views))
    return torch.stack(estimates), torch.stack(known)


def _parked(scene: Scene, hole: Tensor) -> bool:
    """Whether the object keeps near one place on the background for most of the time."""
    frames, rows, columns = hole.nonzero().T.float()
    middles = torch.zeros(len(hole), 3).index_add_(
        0, frames.long(), torch.stack([columns, rows, torch.ones_like(rows)], 1)
    )
    places = middles[:, :2] / middles[:, 2:].clamp_min(1) + torch.tensor([[box.left, box.top] for box in scene.boxes])
    motions = scene.motions(range(len(hole)), [scene.own[len(hole) // 2]] * len(hole)).cpu()
    ground = moved(places[..., None, None], motions).flatten(1)
    away = (ground - ground.median(0).values).norm(dim=1) > middles[:, 2].median().sqrt() / 10
    return bool(away.float().mean() < PARKED)


def find_shadows(sources: Sources, places: Sequence[Place]) -> Iterator[tuple[int, Box, np.ndarray]]:
    """A frame, a box of it, and which of its pixels go with the objects at `places`."""
    for _, holes in follow(sources.matte, sources.shot, places):
        if not has_donors(holes):
            continue
        scene = Scene(sources, holes, REACH)
        source, inside, visible = (x.cpu() for x in (scene.rgb, scene.inside, scene.visible))
        hole = inside & ~visible
        # On plain ground a shadow is all that there is to track, so first hide whatever might be one.
        if (doubtful := _grown(_thin_and_dark(source, visible, hole), 1)).sum() < PLAIN_GROUND * visible.sum():
            scene.hide(doubtful)
        estimate, known = _estimate(scene)
        added = widen(source, estimate, known & inside, hole) & visible
        added &= _stays(added, hole, visible, len(hole) if _parked(scene, hole) else LONG_SPAN) > LASTS
        for target, frame in enumerate(scene.targets):
            if added[target].any():
                box = scene.in_picture(target) & scene.stack.area
                yield frame, box, full_size(added[target], ~visible[target], scene.step)[: box.height, : box.width]
