"""Find what goes with an object outside its mask, given an estimate of the clean scene: shadows, reflections, light.

Clips here are small copies, of about 320x180, and lengths are in their pixels.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from ..motion.images import dilate, local_mean, resize

FAINT, PLAIN = 1.5 / 255, 5 / 255  # a patch is all that differs faintly, if some of it differs plainly
SLACK = 0.3  # of the estimate's own contrast nearby, which an error in alignment would turn into a difference
NOISE, CAUTION = 5 / 255, 1.5  # the usual difference nearby, up to this, is discounted so many times
AROUND = 12  # pixels each way in which that is measured
GAP = 2  # pixels across which two patches are one
NEAR = 0.2  # of the object's side: a runner's feet leave the ground, and a shadow swings with the limbs that throw it
SPAN, STAYS = 8, 0.55  # over so many frames each way, a patch must be near the same place by the object this often
LONG_SPAN, LASTS = 32, 0.4  # and over so many, this often. A thing that rolls by keeps it company only briefly
NEIGHBOURS, FOLLOWS = 4, 0.3  # where it was taken in this share of so many frames each way, a loose patch is part of it
NOTABLE = 0.05  # of the object's area: a smaller patch that is left is not worth a word
IN_A_FRAME = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))  # neighbours, for labelling a clip


def each(work: Callable[..., np.ndarray], *clips: np.ndarray) -> np.ndarray:
    return np.stack([work(*frames) for frames in zip(*clips, strict=True)])


def dilate_all(marked: np.ndarray, radius: int) -> np.ndarray:
    return each(lambda frame: dilate(frame, radius), marked)


def stays(patches: np.ndarray, hole: np.ndarray, span: int, known: np.ndarray | None = None) -> np.ndarray:
    """In what share of the frames around each place, taken from the object's centre, is in or near a patch."""
    centres = np.array([np.argwhere(frame).mean(0).round() if frame.any() else (0, 0) for frame in hole], int)
    known = np.ones_like(hole) if known is None else known

    def count(marked: np.ndarray) -> np.ndarray:
        rows = each(lambda frame, centre: np.roll(frame, -centre, (0, 1)).ravel(), marked, centres).view(np.uint8)
        return cv2.boxFilter(rows, -1, (1, 2 * span + 1), normalize=False, borderType=cv2.BORDER_CONSTANT)

    shares = count(dilate_all(patches, _nearness(hole)) & known) / np.maximum(count(known), 1, dtype=np.float32)
    return each(lambda frame, centre: np.roll(frame, centre, (0, 1)), shares.reshape(hole.shape), centres)


def _nearness(hole: np.ndarray) -> int:
    return max(round(NEAR * np.sqrt(hole.sum() / len(hole))), GAP)


def _difference(source: np.ndarray, estimate: np.ndarray, known: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Of one frame, beyond what noise and a small misalignment explain."""
    luma, square = estimate.mean(2), np.ones((5, 5), np.uint8)
    contrast = cv2.dilate(np.where(known, luma, 0), square) - cv2.erode(np.where(known, luma, 16), square)
    # Blurred with its sign, so that ripples and shifted edges cancel out.
    difference = np.abs(cv2.GaussianBlur(np.where(judged[..., None], source - estimate, 0), (3, 3), 0)).mean(2)
    noise = local_mean(np.minimum(difference, NOISE), judged, AROUND)
    return np.where(judged, difference - SLACK * contrast - CAUTION * noise, 0)


class Effects(NamedTuple):
    found: np.ndarray  # [T, h, w] boolean
    seen: np.ndarray  # [T] boolean: some patch joins the object there, whether or not it was taken


def find_effects(
    source: np.ndarray, estimate: np.ndarray, known: np.ndarray, hole: np.ndarray, shaded: np.ndarray | None = None
) -> Effects:
    """The patches that differ from the estimate, join the object's `hole` and move with it. Each is taken whole.

    `source` and `estimate` are [T, h, w, 3], the latter `known` in places. An estimate from other frames lacks
    passers-by too, so it comes with the pixels that look `shaded`, and a patch must be mostly those and must last.
    """
    difference = each(_difference, source, estimate, known, judged := known & ~hole)
    differs = difference > FAINT
    labels, count = ndimage.label(dilate_all(differs, GAP), IN_A_FRAME)
    own = labels[differs]
    sizes = np.bincount(own, minlength=count + 1)

    def share(values: np.ndarray) -> np.ndarray:
        """For each patch, the mean over its pixels."""
        return np.bincount(own, values[differs], count + 1) / np.maximum(sizes, 1)

    plain = share(difference > PLAIN) > 0
    joined = plain & (share(dilate_all(hole, _nearness(hole))) > 0)
    if shaded is not None:
        plain &= share(difference * shaded) > share(difference) / 2
        plain &= ~joined | (share(stays((plain & joined)[labels] & differs, hole, LONG_SPAN, judged)) > LASTS)
    taken = plain & joined & (share(stays(plain[labels] & differs, hole, SPAN, judged)) > STAYS)
    # A shadow breaks where it crosses other shade, and the part beyond no longer joins the object.
    taken |= plain & (share(stays(taken[labels] & differs, hole, NEIGHBOURS)) > FOLLOWS)
    seen = (joined & (sizes > NOTABLE * hole.sum() / len(hole)))[labels].any((1, 2))
    found = taken[labels] & dilate_all(differs, 1)
    found[1:-1] |= found[:-2] & found[2:]  # or a place that one frame misses would flicker
    return Effects(found & ~hole, seen)


def full_size(added: np.ndarray, hole: np.ndarray, step: int) -> np.ndarray:
    """One frame's patches, carried up to the object's mask across the strip that its feather kept out of sight."""
    return resize(added | (dilate(added, 2) & hole), (len(hole) * step, hole.shape[1] * step)) > 0.5
