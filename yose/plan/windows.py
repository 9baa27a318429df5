"""One pass of the model: its frames, its region, and what it fills."""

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

    @property
    def size(self) -> tuple[int, int]:
        return max(round(self.region.height * self.scale), 1), max(round(self.region.width * self.scale), 1)
