"""All that is read before any model runs: the footage from end to end, its masks, its cuts and any shadows."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ...boxes import Box
from ...grid import resize
from ...limits import check_aspect
from ...masks.matte import Matte, Spot
from ...masks.ranges import describe_frames, parse_ranges, runs
from ...masks.reading import MaskFrames, MaskSettings, Target, read_mask, read_protected
from ...motion.camera import Camera, estimate_camera, glimpse_stride, thumbnail
from ...pictures.picture import Picture
from ...plan.grouping import LONGEST
from ...plan.shapes import find_glitches
from ...reveal.presence import frames_without
from ...reveal.shadows import find_shadows
from ...reveal.sources import Place, Sources
from ...video.fill import Fill
from ...video.footage import Facts, Footage, Read
from ...video.memory import InMemory, clip_shape, unit_floats
from ..progress import Progress

READING_SHARE = 0.01  # of the progress bar, for each reading of the footage or a mask
SHADOWS_SHARE = 0.1


@dataclass(frozen=True)
class Scope:
    """What is removed besides the mask, where, and what may fill it before the model does."""

    frames: str = ""
    find_cuts: bool = True
    reveal: bool = True
    shadows: bool = False
    plates: Tensor | None = None
    plate_frames: str = ""


@dataclass(frozen=True)
class Prepared:
    """Where the footage is interlaced, these count fields."""

    matte: Matte
    grow: int
    camera: Camera
    ranges: Sequence[range]  # where the mask applies
    plates: Mapping[int, Tensor]
    glitches: Sequence[int]
    protected: Matte | None  # only where the model is to find the shadows

    def shot(self, frame: int) -> range:
        edges = itertools.pairwise([0, *self.camera.cuts, len(self.matte.spots)])
        return next(range(start, stop) for start, stop in edges if frame < stop)

    def sources(
        self, fill: Fill, read: Read, frame: int, check: Callable[[], None], filled: Collection[Place] = ()
    ) -> Sources:
        """For revealing in this frame's shot."""
        footage = fill.footage
        clip = self.matte, self.shot(frame), self.camera.homographies, footage.held, footage.facts.fields_a_frame
        return Sources(read, *clip, self.grow, filled, self.plates, fill.layer, check)

    def stretches(self) -> Iterator[tuple[range, list[Place]]]:
        """Each shot, with its objects in pieces of about one length and no longer than a window."""
        for shot in map(self.shot, [0, *self.camera.cuts]):
            for frames in np.array_split(np.array(shot), -(-len(shot) // LONGEST)):
                every = [(frame, n) for frame in frames.tolist() for n in range(len(self.matte.spots[frame]))]
                for glitched in (False, True):
                    if places := [place for place in every if (place[0] in self.glitches) == glitched]:
                        yield shot, places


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


def _survey(footage: Footage, progress: Progress) -> list[np.ndarray]:
    """Read the footage, and give its thumbnails."""
    thumbnails = []

    def look(picture: Picture, done: float) -> None:
        progress.tick(done)
        thumbnails.append(thumbnail(picture.glimpse(glimpse_stride(*picture.box.size))))

    if isinstance(footage, InMemory):
        stride = glimpse_stride(*footage.facts.shape[1:])
        return [thumbnail(unit_floats(image[::stride, ::stride, :3])) for image in footage.images]
    footage.survey(look)
    return thumbnails


def _shadows(fill: Fill, prepared: Prepared, progress: Progress) -> dict[int, list[Spot]]:
    """By frame, not by field."""
    found, left, rows = defaultdict(list), [], fill.footage.facts.fields_a_frame
    with fill.reading() as read:
        for _, places in prepared.stretches():
            check = functools.partial(progress.tick, places[0][0] / len(prepared.matte.spots))
            for index, box, mask, unsure in find_shadows(prepared.sources(fill, read, places[0][0], check), places):
                left += [index // rows] * unsure
                if mask.any():
                    in_frame = Box(box.top * rows, box.left, box.bottom * rows, box.right)
                    found[index // rows].append(Spot.of(in_frame, mask.repeat(rows, 0)))
    if not found:
        progress.warn("No shadow was found that moves with the object. If it has one, put it in the mask, or use SVOR.")
    elif left:
        progress.warn(
            f"What may be a shadow was left in frames {describe_frames(left)}. If it is one, put it in the mask there."
        )
    return found


def _still_in_view(fill: Fill, prepared: Prepared, lost: Sequence[int], progress: Progress) -> list[int]:
    """Of the frames after a mask has stopped, those in which its object is not seen to be gone, as a caption is."""
    per_frame, result = fill.footage.facts.fields_a_frame, list[int]()
    with fill.reading() as read:
        for run in runs(lost):
            first, spots = run.start * per_frame, prepared.matte.spots[run.start * per_frame - 1]
            sources = prepared.sources(fill, read, first, lambda: progress.tick(0))
            gone = (frames_without(sources, (first - 1, n), range(first, first + 1)) for n in range(len(spots)))
            result += [] if spots and all(gone) else run
    return result


def prepare(
    fill: Fill,
    mask: MaskFrames,
    protect: MaskFrames | None,
    masking: MaskSettings,
    scope: Scope,
    progress: Progress,
    by_model: bool = False,
) -> Prepared:
    """With `by_model`, any shadows are left for the model to find."""
    with progress.stage("read", READING_SHARE):
        thumbnails, facts = _survey(fill.footage, progress), fill.footage.facts
    with progress.stage("masks", READING_SHARE):
        seconds = (lambda frame: float(facts.timeline.seconds(frame))) if fill.footage.timed else None
        ranges, plates = parse_ranges(scope.frames, facts.shape[0], seconds), _plates(scope, facts)
        if facts.colour_step > 1:  # the object's colour is smeared over the samples around it
            masking = dataclasses.replace(masking, grow=max(masking.grow, 2 * facts.colour_step))
        target = Target(facts.shape, facts.upright_aspect, ranges)
        reading = functools.partial(read_mask, mask, target, masking, protect, progress.tick)
        matte, protected = reading(), read_protected(protect, target) if protect and by_model else None
    with progress.stage("plan"):
        camera = estimate_camera(thumbnails, matte, bool(plates), lambda: progress.tick(0))
        camera, glitches = camera if scope.find_cuts else camera._replace(cuts=[]), find_glitches(matte)
    if glitches:
        progress.warn(
            f"The mask jumps in size at frames {describe_frames(glitches)}, which are filled apart from the rest. "
            "If that is a glitch, correct the mask there."
        )

    def prepared(matte: Matte) -> Prepared:
        if not facts.fields:
            return Prepared(matte, masking.grow, camera, ranges, plates, glitches, protected)
        doubled = [range(2 * span.start, 2 * span.stop) for span in ranges]
        both = [2 * frame + n for frame in glitches for n in range(2)]
        kept = protected and protected.fields(facts.fields)
        return Prepared(matte.fields(facts.fields), masking.grow, camera.fields(), doubled, plates, both, kept)

    with progress.stage("masks"):
        lost = _still_in_view(fill, prepared(matte), matte.lost, progress) if matte.lost else []
    progress.of_mask(dataclasses.replace(matte, lost=lost), still=mask.count == 1)
    if scope.shadows and not by_model and not matte.empty:
        with progress.stage("shadows", SHADOWS_SHARE):
            before, matte = sum(matte.coverage), reading(_shadows(fill, prepared(matte), progress))
        if added := sum(matte.coverage) / before - 1:
            progress.notice(f"Shadows add {added:.0%} to it.")
    return prepared(matte)
