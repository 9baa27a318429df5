"""Which of a mask's values mean the object, for masks that are not simply black and white."""

import math
from collections.abc import Sequence

import numpy as np

SAMPLES = 150_000  # a frame
MOST_LABELS = 25  # a label image numbers its objects from 1, and looks black
SATURATION = 3  # so that a label colour as dark as (64, 0, 0) counts as bright
NEAR, CLEAR = 10, 30  # of 255: how far compression scatters a flat level, and a safe distance from one
MOSTLY = 0.85  # of a matte is black or white, even with soft edges


def brightness(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Of three colour planes, uint8 or in 0..1: the brightest, or more where they are far from grey."""
    brightest, darkest = np.maximum(np.maximum(*planes[:2]), planes[2]), np.minimum(np.minimum(*planes[:2]), planes[2])
    white = 255 if brightest.dtype == np.uint8 else 1
    spread = brightest - darkest
    coloured = np.minimum(spread, spread.dtype.type(white / SATURATION)) * spread.dtype.type(SATURATION)
    return np.where(spread > 0.1 * white, np.maximum(brightest, coloured), brightest)


def sampling_stride(pixels: int) -> int:
    return math.ceil(math.sqrt(pixels / SAMPLES))


class Levels:
    """What values a mask holds, from a sample of each frame."""

    def __init__(self) -> None:
        self.counts = np.zeros(256, np.int64)
        self._labels, self._lit, self._solid = True, 0, 0

    def add(self, frame: np.ndarray) -> None:
        stride = sampling_stride(frame.size)
        sample = frame[::stride, ::stride]
        levels = sample if sample.dtype == np.uint8 else np.nan_to_num(sample).clip(0, 1) * 255
        whole = levels if sample.dtype == np.uint8 else levels.round().astype(np.uint8)
        counts = np.bincount(whole.ravel(), minlength=256)
        self.counts += counts
        # Labels are small whole numbers in solid areas on a zero ground. Noise on black is none of those.
        self._labels = self._labels and bool(counts[0]) and not counts[MOST_LABELS + 1 :].any()
        self._labels = self._labels and bool(np.abs(levels - whole.astype(np.float32)).max() < 0.01)
        if self._labels:
            lit = whole[:-1, :-1] > 0
            self._lit += int(lit.sum())
            self._solid += int((lit & (whole[:-1, :-1] == whole[1:, 1:])).sum())

    @property
    def labelled(self) -> bool:
        return self._labels and self._solid > 0.6 * self._lit > 0

    @property
    def two_toned(self) -> bool:
        """Whether it looks like a matte and not a picture: some black, some white, and little between."""
        black, white = self.counts[:CLEAR].sum(), self.counts[-CLEAR:].sum()
        return bool(black and white and black + white > MOSTLY * self.counts.sum())

    def cut(self, threshold: float, invert: bool) -> float:
        """The threshold to use, in 0..1. It moves off a flat level that lies on it, which would come out in holes.

        Such a level counts as the object, unless it is clearly on the other side.
        """
        counts, at = self.counts[::-1] if invert else self.counts, round(255 * threshold)
        if not CLEAR + NEAR <= at <= 255 - CLEAR - NEAR:
            return threshold
        near, around = counts[at - NEAR : at + NEAR + 1], counts[at - CLEAR : at + CLEAR + 1]
        if near.sum() < 20 or near.sum() < 0.7 * around.sum():  # a soft edge has as much on either side
            return threshold
        level = at - NEAR + int(np.searchsorted(near.cumsum(), near.sum() / 2))
        return (level - CLEAR if level >= at - NEAR / 2 else level + CLEAR) / 255
