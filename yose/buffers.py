"""Clip-sized tensors in RAM.

NumPy asks Linux for huge pages and torch does not, so filling a new window of frames takes 40 ms instead of 600.
"""

import math

import numpy as np
import torch
from torch import Tensor


def zeros(shape: tuple[int, ...], dtype: torch.dtype = torch.float32, device: torch.device | None = None) -> Tensor:
    if (device is not None and device.type != "cpu") or 0 in shape:
        return torch.zeros(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.zeros(math.prod(shape) * dtype.itemsize, np.uint8)).view(dtype).view(shape)


def copied(values: Tensor, device: torch.device | None = None) -> Tensor:
    return zeros(values.shape, values.dtype, device or values.device).copy_(values)


class Scratch:
    """Room for one window's frames after another. New memory is slow to touch, on a virtual machine above all."""

    def __init__(self) -> None:
        self._values = np.empty(0, np.float32)

    def take(self, *shape: int) -> np.ndarray:
        """It holds anything, and is valid until the next call."""
        if len(self._values) < math.prod(shape):
            self._values = np.empty(math.prod(shape), np.float32)
        return self._values[: math.prod(shape)].reshape(shape)
