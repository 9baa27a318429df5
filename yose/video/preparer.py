"""Decoded frames as footage gives them: addressable, cropped, and no longer mirrored."""

import av

from ..boxes import Box
from ..pictures.filters import FLIP, Filters, addressing, turns


def _cropping(frame: av.VideoFrame, box: Box) -> str:
    height, width = (frame.width, frame.height) if turns(frame) % 2 else (frame.height, frame.width)
    for _ in range(turns(frame)):  # back to how the frame is stored
        box, height, width = Box(box.left, height - box.bottom, box.right, height - box.top), width, height
    return f"crop={box.width}:{box.height}:{box.left}:{box.top}:exact=1"


class Preparer:
    """`crop` is in the upright frame. A `mirrored` frame is flipped, so that turning it is all that is left to do."""

    def __init__(self, mirrored: bool = False, crop: Box | None = None) -> None:
        self.mirrored, self.crop = mirrored, crop
        self._filters: dict[object, Filters] = {}

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        if (key := (frame.format.name, turns(frame))) not in self._filters:
            cropping = [_cropping(frame, self.crop)] if self.crop else []
            self._filters[key] = Filters(addressing(frame.format.name) + FLIP * self.mirrored + cropping)
        return self._filters[key](frame)
