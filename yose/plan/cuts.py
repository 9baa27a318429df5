"""Find hard cuts, from thumbnails with the masked objects left out."""

from collections.abc import Iterable

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ..masks.matte import Matte
from ..video.clip import sampling_stride

THUMBNAIL = (18, 32)
SMALLEST_CHANGE = 0.04  # mean absolute, in 0..1
STANDS_OUT = 2.5  # times the change that motion makes nearby
LONE_CHANGE = 0.15  # when there are too few frames to compare with
NEARBY = 5  # frames
LEAST_VISIBLE = 0.05  # of the frame


def _thumbnail(frame: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d(frame.float().movedim(-1, 0), THUMBNAIL)


def find_cuts(frames: Iterable[Tensor], matte: Matte) -> list[int]:
    """The first frame of each shot after the first, given every frame [h, w, 3] in 0..1, at any size."""
    changes, earlier, stride = [], None, sampling_stride(matte.height, matte.width)
    for index, frame in enumerate(frames):
        picture = _thumbnail(frame.cpu().nan_to_num().clamp(0, 1))
        visible = _thumbnail(matte.frame(index)[::stride, ::stride, None])[0] == 0
        if earlier is not None:
            both = visible & earlier[1]
            enough = both.float().mean() >= LEAST_VISIBLE
            changes.append(float((picture - earlier[0])[:, both].abs().mean()) if enough else 0.0)
        earlier = picture, visible
    cuts = []
    for index, change in enumerate(changes):
        others = np.sort(changes[max(index - NEARBY, 0) : index] + changes[index + 1 : index + 1 + NEARBY])
        # The second largest, since the largest may be another cut and the median may be a repeated frame.
        if change > (max(SMALLEST_CHANGE, STANDS_OUT * others[-2]) if len(others) > 2 else LONE_CHANGE):
            cuts.append(index + 1)
    return cuts
