"""All that is read before any model runs: the footage from end to end, its masks and its cuts."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from ...masks.matte import Matte
from ...masks.ranges import parse_ranges
from ...masks.reading import MaskFrames, Target, describe, read_mask
from ...pictures.picture import Picture
from ...plan.cuts import find_cuts, sampling_stride, thumbnail
from ...video.footage import Footage
from ...video.memory import InMemory, unit_floats
from ..progress import Progress
from .job import Job

READING_SHARE = 0.01  # of the progress bar, for each reading of the footage or a mask


@dataclass(frozen=True)
class Prepared:
    """Where the footage is interlaced, these count fields."""

    matte: Matte
    cuts: Sequence[int]
    ranges: Sequence[range]  # where the mask applies


def prepare(job: Job, footage: Footage, mask: MaskFrames, protect: MaskFrames | None, progress: Progress) -> Prepared:
    thumbnails = []

    def look(picture: Picture, done: float) -> None:
        progress.tick(done)
        if job.find_cuts:
            thumbnails.append(thumbnail(picture.glimpse(sampling_stride(*picture.box.size))))

    with progress.stage("read", READING_SHARE):
        if isinstance(footage, InMemory):
            facts, stride = footage.facts, sampling_stride(*footage.facts.shape[1:])
            glimpses = footage.images[:, ::stride, ::stride, :3] if job.find_cuts else ()
            thumbnails = [thumbnail(unit_floats(glimpse)) for glimpse in glimpses]
        else:
            facts = footage.survey(look)
    with progress.stage("masks", READING_SHARE):
        seconds = (lambda frame: float(facts.timeline.seconds(frame))) if footage.timed else None
        ranges, masking = parse_ranges(job.frames, facts.shape[0], seconds), job.masking
        if facts.colour_step > 1:  # the object's colour is smeared over the samples around it
            masking = dataclasses.replace(masking, grow=max(masking.grow, 2 * facts.colour_step))
        matte = read_mask(mask, Target(facts.shape, facts.upright_aspect, ranges), masking, protect, progress.tick)
    progress.notice(describe(matte))
    with progress.stage("plan"):
        cuts = [] if matte.empty else find_cuts(thumbnails, matte, lambda: progress.tick(0))
        if facts.fields:
            ranges = [range(2 * span.start, 2 * span.stop) for span in ranges]
            return Prepared(matte.fields(facts.fields), [2 * cut for cut in cuts], ranges)
    return Prepared(matte, cuts, ranges)
