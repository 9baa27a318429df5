"""What a thumbnail of each frame tells, with the masked objects left out: hard cuts, and the camera's motion."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..masks.matte import Matte, Spot

THUMBNAIL = (18, 32)
SMALLEST_CHANGE = 0.04  # mean absolute, in 0..1
STANDS_OUT = 2.5  # times the change that motion makes nearby
LONE_CHANGE = 0.15  # when there are too few frames to compare with
NEARBY = 5  # frames
REPEATED = 0.005  # the change that compression alone makes
LONGEST_REPEAT = 5  # frames, as in animation on sixes. A picture that stays longer is a still shot
LEAST_VISIBLE = 0.05  # of the frame
STIFFNESS = 0.01  # a plain picture's noise moves nothing


def sampling_stride(height: int, width: int) -> int:
    """Every so many pixels are enough for a thumbnail."""
    return max(min(height, width) // 144, 1)


def thumbnail(glimpse: Tensor) -> np.ndarray:
    """Of RGB [h, w, C] in 0..1, as uint8 [C, 18, 32]: small enough to keep for every frame."""
    pooled = np.fmin(np.fmax(np.moveaxis(glimpse.float().cpu().numpy(), -1, 0), 0), 1)  # which also drops NaN
    for axis, count in enumerate(THUMBNAIL, 1):
        edges = np.arange(count + 1) * pooled.shape[axis] // count
        sizes = np.diff(edges).clip(1).reshape(-1, *[1] * (2 - axis))
        pooled = np.add.reduceat(pooled, edges[:-1], axis) / sizes
    return np.ceil(pooled * 255).astype(np.uint8)


def _visible(spots: Sequence[Spot], height: int, width: int) -> np.ndarray:
    stride = sampling_stride(height, width)
    glimpse = torch.zeros(-(-height // stride), -(-width // stride), 1)
    for spot in spots:
        part = spot.matte()[-spot.box.top % stride :: stride, -spot.box.left % stride :: stride]
        top, left = -(-spot.box.top // stride), -(-spot.box.left // stride)
        glimpse[top : top + len(part), left : left + part.shape[1], 0] = part
    return thumbnail(glimpse)[0] == 0


def _shift(earlier: np.ndarray, later: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """By one Lucas-Kanade step, in the thumbnail's pixels. A very fast pan comes out too slow, but still as a pan."""
    inner = visible[1:-1, 1:-1] & visible[:-2, 1:-1] & visible[2:, 1:-1] & visible[1:-1, :-2] & visible[1:-1, 2:]
    mean = (earlier + later) / 2
    slopes = np.stack([mean[:, 2:, 1:-1] - mean[:, :-2, 1:-1], mean[:, 1:-1, 2:] - mean[:, 1:-1, :-2]]) * (inner / 2)
    slopes, change = slopes.reshape(2, -1), (earlier - later)[:, 1:-1, 1:-1].ravel()
    return np.linalg.solve(slopes @ slopes.T + STIFFNESS * np.eye(2), slopes @ change)


def _without_repeats(changes: list[float]) -> list[int]:
    """The indices of the changes, less those of frames that only repeat a picture briefly, as animation's do."""
    kept: list[int] = []
    for repeats, group in itertools.groupby(range(len(changes)), lambda index: changes[index] < REPEATED):
        indices = list(group)
        kept += [] if repeats and len(indices) <= LONGEST_REPEAT else indices
    return kept


def _cuts(changes: list[float]) -> list[int]:
    cuts, indices = [], _without_repeats(changes)
    changes = [changes[index] for index in indices]
    for place, change in enumerate(changes):
        others = np.sort(changes[max(place - NEARBY, 0) : place] + changes[place + 1 : place + 1 + NEARBY])
        # The second largest, since the largest may be another cut.
        if change > (max(SMALLEST_CHANGE, STANDS_OUT * others[-2]) if len(others) > 2 else LONE_CHANGE):
            cuts.append(indices[place] + 1)
    return cuts


def cuts_and_camera(
    thumbnails: Sequence[np.ndarray], matte: Matte, check: Callable[[], None] = lambda: None
) -> tuple[list[int], np.ndarray]:
    """The first frame of each shot after the first, and each frame's move in pixels [T, 2]. `check` may cancel."""
    changes, earlier, moves = [], None, np.zeros((len(thumbnails), 2))
    unmasked = functools.lru_cache(1)(_visible)  # a still mask's frames share their spots
    for index, small in enumerate(thumbnails):
        check()
        picture, visible = small / np.float32(255), unmasked(tuple(matte.spots[index]), matte.height, matte.width)
        if earlier is not None:
            both = visible & earlier[1]
            changes.append(float(np.abs(picture - earlier[0])[:, both].mean()) if both.mean() >= LEAST_VISIBLE else 0.0)
            moves[index] = _shift(earlier[0], picture, both)
        earlier = picture, visible
    moves[cuts := _cuts(changes)] = 0
    return cuts, moves * matte.shape[1:] / THUMBNAIL
