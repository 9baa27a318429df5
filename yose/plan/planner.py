"""Turn where the objects are into windows."""

import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ..boxes import Box, around
from ..grid import STRIDE
from .regions import Regions
from .windows import Item, Window

LONGEST = 81  # frames in a window
SHORTEST = 17  # a window is cut no shorter than this to make a path fit
OVERLAP = 5
LINK = 256  # boxes this close in successive masked frames are one object
SCALE_STEP = 0.95
SMALLER = 0.6  # of the area, each time that memory runs out
LEAST_AREA = 64 * 64


@dataclass(frozen=True)
class Limits:
    """The largest window that the model takes."""

    area: int  # pixels
    frames: int = LONGEST

    def below(self, window: Window, shorter: bool) -> "Limits | None":
        """Limits that rule out a window which ran out of memory, or None if there is no smaller one worth having.

        Shorter windows lose no detail, but they help only where memory grows with length.
        """
        length = window.stop - window.start
        if shorter and length > SHORTEST:
            return Limits(self.area, max(length // 2 // STRIDE * STRIDE + 1, SHORTEST))
        area = round(SMALLER * min(self.area, math.prod(window.size)))
        return Limits(area, self.frames) if area >= LEAST_AREA else None


class _Shot:
    """Plans one shot at one scale. Each window begins at the earliest item that has none yet: its seed."""

    def __init__(
        self, boxes: Sequence[Sequence[Box]], frames: range, regions: Regions, longest: int, filled: Collection[Item]
    ) -> None:
        self.boxes, self.frames, self.regions, self.longest = boxes, frames, regions, longest
        # The spots with no window yet.
        self.pending = {f: [spot for spot in range(len(boxes[f])) if (f, spot) not in filled] for f in frames}
        self.starts: dict[Item, int] = {}  # the first frame of each planned item's window

    def windows(self, check: Callable[[], None]) -> list[Window] | None:
        """None if some object's path does not fit a region at this scale. `check` may raise, to cancel."""
        windows = []
        for frame in self.frames:
            while self.pending[frame]:
                check()
                if (window := self._window(Item(frame, self.pending[frame][0]))) is None:
                    return None
                windows.append(window)
                self.starts.update(dict.fromkeys(window.items, window.start))
        return windows

    def _window(self, seed: Item) -> Window | None:
        lead, floor = self._lead(seed)
        start = seed.frame - lead
        stop = min(start + self.longest, self.frames.stop)
        path = self._follow(seed, stop)
        if leaves := self._first_outside(path):  # the object outruns any region, so the window ends early
            if leaves.frame - start < SHORTEST:
                return None
            stop = leaves.frame - (leaves.frame - start - 1) % STRIDE
        items = self._gather([item for item in path if item.frame < stop], stop)
        if lead and not leaves:  # shift a last window back to full length, keeping an overlap of 4n+1
            start -= min(self.longest - (stop - start), start - floor) // STRIDE * STRIDE
        elif not leaves:  # share the spare length between the frames before and after, which show the background
            spare = self.longest - (max(items).frame + 1 - seed.frame)
            start = max(min(seed.frame - spare // 2, self.frames.stop - self.longest), floor)
            stop = min(start + self.longest, self.frames.stop)
        region = self.regions.around(around(map(self._box, items)))
        return region and Window(start, stop, region, self.regions.scale, tuple(sorted(items)))

    def _lead(self, seed: Item) -> tuple[int, int]:
        """How many filled frames come before the seed, if it continues an object, and the earliest allowed start."""
        for frame in range(seed.frame - 1, max(seed.frame - OVERLAP, self.frames.start) - 1, -1):
            if earlier := self._nearest(self._box(seed), frame, range(len(self.boxes[frame]))):
                # Windows run in order of start, and this one needs that one's fill.
                floor = self.starts.get(earlier, max(seed.frame - OVERLAP, self.frames.start))
                return OVERLAP if seed.frame - floor >= OVERLAP else 1, floor
        return 0, self.frames.start

    def _first_outside(self, path: Sequence[Item]) -> Item | None:
        """The first item that one region cannot hold together with those before it."""
        so_far = itertools.accumulate(map(self._box, path), Box.__or__)
        return next((item for item, box in zip(path, so_far, strict=True) if not self.regions.around(box)), None)

    def _gather(self, path: list[Item], stop: int) -> list[Item]:
        """Take the seed's path out of `pending`, and every other object's that fits in a region with it."""
        items, content, refused = self._take(path), around(map(self._box, path)), set[Item]()
        for frame in range(path[0].frame, stop):
            for other in [Item(frame, spot) for spot in self.pending[frame]]:
                if other not in refused:
                    others = self._follow(other, stop)
                    if self.regions.around(joined := around([content, *map(self._box, others)])):
                        items, content = items + self._take(others), joined
                    else:
                        refused.update(others)
        return items

    def _take(self, items: list[Item]) -> list[Item]:
        for frame, spot in items:
            self.pending[frame].remove(spot)
        return items

    def _follow(self, first: Item, stop: int) -> list[Item]:
        """One object's pending items up to frame `stop`, across any frames where it drops out."""
        path = [first]
        for frame in range(first.frame + 1, stop):
            if item := self._nearest(self._box(path[-1]), frame, self.pending[frame]):
                path.append(item)
        return path

    def _nearest(self, box: Box, frame: int, among: Sequence[int]) -> Item | None:
        gap, spot = min(((box.gap(self.boxes[frame][spot]), spot) for spot in among), default=(LINK + 1, 0))
        return Item(frame, spot) if gap <= LINK else None

    def _box(self, item: Item) -> Box:
        return self.boxes[item.frame][item.spot]


def plan(
    boxes: Sequence[Sequence[Box]],
    picture: Box,
    cuts: Sequence[int],
    limits: Limits,
    filled: Collection[Item] = (),
    tick: Callable[[float], None] = lambda done: None,
) -> list[Window]:
    """Windows, in the order to run them, for each frame's `boxes` that are not `filled` yet.

    Each of `cuts` is the first frame of a shot. A shot is scaled down only if it cannot be planned otherwise.
    """
    result: list[Window] = []
    for start, stop in itertools.pairwise([0, *cuts, len(boxes)]):
        scale, windows = 1.0, None
        while windows is None:
            shot = _Shot(boxes, range(start, stop), Regions(picture, limits.area, scale), limits.frames, filled)
            windows, scale = shot.windows(functools.partial(tick, start / len(boxes))), scale * SCALE_STEP
        result += windows
    return sorted(result, key=lambda window: window.start)


def describe_plan(windows: Sequence[Window], shots: int) -> str:
    height, width = max((window.size for window in windows), key=math.prod)
    scale = min(window.scale for window in windows)
    return (
        f"Plan: {len(windows)} window{'s' * (len(windows) > 1)} in {shots} shot{'s' * (shots > 1)}, "
        f"up to {max(window.stop - window.start for window in windows)} frames of {width}x{height}, "
        + ("at full resolution." if scale == 1 else f"scaled to {scale:.0%} at the least.")
    )
