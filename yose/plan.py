"""Turn where the objects are into windows: which frames and which region each pass of the model covers."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from .boxes import Box, around
from .grid import STRIDE, TOKEN
from .limits import PASS_SIDE

LONGEST = 81  # frames in a window
SHORTEST = 17  # a window is cut no shorter than this to make a path fit
OVERLAP = 5
SMALLEST_AREA = 832 * 480
CONTEXT = 32  # pixels of background around the boxes, at the least
THINNEST = 2.5  # the most that a region is wider than tall, or the reverse, where the frame allows
LINK = 256  # boxes this close in successive masked frames are one object
SCALE_STEP = 0.95

Item = tuple[int, int]  # a frame, and the index of one of its boxes


@dataclass(frozen=True)
class Window:
    """One pass. Items that an earlier window filled are context to it, and the rest are holes."""

    start: int
    stop: int
    region: Box
    scale: float  # the model sees the region at this scale
    items: tuple[Item, ...]  # what it fills; every item belongs to exactly one window

    @property
    def size(self) -> tuple[int, int]:
        return max(round(self.region.height * self.scale), 1), max(round(self.region.width * self.scale), 1)


def working_area(size: int) -> int:
    """The pixels of a 16:9 frame with this short side, and 5% more so that sizes such as 1296x720 count."""
    return round(1.05 * size * size * 16 / 9)


def _span(low: int, high: int, length: int, limit: int) -> tuple[int, int]:
    start = min(max((low + high - length) // 2, 0), limit - length)
    return start, start + length


@dataclass(frozen=True)
class _Shot:
    boxes: Sequence[Sequence[Box]]
    frames: range
    frame: Box
    area: int
    scale: float

    def region(self, content: Box) -> Box | None:
        """The region for a window whose boxes lie in `content`, or None if the model cannot take it."""
        frame, unit = self.frame, TOKEN / self.scale
        most, longest = self.area / self.scale**2, PASS_SIDE / self.scale
        if frame.area <= most and max(frame.size) <= longest:
            return frame

        def side(wanted: float, limit: int) -> int:
            return min(round(math.ceil(wanted / unit - 1e-9) * unit), limit)

        least = min(SMALLEST_AREA, self.area / 1.05) / self.scale**2
        need = content.grown(round(CONTEXT / self.scale)) & frame
        tall, wide = max(need.height, need.width / THINNEST), max(need.width, need.height / THINNEST)
        aspect = 832 / 480 if frame.width >= frame.height else 480 / 832
        height = side(max(tall, min(math.sqrt(least / aspect), least / wide)), frame.height)
        width = side(max(wide, least / height), frame.width)
        height = side(max(height, least / width), frame.height)
        if height * width > max(most, least + unit * (height + width)) or max(height, width) > longest:
            return None
        top, bottom = _span(need.top, need.bottom, height, frame.height)
        left, right = _span(need.left, need.right, width, frame.width)
        return Box(top, left, bottom, right)

    def box(self, item: Item) -> Box:
        return self.boxes[item[0]][item[1]]

    def nearest(self, box: Box, frame: int, among: Sequence[int]) -> Item | None:
        gap, index = min(((box.gap(self.boxes[frame][i]), i) for i in among), default=(LINK + 1, 0))
        return (frame, index) if gap <= LINK else None

    def follow(self, seed: Item, stop: int, pending: dict[int, list[int]]) -> list[Item]:
        """One object's unplanned items, from `seed` up to frame `stop`, across any frames where it drops out."""
        path = [seed]
        for frame in range(seed[0] + 1, stop):
            if item := self.nearest(self.box(path[-1]), frame, pending[frame]):
                path.append(item)
        return path

    def window(self, seed: Item, pending: dict[int, list[int]], starts: dict[Item, int]) -> Window | None:
        """The window that fills the earliest unplanned item, whose items it takes out of `pending`."""
        first, floor, lead = seed[0], self.frames.start, 0
        for frame in range(first - 1, max(first - OVERLAP, floor) - 1, -1):
            if earlier := self.nearest(self.box(seed), frame, range(len(self.boxes[frame]))):
                floor = starts[earlier]  # so that it runs after the window that it continues
                lead = OVERLAP if first - floor >= OVERLAP else 1
                break
        start = first - lead
        stop = min(start + LONGEST, self.frames.stop)
        content, items, shortened = self.box(seed), [], False
        for item in self.follow(seed, stop, pending):
            if self.region(content | self.box(item)) is None:
                if item[0] - start < SHORTEST:
                    return None
                stop, shortened = item[0] - (item[0] - start - 1) % STRIDE, True
                break
            content |= self.box(item)
            items.append(item)
        items = [item for item in items if item[0] < stop]
        content = around(map(self.box, items))

        refused: set[Item] = set()
        for other in ((frame, index) for frame in range(first, stop) for index in list(pending[frame])):
            if other not in refused and other[1] in pending[other[0]]:
                path = items if other == seed else self.follow(other, stop, pending)
                if self.region(joined := around([content, *map(self.box, path)])) is None:
                    refused.update(path)
                    continue
                content, items = joined, path if other == seed else items + path
                for frame, index in path:
                    pending[frame].remove(index)

        if lead and not shortened:  # shift a last window back, keeping an overlap of 4n+1
            start -= min(LONGEST - (stop - start), start - floor) // STRIDE * STRIDE
        elif not shortened:  # share the spare length between the frames before and after
            spare = LONGEST - (max(items)[0] + 1 - first)
            start = max(min(first - spare // 2, self.frames.stop - LONGEST), floor)
            stop = min(start + LONGEST, self.frames.stop)
        region = self.region(content)
        return region and Window(start, stop, region, self.scale, tuple(sorted(items)))

    def windows(self) -> list[Window] | None:
        pending = {frame: list(range(len(self.boxes[frame]))) for frame in self.frames}
        windows: list[Window] = []
        starts: dict[Item, int] = {}
        for frame in self.frames:
            while pending[frame]:
                if (window := self.window((frame, pending[frame][0]), pending, starts)) is None:
                    return None
                windows.append(window)
                starts.update(dict.fromkeys(window.items, window.start))
        return windows


def plan(boxes: Sequence[Sequence[Box]], frame: Box, cuts: Sequence[int], area: int) -> list[Window]:
    """Windows, in the order to run them, for each frame's `boxes`. Each of `cuts` is the first frame of a shot.

    `area` is the most pixels that the model takes. A shot is scaled down only if it cannot be planned otherwise.
    """
    result: list[Window] = []
    for start, stop in itertools.pairwise([0, *cuts, len(boxes)]):
        scale = 1.0
        while (windows := _Shot(boxes, range(start, stop), frame, area, scale).windows()) is None:
            scale *= SCALE_STEP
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
