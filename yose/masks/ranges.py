"""The `frames` input: where in the clip a mask applies."""

import bisect
import re
from collections.abc import Callable, Iterable

PLACE = r"\d{1,9}(?::\d{1,2}){0,2}(?:\.\d{1,6})?"
PART = re.compile(rf"\s*({PLACE})?\s*(?:([-\u2013\u2014])\s*({PLACE})?)?\s*")


def parse_ranges(text: str, count: int, seconds: Callable[[int], float] | None = None) -> list[range]:
    """Sorted ranges that do not touch, for text such as "120-200, 340-". Empty text is the whole clip.

    Given when each frame starts, places may be times such as 0:40.
    """

    def frame(place: str) -> int:
        if place.isdigit():
            return int(place)
        if ":" not in place or seconds is None:
            raise ValueError(f"`frames` takes frame numbers{' or times such as 0:40' * bool(seconds)}, not {place}.")
        time = sum(float(part) * 60**power for power, part in enumerate(reversed(place.split(":"))))
        return bisect.bisect_right(range(count + 1), time + 1e-6, key=seconds) - 1

    spans = []
    for part in filter(str.strip, re.split("[,;]", text)):
        match = PART.fullmatch(part)
        if not match or not (match[1] or match[3]):
            raise ValueError(
                f"`frames` is a list such as '120-200, 340-', counted from 0. It cannot hold {part.strip()!r}."
            )
        first = frame(match[1] or "0")
        last = (frame(match[3]) if match[3] else count - 1) if match[2] else first
        if first >= count:
            raise ValueError(f"`frames` has {part.strip()}, but the clip's frames are 0 to {count - 1}.")
        if last < first:
            raise ValueError(f"`frames` has {part.strip()}, which ends before it starts.")
        spans.append(range(first, min(last + 1, count)))
    return runs(frame for span in spans for frame in span) or [range(count)]


def runs(frames: Iterable[int]) -> list[range]:
    result: list[range] = []
    for frame in sorted(set(frames)):
        if result and result[-1].stop == frame:
            result[-1] = range(result[-1].start, frame + 1)
        else:
            result.append(range(frame, frame + 1))
    return result


def describe_frames(frames: Iterable[int], most: int = 20) -> str:
    """Such as "5, 9-11"."""
    parts = [f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs(frames)]
    return ", ".join(parts[:most]) + " and more" * (len(parts) > most)
