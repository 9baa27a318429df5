"""What a decoded frame carries besides its samples. Nothing else in the pack may read `frame.side_data`."""

from enum import Enum
from typing import Any

import av
import numpy as np

from .filters import Filters

ICC_PROFILE = "ICC_PROFILE"


def side_data(frame: av.VideoFrame) -> dict[str, bytes]:
    """By FFmpeg's names. An ICC profile is listed without its bytes.

    Before version 19, PyAV frees the name of a PNG's profile twice once `side_data` has been read, which kills the
    process. So FFmpeg's own filter looks for the profile, and PyAV sees only a copy of the frame that has none.
    """
    held: Any = Filters([f"sidedata=mode=delete:type={ICC_PROFILE}"])(frame).side_data
    entries = (held[item] if isinstance(item, Enum) else item for item in held)  # PyAV 16 yields entries, not keys
    found = {entry.type.name: bytes(entry) for entry in entries}
    try:
        Filters([f"sidedata=mode=select:type={ICC_PROFILE}"])(frame)
    except BlockingIOError:  # the filter let no frame through
        return found
    return found | {ICC_PROFILE: b""}


def display_matrix(frame: av.VideoFrame) -> list[int] | None:
    """How a player turns and mirrors the frame: FFmpeg's 3x3 fixed-point matrix, row by row."""
    data = side_data(frame).get("DISPLAYMATRIX")
    return np.frombuffer(data, np.int32).tolist() if data else None


def is_mirrored(frame: av.VideoFrame) -> bool:
    """Such a frame is upright once it has been flipped top to bottom and then given its `turns`.

    FFmpeg takes a matrix's rotation from where it sends the x axis, so all that a mirror adds is a reversed y axis.
    """
    matrix = display_matrix(frame)
    return matrix is not None and matrix[0] * matrix[4] < matrix[1] * matrix[3]
