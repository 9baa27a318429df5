"""How far the mask follows an object. Where it stops with the object in view, other frames may show it unmasked."""

from collections.abc import Mapping, Sequence

from ..boxes import Box

LEAP = 3  # times its size: the furthest that one object moves in a frame
GOING = 8  # frames over which an object that leaves the picture gets smaller


def _onward(box: Box, present: Sequence[Box], following: Sequence[Box]) -> list[Box]:
    """Where an object is in the next frame: in the boxes that overlap it, or else in a near one that is no other's."""
    new = (other for other in following if not any((other & own).area for own in present))
    overlapping = [other for other in following if (other & box).area]
    return overlapping or [other for other in new if box.gap(other) <= LEAP * min(max(box.size), max(other.size))]


def last_donors(boxes: Mapping[int, Sequence[Box]], frames: range, picture: Box) -> dict[tuple[int, Box], int]:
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
