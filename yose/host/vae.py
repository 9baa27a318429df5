"""Mask-aware encode and decode under the host's memory management. Other VAE classes run whole."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import comfy.model_management as management
import torch
from comfy.ldm.wan.vae import WanVAE
from comfy.sd import VAE
from comfy.taesd.taehv import TAEHV
from torch import Tensor

from ..boxes import whole
from ..grid import BLOCK, CHANNELS
from ..masks import dilate
from ..pieces import chunks, paste
from .models import source_name
from .vae_decoder import decode_blocks
from .vae_encoder import FLAT_TILE, encode_edits

Tick = Callable[[float], None]
COARSE_SHARE = 0.2  # of a stock pass's memory: the layers at 1/8 size, and the margins of boxes


def check_vae(vae: VAE) -> None:
    model = vae.first_stage_model
    wan = isinstance(model, WanVAE) and vae.conv_out_channels == vae.output_channels == 3
    if not (wan or isinstance(model, TAEHV)) or vae.latent_channels != CHANNELS:
        raise ValueError(
            f"{source_name(vae.patcher)} is another kind of VAE. "
            "Expected the Wan 2.1 VAE (wan_2.1_vae.safetensors), or a tiny or light one made for Wan 2.1."
        )


def _box_share(blocks: Tensor) -> float:
    """The most of a frame that boxes can cover at once, with the coarse layers."""
    cells = dilate(blocks.any(0, keepdim=True))[0]
    return min(1.0, COARSE_SHARE + float(cells.any(0).float().mean() * cells.any(1).float().mean()))


@contextlib.contextmanager
def _loaded(vae: VAE, memory: float) -> Iterator[None]:
    with management.cuda_device_context(vae.device):
        management.load_models_gpu([vae.patcher], memory_required=memory, force_full_load=vae.disable_offload)
        yield


def _encode(vae: VAE, videos: Sequence[Tensor], blocks: Tensor, flat: bool, tick: Tick) -> list[Tensor]:
    base, *edits = videos
    if type(vae.first_stage_model) is not WanVAE:
        return [vae.encode((video + 1.0) / 2) for video in (edits if flat else videos)]
    stock = vae.memory_used_encode([1, 3, *videos[-1].shape[:3]], vae.vae_dtype)
    with _loaded(vae, stock * ((not flat) + len(edits) * _box_share(blocks))):
        base, *edits = (video.to(vae.device).movedim(-1, 0)[None] for video in (base, *edits))
        latents = encode_edits(vae.first_stage_model, base, edits, blocks, not flat, vae.vae_dtype, tick)
    return [latent.to(vae.output_device, vae.vae_output_dtype()) for latent in latents]


def encode_alike(vae: VAE, videos: Sequence[Tensor], blocks: Tensor, tick: Tick) -> list[Tensor]:
    """The latents of padded videos [T, H, W, 3] in -1..1 that differ only in `blocks` [T, H/8, W/8]."""
    return _encode(vae, videos, blocks, False, tick)


def encode_on_flat(vae: VAE, video: Tensor, level: float, blocks: Tensor, tick: Tick) -> Tensor:
    """The latent of a padded video that has the value `level` everywhere outside `blocks`."""
    tile = torch.full_like(video[:, :FLAT_TILE, :FLAT_TILE], level)
    return _encode(vae, [tile, video], blocks, True, tick)[0]


def decode_into(vae: VAE, latent: Tensor, blocks: Tensor, canvas: Tensor, tick: Tick) -> None:
    """Write the decode of `latent` [1, 16, t, h, w], in 0..1, into `canvas` [T, H, W, 3], at least in `blocks`."""
    if type(vae.first_stage_model) is not WanVAE:
        canvas.copy_(vae.decode(latent)[0])
        return
    frame, targets = whole(*blocks.shape[1:]).finer(BLOCK), chunks(canvas.movedim(-1, 0)[None], 2)
    with _loaded(vae, vae.memory_used_decode(latent.shape, vae.vae_dtype) * _box_share(blocks)):
        stream = decode_blocks(vae.first_stage_model, latent.to(vae.device, vae.vae_dtype), blocks)
        for index, (target, pieces) in enumerate(zip(targets, stream, strict=True)):
            paste(target, frame, [piece._replace(values=vae.process_output(piece.values.float())) for piece in pieces])
            tick(index / len(targets))
