"""Opening a VAE, and refusing one that is not for Wan 2.1."""

from pathlib import Path

import comfy.sd
from comfy.ldm.wan.vae import WanVAE
from comfy.sd import VAE
from comfy.taesd.taehv import TAEHV

from ...files import read_tensors
from ...grid import CHANNELS
from ..names import source_name


def load_vae(path: Path) -> comfy.sd.VAE:
    """For scripts, which have no Load VAE node."""
    vae = comfy.sd.VAE(sd=read_tensors(path, "the Wan 2.1 VAE")[0])
    vae.throw_exception_if_invalid()
    vae.patcher.cached_patcher_init = (comfy.sd.load_vae_patcher, (str(path),))
    return vae


def check_vae(vae: VAE) -> None:
    model = vae.first_stage_model
    wan = isinstance(model, WanVAE) and vae.conv_out_channels == vae.output_channels == 3
    if not (wan or isinstance(model, TAEHV)) or vae.latent_channels != CHANNELS:
        raise ValueError(
            f"{source_name(vae.patcher)} is another kind of VAE. "
            "Expected the Wan 2.1 VAE (wan_2.1_vae.safetensors), or a tiny or light one made for Wan 2.1."
        )
    if getattr(model, "latent_format", None) is not None:  # the host tells the tiny VAEs apart by their type alone
        raise ValueError(
            f"ComfyUI takes {source_name(vae.patcher)} for HunyuanVideo's tiny VAE, because it is stored in fp16, and "
            "would scale Wan's latents wrongly. Use lighttaew2_1.safetensors, or the Wan 2.1 VAE."
        )
