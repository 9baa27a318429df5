"""Find hard cuts, from thumbnails with the masked objects left out."""

from collections.abc import Callable, Sequence

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ..masks.matte import Matte

THUMBNAIL = (18, 32)
SMALLEST_CHANGE = 0.04  # mean absolute, in 0..1
STANDS_OUT = 2.5  # times the change that motion makes nearby
LONE_CHANGE = 0.15  # when there are too few frames to compare with
NEARBY = 5  # frames
LEAST_VISIBLE = 0.05  # of the frame


def sampling_stride(height: int, width: int) -> int:
    """Every so many pixels are enough for a thumbnail."""
    return max(min(height, width) // 144, 1)


def thumbnail(glimpse: Tensor) -> np.ndarray:
    """Of RGB [h, w, C] in 0..1, as uint8 [C, 18, 32]: small enough to keep for every frame."""
    pooled = F.adaptive_avg_pool2d(glimpse.float().cpu().nan_to_num().clamp(0, 1).movedim(-1, 0), THUMBNAIL)
    return pooled.mul_(255).ceil_().byte().numpy().copy()


def find_cuts(thumbnails: Sequence[np.ndarray], matte: Matte, check: Callable[[], None] = lambda: None) -> list[int]:
    """The first frame of each shot after the first. `check` may raise, to cancel."""
    changes, earlier, stride = [], None, sampling_stride(matte.height, matte.width)
    for index, small in enumerate(thumbnails):
        check()
        picture = small / np.float32(255)
        visible = thumbnail(matte.frame(index)[::stride, ::stride, None])[0] == 0
        if earlier is not None:
            both = visible & earlier[1]
            changes.append(float(np.abs(picture - earlier[0])[:, both].mean()) if both.mean() >= LEAST_VISIBLE else 0.0)
        earlier = picture, visible
    cuts = []
    for index, change in enumerate(changes):
        others = np.sort(changes[max(index - NEARBY, 0) : index] + changes[index + 1 : index + 1 + NEARBY])
        # The second largest, since the largest may be another cut and the median may be a repeated frame.
        if change > (max(SMALLEST_CHANGE, STANDS_OUT * others[-2]) if len(others) > 2 else LONE_CHANGE):
            cuts.append(index + 1)
    return cuts
