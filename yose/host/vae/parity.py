"""Check the mask-aware VAE against the host's own, once per VAE, on a tiny clip."""

import weakref
from dataclasses import dataclass
from typing import Any

import comfy.model_management as management
import torch
from comfy.sd import VAE
from torch import Tensor

from ...grid import CELL, enlarge
from ..memory import out_of_memory
from .decoder import decode_cells
from .encoder import encode_edits
from .pieces import chunks, flat_frames, frames_of

GRID = (9, 2, 14)  # cells: enough frames to use every cache twice, and wider than the flat tile
MARKS = {torch.float32: 0.005, torch.float16: 0.01, torch.bfloat16: 0.05}  # relative errors that are only rounding


@dataclass(frozen=True)
class Parity:
    mark: float
    error: float = float("nan")
    failure: str = ""

    @property
    def passed(self) -> bool:
        return self.error <= self.mark

    def __str__(self) -> str:
        return self.failure or f"relative error {self.error:.1e}"


_known: "weakref.WeakKeyDictionary[Any, Parity]" = weakref.WeakKeyDictionary()


def _error(ours: Tensor, stock: Tensor) -> Tensor:
    return (ours.float() - stock.float()).norm() / stock.float().norm()


def _worst_error(model: Any, like: Tensor) -> float:
    cells = torch.zeros(GRID, dtype=torch.bool)
    for frame in range(1, len(cells)):  # an object that appears, and moves
        cells[frame, 0, 2 + frame] = True
    inside, generator = enlarge(cells, CELL)[..., None], torch.Generator().manual_seed(0)
    base, other = torch.rand(2, *inside.shape[:3], 3, generator=generator) * 2 - 1
    edit, marked = torch.where(inside, other, base), torch.where(inside, other, -1)
    ours = encode_edits(model, frames_of(base), [frames_of(edit)], cells, False, like, lambda done: None)[1:]
    ours += encode_edits(model, flat_frames(-1.0), [frames_of(marked)], cells, True, like, lambda done: None)
    stock = [model.encode(video.to(like).movedim(-1, 0)[None]) for video in (edit, marked)]
    errors = list(map(_error, ours, stock))
    for pieces, frames in zip(decode_cells(model, stock[0], cells), chunks(model.decode(stock[0]), 2), strict=True):
        errors += [_error(values, frames[(..., *box.slices)]) for box, values in pieces]
    return float(torch.stack(errors).max())


@torch.no_grad()
def measure_parity(vae: VAE) -> Parity:
    mark = MARKS.get(vae.vae_dtype, MARKS[torch.float32])
    with management.cuda_device_context(vae.device):
        management.load_models_gpu([vae.patcher], force_full_load=vae.disable_offload)
        like = torch.empty(0, dtype=vae.vae_dtype, device=vae.device)
        try:
            return Parity(mark, _worst_error(vae.first_stage_model, like))
        except Exception as error:
            if out_of_memory(error) or isinstance(error, management.InterruptProcessingException):
                raise
            return Parity(mark, failure=f"{type(error).__name__}: {error}")


def parity(vae: VAE) -> Parity:
    if vae.first_stage_model not in _known:
        _known[vae.first_stage_model] = measure_parity(vae)
    return _known[vae.first_stage_model]
