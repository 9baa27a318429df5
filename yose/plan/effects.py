"""What a model has erased outside the mask, as further spots of a window."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..boxes import Box, whole
from ..masks.embedding import resize_mask
from ..masks.matte import Matte, Spot, find_spots, paint
from ..masks.reading import MaskSettings
from ..reveal.shadows import full_size, widen
from ..reveal.stack import any_within, shrunk
from .windows import Window

JUDGED_AREA = 320 * 180  # pictures are compared at about this size, at which the thresholds were set


def _own(matte: Matte, window: Window) -> dict[int, list[Spot]]:
    own: dict[int, list[Spot]] = {}
    for frame, spot in window.items:
        own.setdefault(frame, []).append(matte.spots[frame][spot])
    return own


def _changed(source: Tensor, estimate: Tensor, holes: Tensor, others: Tensor) -> Iterator[Tensor]:
    """For each frame, where the object's effects are. Pictures are [T, h, w, 3], and masks uint8 [T, h, w]."""
    height, width = holes.shape[1:]
    step = max(round(math.sqrt(height * width / JUDGED_AREA)), 1)
    source, estimate = (
        torch.stack([shrunk(frame[:height, :width].movedim(-1, 0).float(), step) for frame in clip[: len(holes)]])
        for clip in (source.cpu(), estimate.cpu())
    )
    source, hole = source.nan_to_num_(0, 1, 0), any_within(holes, step)
    known = ~any_within(others, step) | hole
    # An early estimate can be tinted all over, which is no effect of the object.
    estimate += (
        (source - estimate).where(~hole[:, None], torch.nan).flatten(2).nanmedian(2)[0].nan_to_num()[..., None, None]
    )
    for added, own in zip(widen(source, estimate, known, hole) & ~hole & known, hole, strict=True):
        yield torch.from_numpy(full_size(added, own, step)[:height, :width])


def find_effects(
    source: Tensor, estimate: Tensor, matte: Matte, window: Window, masking: MaskSettings, protected: Matte | None
) -> dict[int, list[Spot]]:
    """By frame, grown and feathered like the mask. `source` and `estimate` are the window's, as the model saw it."""
    own, region, found = _own(matte, window), window.region, {}

    def mattes(spots: list[list[Spot]]) -> Tensor:
        return torch.stack([resize_mask(paint(frame, region, Spot.painted), window.size) for frame in spots])

    holes = mattes([own.get(frame, []) for frame in window.shown])
    others = mattes([list(matte.spots[frame]) for frame in window.shown])
    # Where the region ends inside the picture, leave room for the feather.
    reach, picture = masking.grow + masking.feather, whole(matte.height, matte.width)
    inner = Box(
        *(
            edge if edge == end else inset
            for edge, end, inset in zip(region, picture, region.grown(-reach), strict=True)
        )
    )
    for frame, added in enumerate(_changed(source, estimate, holes, others), window.start):
        if frame in own and added.any():
            mask = torch.zeros(region.size, dtype=torch.bool)
            mask[inner.inside(region).slices] = resize_mask(added, region.size)[inner.inside(region).slices]
            kept = None if protected is None else paint(protected.spots[frame], region).numpy()
            spots = find_spots(mask.numpy(), kept, masking.grow, masking.feather)
            found[frame] = [Spot(spot.box.moved(region.top, region.left), spot.packed) for spot in spots]
    return found
