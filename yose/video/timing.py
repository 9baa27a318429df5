"""When each frame is shown: one rule for every container."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

FINE_UNIT = Fraction(1, 60000)  # seconds: the frames of every usual rate start on one, or all but
HELD = 2.5  # periods: a last frame that lasts longer is held on purpose, as a GIF's often is
OVERSTATED = 10  # times the true rate: some headers, such as WebP's, give the rate of their clock instead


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

    def part(self, frames: range) -> "Timeline":
        if self.constant:
            return self.even(len(frames), self.rate)
        ticks = self.ticks[frames.start : frames.stop + 1]
        return Timeline(self.rate, self.unit, [tick - ticks[0] for tick in ticks])

    @classmethod
    def joined(cls, parts: Sequence["Timeline"]) -> "Timeline":
        if all(part.constant and part.rate == parts[0].rate for part in parts):
            return cls.even(sum(len(part.ticks) - 1 for part in parts), parts[0].rate)
        ticks = [0]
        for part in parts:
            start = ticks[-1]
            ticks += [start + round(tick * part.unit / FINE_UNIT) for tick in part.ticks[1:]]
        return cls(parts[0].rate, FINE_UNIT, ticks)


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
    ticks = times.astype(int).tolist()
    ticks.append(ticks[-1] + (last_duration or (ticks[-1] - ticks[-2] if len(ticks) > 1 else 0)))
    if ticks[-1] and (measured := len(stamps) / (ticks[-1] * unit)) * OVERSTATED < rates[-1]:
        rates = [*rates, measured.limit_denominator(1001)]
    for rate in rates:
        period = float(1 / (rate * unit))
        rounding = min(max(1.01, 0.0011 / unit), period / 4)  # many containers store whole milliseconds
        if np.abs(times - np.arange(len(times)) * period).max() <= rounding and last_duration <= HELD * period:
            return Timeline.even(len(stamps), rate)
    return Timeline(rates[-1], unit, ticks)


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
