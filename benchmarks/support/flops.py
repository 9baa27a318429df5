"""FLOPs of the full-size models, counted by running the real code on tensors that hold no data."""

import dataclasses
import functools
from collections.abc import Callable

import comfy.ops
import torch
from comfy.ldm.wan.model import WanModel
from comfy.ldm.wan.vae import WanVAE
from torch.utils.flop_counter import FlopCounterMode

from yose.dit.bvi import select
from yose.dit.diffsim import DiffSim
from yose.dit.fold import Fold
from yose.dit.plain import Plain
from yose.dit.sparse import sparse_forward
from yose.grid import CELL, STRIDE
from yose.host.models.minimax import FULL_MINIMAX, remove_text_layers
from yose.host.patch.kernels import block_inputs, rotate
from yose.host.vae.decoder import decode_cells
from yose.host.vae.encoder import encode_edits
from yose.host.vae.pieces import frames_of
from yose.masks.embedding import Masks

META = torch.device("meta")
TERA = 1e12
Shape = tuple[int, int, int]


@torch.no_grad()
def _count(work: Callable[[], object], convolutions: bool) -> float:
    with FlopCounterMode(display=False) as counter:
        work()
    counts = counter.get_flop_counts()["Global"]
    return (counts[torch.ops.aten.convolution] if convolutions else sum(counts.values())) / TERA


@functools.cache
def _vae() -> WanVAE:
    with META:
        return WanVAE(dim=96, z_dim=16, temperal_downsample=[False, True, True])


def _video(frames: int, height: int, width: int) -> torch.Tensor:
    return torch.empty(1, 3, frames, height, width, device=META)


def _latent(frames: int, height: int, width: int, channels: int = 16) -> torch.Tensor:
    return torch.empty(1, channels, frames // STRIDE + 1, height // CELL, width // CELL, device=META)


@functools.cache
def stock_vae(shape: Shape) -> tuple[float, float]:
    """Convolution TFLOP of one stock encode and one stock decode."""
    return _count(lambda: _vae().encode(_video(*shape)), True), _count(lambda: _vae().decode(_latent(*shape)), True)


def our_vae(masks: Masks, background: bool = True) -> tuple[float, float]:
    """Convolution TFLOP of our encodes for MiniMax-Remover, and of our decode."""
    like = torch.empty(0, device=META)
    video = frames_of(like.new_empty(*masks.pixel.shape, 3))

    def encode() -> None:
        encode_edits(_vae(), video, [video] * background, masks.cells, False, like, lambda done: None)
        encode_edits(_vae(), video, [video], masks.cells, True, like, lambda done: None)

    latent = _latent(*masks.pixel.shape)
    return _count(encode, True), _count(lambda: list(decode_cells(_vae(), latent, masks.changed | masks.band)), True)


def dit_step(core: torch.Tensor, source: type[Plain] = Fold) -> float:
    """TFLOP of one MiniMax-Remover step on `core` [t, h, w]. A core that is all true is a dense step."""
    dit = WanModel(
        in_dim=48, dim=1536, ffn_dim=8960, num_heads=12, num_layers=30, device=META, operations=comfy.ops.manual_cast
    )
    remove_text_layers(dit)
    x = torch.empty(1, 48, core.shape[0], 2 * core.shape[1], 2 * core.shape[2], device=META)
    step = block_inputs(dit, x, x.new_empty(1), None, x.new_empty(1, core.numel(), 1, 64, 2, 2), {})
    step, terms = dataclasses.replace(step, rope=rotate), DiffSim(FULL_MINIMAX).terms().to(META)
    return _count(lambda: sparse_forward(dit, x, step, select(core[None], META), source(terms)), False)
