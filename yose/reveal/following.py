"""Group the mask's spots into objects, and find the frames that may give each its background.

Where a mask stops with its object in view, the frames beyond may show that object unmasked.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..boxes import Box, around, disjoint, whole
from ..masks.matte import Matte

Place = tuple[int, int]  # a frame, and a spot of it
BEYOND = 48  # frames before the first target and after the last that may be donors
NEAR = 16  # pixels: objects whose paths come this close are tracked together
LEAP = 3  # times its size: the furthest that one object moves in a frame
GOING = 8  # frames over which an object that leaves the picture gets smaller


class Hole(NamedTuple):
    box: Box
    donors: range  # of frames, its own among them


def has_donors(holes: Mapping[int, Hole]) -> bool:
    """A stray speck has none."""
    return any(len(hole.donors) > 1 for hole in holes.values())


def _onward(box: Box, present: Sequence[Box], following: Sequence[Box]) -> list[Box]:
    """Where an object is in the next frame: in the boxes that overlap it, or else in a near one that is no other's."""
    new = (other for other in following if not any((other & own).area for own in present))
    overlapping = [other for other in following if (other & box).area]
    return overlapping or [other for other in new if box.gap(other) <= LEAP * min(max(box.size), max(other.size))]


def _last_donors(boxes: Mapping[int, Sequence[Box]], frames: range, picture: Box) -> dict[tuple[int, Box], int]:
    """For each frame's boxes, the last of `frames`, which may run backwards, in which that object is masked or gone."""
    last: dict[tuple[int, Box], int] = {}
    for frame in reversed(frames):
        for box in boxes[frame]:
            if onward := _onward(box, boxes[frame], boxes.get(frame + frames.step, ())):
                last[frame, box] = max((last[frame + frames.step, other] for other in onward), key=frames.index)
                continue
            earlier = (other for back in range(1, GOING) for other in boxes.get(frame - back * frames.step, ()))
            at_edge = box.grown(1) & picture != box.grown(1)
            gone = at_edge and any((other & box).area and other.area > box.area for other in earlier)
            last[frame, box] = frames[-1] if gone else frame
    return last


def follow(matte: Matte, shot: range, places: Sequence[Place]) -> Iterator[tuple[list[Place], dict[int, Hole]]]:
    """The places of each object, or of objects whose paths meet, and their hole in each frame."""
    frames = range(max(min(places)[0] - BEYOND, shot.start), min(max(places)[0] + BEYOND + 1, shot.stop))
    boxes, picture = {frame: [spot.box for spot in matte.spots[frame]] for frame in frames}, whole(*matte.shape[1:])
    first, last = (_last_donors(boxes, frames[::way], picture) for way in (-1, 1))
    for path in disjoint(boxes[frame][n].grown(NEAR) for frame, n in places):
        members, by_frame = [(frame, n) for frame, n in places if (boxes[frame][n] & path).area], defaultdict(list)
        for frame, n in members:
            by_frame[frame].append(boxes[frame][n])
        holes = {}
        for frame, own in by_frame.items():
            donors = range(min(first[frame, box] for box in own), max(last[frame, box] for box in own) + 1)
            holes[frame] = Hole(around(own), donors)
        yield members, holes
