"""All that is read before any model runs: the footage from end to end, its masks, its cuts and any plates."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...grid import resize
from ...limits import check_aspect
from ...masks.matte import Matte
from ...masks.ranges import parse_ranges
from ...masks.reading import MaskFrames, MaskSettings, Target, describe, read_mask
from ...pictures.picture import Picture
from ...plan.cuts import find_cuts, sampling_stride, thumbnail
from ...video.footage import Facts, Footage
from ...video.memory import InMemory, clip_shape, unit_floats
from ..progress import Progress

READING_SHARE = 0.01  # of the progress bar, for each reading of the footage or a mask


@dataclass(frozen=True)
class Scope:
    """Where the mask applies, and what may fill it before the model does."""

    frames: str = ""
    find_cuts: bool = True
    reveal: bool = True
    plates: Tensor | None = None
    plate_frames: str = ""


@dataclass(frozen=True)
class Prepared:
    """Where the footage is interlaced, these count fields."""

    matte: Matte
    cuts: Sequence[int]
    ranges: Sequence[range]  # where the mask applies
    plates: Mapping[int, Tensor]

    def shot(self, frame: int) -> range:
        edges = itertools.pairwise([0, *self.cuts, len(self.matte.spots)])
        return next(range(start, stop) for start, stop in edges if frame < stop)


def _plates(scope: Scope, facts: Facts) -> dict[int, Tensor]:
    if scope.plates is None:
        return {}
    if not scope.reveal:
        raise ValueError("`plates` are used by `reveal`. Turn that on, or disconnect them.")
    count, *size = clip_shape(scope.plates)
    check_aspect("plate", (size[0], size[1]), facts.shape[1:])
    numbers = scope.plate_frames.replace(",", " ").split() or ["0"]
    if len(set(numbers)) != count or not all(n.isdecimal() and int(n) < facts.shape[0] for n in numbers):
        raise ValueError(
            f"`plate_frames` needs {count} different frame number{'s' * (count > 1)} from 0 to {facts.shape[0] - 1}, "
            f"one for each of `plates` in their order, not {scope.plate_frames!r}."
        )
    plates = {
        int(n): resize(unit_floats(plate[..., :3]), facts.shape[1:])
        for n, plate in zip(numbers, scope.plates, strict=True)
    }
    return {2 * n + k: plate[row::2] for n, plate in plates.items() for k, row in enumerate(facts.fields)} or plates


def _survey(footage: Footage, wanted: bool, progress: Progress) -> list[np.ndarray]:
    """Read the footage, and give its thumbnails if they are wanted."""
    thumbnails = []

    def look(picture: Picture, done: float) -> None:
        progress.tick(done)
        if wanted:
            thumbnails.append(thumbnail(picture.glimpse(sampling_stride(*picture.box.size))))

    if isinstance(footage, InMemory):
        stride = sampling_stride(*footage.facts.shape[1:])
        return [thumbnail(unit_floats(image[::stride, ::stride, :3])) for image in footage.images if wanted]
    footage.survey(look)
    return thumbnails


def prepare(
    footage: Footage,
    mask: MaskFrames,
    protect: MaskFrames | None,
    masking: MaskSettings,
    scope: Scope,
    progress: Progress,
) -> Prepared:
    with progress.stage("read", READING_SHARE):
        thumbnails, facts = _survey(footage, scope.find_cuts, progress), footage.facts
    with progress.stage("masks", READING_SHARE):
        seconds = (lambda frame: float(facts.timeline.seconds(frame))) if footage.timed else None
        ranges, plates = parse_ranges(scope.frames, facts.shape[0], seconds), _plates(scope, facts)
        if facts.colour_step > 1:  # the object's colour is smeared over the samples around it
            masking = dataclasses.replace(masking, grow=max(masking.grow, 2 * facts.colour_step))
        target = Target(facts.shape, facts.upright_aspect, ranges)
        matte = read_mask(mask, target, masking, protect, progress.tick)
    progress.notice(describe(matte))
    with progress.stage("plan"):
        cuts = [] if matte.empty else find_cuts(thumbnails, matte, lambda: progress.tick(0))
    if not facts.fields:
        return Prepared(matte, cuts, ranges, plates)
    doubled = [range(2 * span.start, 2 * span.stop) for span in ranges]
    return Prepared(matte.fields(facts.fields), [2 * cut for cut in cuts], doubled, plates)
