"""Turn where the objects are into windows."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..boxes import Box, around
from ..grid import STRIDE
from .grouping import LONGEST, OVERLAP, SHORTEST, Group, Grouping
from .regions import SMALLEST_AREA, Regions, scales
from .windows import Item, Window

SMALLER = 0.6  # of the area, each time that memory runs out
LEAST_AREA = 64 * 64


@dataclass(frozen=True)
class Limits:
    """The largest window that the model takes, and the smallest region that it is given."""

    area: int  # pixels
    frames: int = LONGEST
    least: int = SMALLEST_AREA

    def below(self, window: Window, shorter: bool) -> "Limits | None":
        """Limits that rule out a window which ran out of memory, or None if there is no smaller one worth having.

        Shorter windows lose no detail, but they help only where memory grows with length.
        """
        length = window.stop - window.start
        if shorter and length > SHORTEST:
            return dataclasses.replace(self, frames=max(length // 2 // STRIDE * STRIDE + 1, SHORTEST))
        area = round(SMALLER * min(self.area, math.prod(window.size)))
        return dataclasses.replace(self, area=area) if area >= LEAST_AREA else None


@dataclass(frozen=True)
class Planner:
    boxes: Sequence[Sequence[Box]]  # by frame
    picture: Box
    cuts: Sequence[int]  # the first frame of each shot after the first
    limits: Limits
    camera: np.ndarray | None = None  # [T, 2] how far the picture has moved since the frame before, down and across
    glitches: Collection[int] = frozenset()  # frames that are planned apart
    tick: Callable[[float], None] = lambda done: None  # may raise, to cancel

    def _regions(self, items: Sequence[Item]) -> Regions:
        """At the largest scale at which a region holds each object for as long as it covers its own background.

        One that moves clear of it sooner can change window at once, since the background is then in view.
        """
        frames = {frame for frame, _ in items}

        @functools.cache
        def path(item: Item) -> Box:
            box = self.boxes[item.frame][item.spot]
            soon = (later for later in range(item.frame, item.frame + SHORTEST - OVERLAP) if later in frames)
            return around(other for later in soon for other in self.boxes[later] if (other & box).area)

        def holds_all(regions: Regions) -> bool:
            self.tick(0)
            region = functools.cache(regions.around)
            boxes = ((item, self.boxes[item.frame][item.spot]) for item in items)
            return all(
                region(box) and (region(box.grown(max(box.size)) & self.picture) or region(path(item)))
                for item, box in boxes
            )

        # Every box is tried at every scale. Regions are rounded to tokens and have a margin in the model's pixels, so
        # a box that fits at one scale may not fit at a smaller one.
        return next(filter(holds_all, scales(self.picture, self.limits.area, self.limits.least)))

    def _sway(self, group: Group, frames: range) -> tuple[int, int]:
        """The background behind an object is in view once the camera has moved by the object's size."""
        if self.camera is None:
            return 0, 0
        steps = self.camera[frames.start : frames.stop]
        size = np.max([self.boxes[frame][spot].size for frame, spot in group.items], 0)
        down, across = np.minimum(np.ptp(steps.cumsum(0), axis=0), size + STRIDE * np.abs(steps).mean(0))
        return int(down), int(across)

    def _windows(self, items: Sequence[Item], shot: range, regions: Regions) -> list[Window]:
        grouping = Grouping(self.boxes, shot, regions, self.limits.frames, lambda: self.tick(0))
        windows = []
        for group in grouping.groups(items):
            frames = grouping.frames(group.items[0].frame, group.items[-1].frame)
            down, across = sway = self._sway(group, frames)
            # As much of the sway as fits. The last try has none of it, and a group's content always has a region.
            tries = (group.content.grown(down >> n, across >> n) for n in range(max(sway).bit_length() + 1))
            region = next(filter(None, (regions.around(box & self.picture) for box in tries)))
            sound = group.items[0].frame not in self.glitches
            glitches = tuple(frame for frame in frames if sound and frame in self.glitches)
            windows.append(Window(frames.start, frames.stop, region, regions.scale, tuple(group.items), sway, glitches))
        return windows

    def _order(self, window: Window) -> int:
        """A glitch is filled after the frames around it."""
        return window.stop if window.items[0].frame in self.glitches else window.items[0].frame

    def _shots(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise([0, *self.cuts, len(self.boxes)])))

    def plan(self, filled: Collection[Item] = ()) -> list[Window]:
        """Windows, in the order to run them, for what is not `filled` yet. A shot has one scale, glitches apart."""
        windows: list[Window] = []
        for shot in self._shots():
            every = (Item(frame, spot) for frame in shot for spot in range(len(self.boxes[frame])))
            pending = [item for item in every if item not in filled]
            for glitched in (False, True):
                if items := [item for item in pending if (item.frame in self.glitches) == glitched]:
                    windows += self._windows(items, shot, self._regions(items))
        return sorted(windows, key=self._order)

    def narrowed(self, window: Window, items: Sequence[Item]) -> list[Window]:
        """For those of a window's items that are still to fill once the rest have been revealed."""
        same = [dataclasses.replace(window, items=tuple(items))] if items else []
        if len(items) in (0, len(window.items)):
            return same
        shot = next(shot for shot in self._shots() if window.start in shot)
        smaller = self._windows(items, shot, Regions(self.picture, self.limits.area, window.scale, self.limits.least))
        return sorted(smaller, key=self._order) if sum(part.work for part in smaller) < window.work else same


def describe_plan(windows: Sequence[Window], shots: int) -> str:
    height, width = max((window.size for window in windows), key=math.prod)
    scaled = [window.scale for window in windows if window.scale < 1]
    which = "" if len(scaled) == len(windows) else f"{len(scaled)} of them "
    return (
        f"Plan: {len(windows)} window{'s' * (len(windows) > 1)} in {shots} shot{'s' * (shots > 1)}, "
        f"up to {max(window.stop - window.start for window in windows)} frames of {width}x{height}, "
        + (f"{which}scaled to {min(scaled):.0%} at the least." if scaled else "at full resolution.")
    )
