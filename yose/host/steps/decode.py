"""From a sampled latent to colour-matched pixels."""

from comfy.sd import VAE
from torch import Tensor

from ...boxes import extent, whole
from ...fill.colour import cell_colours, match_colour
from ...fill.drift import find_anchors, hold
from ...fill.fades import fade_limits, limit
from ...fill.fusion import fuse_latents
from ...grid import PATCH, TOKEN
from ...masks.embedding import Masks
from ..models.conditioning import KEY, Latent
from ..progress import Progress
from ..vae.masked import decode_into


def _decode_box(vae: VAE, latent: Tensor, masks: Masks, canvas: Tensor, white: float, progress: Progress) -> None:
    """`canvas` holds the source's pixels, and gets the fill."""
    wanted = masks.changed | masks.band
    if not wanted.any():
        return
    # Pixels are worked on only around the holes, with room for the colour match's rim.
    box = (extent(wanted.any(0).numpy()).grown(1) & whole(*wanted.shape[1:])).coarser(PATCH)
    near = canvas[(slice(None), *box.finer(TOKEN).slices)]
    source = cell_colours(near.div_(white) if white > 1 else near)
    if not source.isfinite().all():
        source = cell_colours(near.nan_to_num_(0, 1, 0))
    decode_into(vae, latent, wanted, canvas, progress.tick)
    match_colour(near, source, masks.crop(box))
    if not (near.mul_(white) if white > 1 else near).sum().isfinite():
        raise RuntimeError("The decode holds NaN. Likely causes: a VAE in fp16 (try --bf16-vae), or a damaged file.")


def decode_fill(vae: VAE, latent: Latent, frames: Tensor, masks: Masks, progress: Progress) -> None:
    """Write the fill into the padded float32 `frames` [T, H, W, 3], in RAM, wherever the matte reaches."""
    if KEY not in latent:
        raise ValueError("This latent has no background. Sample the LATENT that YOSE Encode gives.")
    count, white = len(masks.core), latent[KEY].white
    # A reference image's latent frame comes first, whether or not it has been trimmed.
    samples, background = (x[:, :, -count:].cpu() for x in (latent["samples"], latent[KEY].background))
    core = latent[KEY].core[0, -count:]
    if samples.shape != background.shape or core.shape != masks.core.shape or (masks.core & ~core).any():
        raise ValueError("The latent was made for another clip or mask. Give this node what YOSE Encode was given.")
    fused = fuse_latents(samples[0], background[0], core)[None]
    thinning, limits, anchors = latent[KEY].thinning, fade_limits(frames, masks), find_anchors(frames, masks)
    for box in thinning.near if thinning else [whole(*core.shape[1:])]:
        part, canvas = masks.crop(box), frames[(slice(None), *box.finer(TOKEN).slices)]
        _decode_box(vae, fused[(..., *box.finer(PATCH).slices)], part, canvas, white, progress)
    hold(frames, anchors)
    limit(frames, masks, limits)
