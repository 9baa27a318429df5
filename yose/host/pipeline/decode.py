"""From a sampled latent to colour-matched pixels."""

import torch
from comfy.sd import VAE
from torch import Tensor

from ...fill.colour import cell_colours, match_colour
from ...fill.fusion import fuse_latents
from ...grid import pad_clip
from ...masks.embedding import Masks
from ..models.conditioning import KEY, Latent
from ..progress import Progress
from ..vae.masked import decode_into


def decode_fill(vae: VAE, latent: Latent, images: Tensor, masks: Masks, progress: Progress) -> Tensor:
    """The fill [T, H, W, 3], in RAM. It is the model's wherever the matte reaches."""
    if KEY not in latent:
        raise ValueError("This latent has no background. Sample the LATENT that YOSE Encode gives.")
    frames, white = len(masks.core), latent[KEY].white
    # A reference image's latent frame comes first, whether or not it has been trimmed.
    samples, background = (x[:, :, -frames:].cpu() for x in (latent["samples"], latent[KEY].background))
    core = latent[KEY].core[0, -frames:]
    if samples.shape != background.shape or core.shape != masks.core.shape or (masks.core & ~core).any():
        raise ValueError("The latent was made for another clip or mask. Give this node what YOSE Encode was given.")
    fused = fuse_latents(samples[0], background[0], core)[None]
    fill = pad_clip(images[..., :3].to("cpu", torch.float32) / white).nan_to_num_(0, 1, 0)
    source = cell_colours(fill)
    decode_into(vae, fused, masks.changed | masks.band, fill, progress.tick)
    match_colour(fill, source, masks)
    if not fill.sum().isfinite():
        raise RuntimeError("The decode holds NaN. Likely causes: a VAE in fp16 (try --bf16-vae), or a damaged file.")
    fill = fill[: images.shape[0], : images.shape[1], : images.shape[2]]
    return fill.mul_(white) if white > 1 else fill
