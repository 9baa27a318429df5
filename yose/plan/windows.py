"""One pass of the model: its frames, its region, and what it fills."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..boxes import Box


class Item(NamedTuple):
    """One object in one frame."""

    frame: int
    spot: int  # its place among that frame's boxes


@dataclass(frozen=True)
class Window:
    """Items that an earlier window filled are known pixels to this one, and the rest are holes."""

    start: int
    stop: int
    region: Box
    scale: float  # the model sees the region at this scale
    items: tuple[Item, ...]  # what it fills; every item belongs to exactly one window
    sway: tuple[int, int] = (0, 0)  # how far, down and across, the camera carries the hidden background into view
    glitches: tuple[int, ...] = ()  # frames that the model must not see

    @property
    def size(self) -> tuple[int, int]:
        return max(round(self.region.height * self.scale), 1), max(round(self.region.width * self.scale), 1)

    @property
    def work(self) -> int:
        """The pixels that the model is given."""
        return (self.stop - self.start) * math.prod(self.size)

    @property
    def shown(self) -> list[int]:
        """The frames that the model is given. The nearest sound one stands in for a glitch."""
        sound = [frame for frame in range(self.start, self.stop) if frame not in self.glitches]
        return [
            min(sound, key=lambda other: abs(other - frame)) if frame in self.glitches else frame
            for frame in range(self.start, self.stop)
        ]
