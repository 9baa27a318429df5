"""When each frame is shown: one rule for every container."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np


@dataclass(frozen=True)
class Timeline:
    rate: Fraction
    unit: Fraction  # seconds
    ticks: Sequence[int]  # when each frame starts and the last one ends, from 0

    @classmethod
    def even(cls, frames: int, rate: Fraction) -> "Timeline":
        return cls(rate, 1 / rate, range(frames + 1))

    @property
    def constant(self) -> bool:
        return isinstance(self.ticks, range)

    def seconds(self, frame: int) -> Fraction:
        return self.ticks[frame] * self.unit


def in_order(stamps: Sequence[int | None], longest_step: float = np.inf) -> bool:
    steps = np.diff(np.array(stamps, dtype=float))  # None becomes NaN, which fails every comparison
    return stamps[0] is not None and bool(((steps > 0) & (steps <= longest_step)).all())


def timeline(
    stamps: Sequence[int | None], last_duration: int, unit: Fraction, rates: Sequence[Fraction], longest_step: float
) -> Timeline:
    """Frames keep their timestamps if those are in order and uneven. Otherwise they get the stream's rate.

    `rates` are what the headers say, the likeliest first. A step of more than `longest_step` is a join, not a pause.
    """
    times = np.array(stamps, dtype=float) - (stamps[0] or 0)
    repeated = np.flatnonzero(times[1:-1] == times[:-2]) + 1
    times[repeated] = (times[repeated] + times[repeated + 1]) // 2  # one slip does not cost a variable rate
    if not in_order(times.tolist(), longest_step):
        return Timeline.even(len(stamps), rates[0])
    for rate in rates:
        period = float(1 / (rate * unit))
        rounding = min(max(1.01, 0.0011 / unit), period / 4)  # many containers store whole milliseconds
        if np.abs(times - np.arange(len(times)) * period).max() <= rounding:
            return Timeline.even(len(stamps), rate)
    ticks = times.astype(int).tolist()
    return Timeline(rates[-1], unit, [*ticks, ticks[-1] + (last_duration or ticks[-1] - ticks[-2])])


def later_timecode(timecode: str, frames: int, rate: Fraction) -> str:
    """An SMPTE timecode, so many frames on. With `;` it is drop-frame: all minutes but each tenth skip some numbers."""
    if not frames or not (match := re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)):
        return timecode
    hours, minutes, seconds, frame = (int(match[group]) for group in (1, 2, 3, 5))
    base, minutes = max(round(rate), 1), 60 * hours + minutes
    skipped = base // 15 if match[4] != ":" else 0
    count = (60 * minutes + seconds) * base + frame - skipped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * base - 9 * skipped)
    count += skipped * (9 * tens + max(rest - skipped, 0) // (60 * base - skipped))
    seconds, frame = divmod(count, base)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{match[4]}{frame:02}"
