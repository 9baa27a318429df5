"""All that is read before any model runs: the footage from end to end, its masks, its cuts and any shadows."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import comfy.model_management as management
import numpy as np
import torch
from torch import Tensor

from ...boxes import Box
from ...grid import resize
from ...limits import check_aspect
from ...masks.matte import Matte, Spot
from ...masks.ranges import describe_frames, parse_ranges
from ...masks.reading import MaskFrames, MaskSettings, Target, read_mask, read_protected
from ...pictures.picture import Picture
from ...plan.grouping import LONGEST
from ...plan.shapes import find_glitches
from ...plan.thumbnails import cuts_and_camera, sampling_stride, thumbnail
from ...reveal.following import Place
from ...reveal.scene import Sources
from ...reveal.shadows import find_shadows
from ...video.fill import Fill
from ...video.footage import Facts, Footage
from ...video.memory import InMemory, clip_shape, unit_floats
from ..progress import Progress

READING_SHARE = 0.01  # of the progress bar, for each reading of the footage or a mask
SHADOWS_SHARE = 0.1
REVEAL_MEMORY = 1.5e9  # on the card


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
    cuts: Sequence[int]
    ranges: Sequence[range]  # where the mask applies
    plates: Mapping[int, Tensor]
    camera: np.ndarray  # [T, 2] each frame's move
    glitches: Sequence[int]
    protected: Matte | None  # only where the model is to find the shadows

    def shot(self, frame: int) -> range:
        edges = itertools.pairwise([0, *self.cuts, len(self.matte.spots)])
        return next(range(start, stop) for start, stop in edges if frame < stop)

    def stretches(self) -> Iterator[tuple[range, list[Place]]]:
        """Each shot, with its objects in pieces of about one length and no longer than a window."""
        for shot in map(self.shot, [0, *self.cuts]):
            for frames in np.array_split(np.array(shot), -(-len(shot) // LONGEST)):
                every = [(frame, n) for frame in frames.tolist() for n in range(len(self.matte.spots[frame]))]
                for glitched in (False, True):
                    if places := [place for place in every if (place[0] in self.glitches) == glitched]:
                        yield shot, places


def reveal_device() -> torch.device:
    """The card, once it has room. MPS lacks bicubic sampling."""
    device = management.get_torch_device()
    if device.type in ("cpu", "mps"):
        return torch.device("cpu")
    management.free_memory(REVEAL_MEMORY, device)
    return device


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
        thumbnails.append(thumbnail(picture.glimpse(sampling_stride(*picture.box.size))))

    if isinstance(footage, InMemory):
        stride = sampling_stride(*footage.facts.shape[1:])
        return [thumbnail(unit_floats(image[::stride, ::stride, :3])) for image in footage.images]
    footage.survey(look)
    return thumbnails


def _shadows(fill: Fill, prepared: Prepared, progress: Progress) -> dict[int, list[Spot]]:
    """By frame, not by field."""
    found, rows = defaultdict(list), 2 if fill.footage.facts.fields else 1
    with fill.reading() as read:
        for shot, places in prepared.stretches():
            check = functools.partial(progress.tick, places[0][0] / len(prepared.matte.spots))
            sources = Sources(read, prepared.matte, shot, device=reveal_device(), check=check)
            for index, box, mask in find_shadows(sources, places):
                in_frame = Box(box.top * rows, box.left, box.bottom * rows, box.right)
                found[index // rows].append(Spot.of(in_frame, mask.repeat(rows, 0)))
    return found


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
    progress.of_mask(matte, still=mask.count == 1)
    with progress.stage("plan"):
        cuts, camera = cuts_and_camera([] if matte.empty else thumbnails, matte, lambda: progress.tick(0))
        cuts, glitches = cuts if scope.find_cuts else [], find_glitches(matte)
    if glitches:
        progress.warn(
            f"The mask jumps in size at frames {describe_frames(glitches)}, which are filled apart from the rest. "
            "If that is a glitch, correct the mask there."
        )

    def prepared(matte: Matte) -> Prepared:
        if not facts.fields:
            return Prepared(matte, cuts, ranges, plates, camera, glitches, protected)
        doubled = [range(2 * span.start, 2 * span.stop) for span in ranges]
        moves, both = camera.repeat(2, 0) / (4, 2), [2 * frame + n for frame in glitches for n in range(2)]
        kept = protected and protected.fields(facts.fields)
        return Prepared(matte.fields(facts.fields), [2 * cut for cut in cuts], doubled, plates, moves, both, kept)

    if scope.shadows and not by_model and not matte.empty:
        with progress.stage("shadows", SHADOWS_SHARE):
            before, matte = sum(matte.coverage), reading(_shadows(fill, prepared(matte), progress))
        progress.notice(f"Shadows and reflections add {sum(matte.coverage) / before - 1:.0%} to it.")
    return prepared(matte)
