"""Turn one pass's frames and masks into each family's conditioning and a background latent."""

import comfy.model_management as management
import torch
from comfy.model_patcher import ModelPatcher
from comfy.sd import VAE
from torch import Tensor

from ...fill.holes import Hole, cut_hole
from ...fill.prefill import prefill
from ...grid import pad_clip, resize
from ...limits import check_aspect
from ...masks.embedding import NEARLY_ALL, Masks, selected_latents
from ...video.clip import clip_shape
from ..models.conditioning import KEY, Encoded, Latent
from ..models.families import family_of
from ..models.family import Conditioning, Family
from ..patch.patcher import is_simulated
from ..progress import Progress
from ..vae.loading import check_vae
from ..vae.masked import encode_alike, encode_on_flat


def check_inputs(model: ModelPatcher, vae: VAE, positive: Conditioning | None, reference: Tensor | None) -> None:
    check_vae(vae)
    family = family_of(model)
    if family.takes_prompt and positive is None:
        raise ValueError(f"{family.title} needs a prompt: connect `positive`, describing the scene without the object.")
    if reference is not None and not family.takes_reference:
        raise ValueError(f"{family.title} takes no reference image. Disconnect `reference_image`, or use VACE.")


def fit_reference(reference: Tensor | None, height: int, width: int) -> Tensor | None:
    """A painted clean frame at the clip's size, [1, H, W, 3]."""
    if reference is None:
        return None
    check_aspect("reference image", clip_shape(reference)[1:], (height, width))
    return resize(reference[0, ..., :3], (height, width))[None]


def padded_rgb(images: Tensor, copy: bool = True) -> Tensor:
    """Frames as padded float32 RGB in 0..1, on the compute device. Without `copy`, they may be overwritten."""
    return pad_clip(images[..., :3].to(management.get_torch_device(), torch.float32, copy=copy)).clamp_(0, 1)


def model_video(images: Tensor, copy: bool = True) -> Tensor:
    """The same in -1..1, as the VAE takes them."""
    return padded_rgb(images, copy).mul_(2).sub_(1)


def encode_clip(
    vae: VAE, family: Family, hole: Hole, video: Tensor, filled: Tensor | None, masks: Masks, progress: Progress
) -> tuple[Tensor, Tensor]:
    """The 32 conditioning channels of a `model_video`, and the latent of `filled` (of the holed video if None).

    The hole is cut into `video`, which `filled` equals outside the block mask. The second half of the conditioning
    is MiniMax-Remover's mask video, or VACE's reactive video, which is all grey once the object is greyed out.
    """
    marked = cut_hole(video, masks, hole)
    videos = [video] if filled is None else [video, filled]
    latents = encode_alike(vae, videos, masks.cells, lambda done: progress.tick(0.8 * done))
    inside, outside = family.marking
    second = marked.to(torch.int8).mul_(int(inside - outside)).add_(int(outside))[..., None]
    cells = masks.cells & (inside != outside)
    flat = encode_on_flat(vae, second.expand_as(video), outside, cells, lambda done: progress.tick(0.8 + 0.2 * done))
    return torch.cat([latents[0], flat], 1), latents[-1]


def encode(
    model: ModelPatcher,
    vae: VAE,
    images: Tensor,
    masks: Masks,
    progress: Progress,
    prefilled: Tensor | None = None,
    positive: Conditioning | None = None,
    negative: Conditioning | None = None,
    reference: Tensor | None = None,
) -> tuple[Conditioning, Conditioning, Latent, int]:
    """Positive, negative, the LATENT, and how many latent frames a reference image [1, H, W, 3] put first."""
    family = family_of(model)
    hole = family.hole(is_simulated(model))
    images = images[..., :3].to(management.get_torch_device())
    video, core, filled = model_video(images), masks.core[None], None
    if masks.selected.float().mean() > NEARLY_ALL:
        core = torch.ones_like(core)  # then nothing reads the background, which saves its encode
    elif prefilled is None:
        filled = model_video(prefill(images, masks), copy=False)
    else:
        filled = model_video(prefilled)
        torch.where(masks.cell_pixels(video.device)[..., None], filled, video, out=filled)
    latents, background = encode_clip(vae, family, hole, video, filled, masks, progress)

    still = None if reference is None else vae.encode(pad_clip(reference[..., :3]))
    if still is not None:
        background = torch.cat([still.to(background), background], 2)
        core = torch.cat([torch.zeros_like(core[:, :1]), core], 1)
    encoded = Encoded(core, family, hole, background)
    condition = family.condition(latents, masks, still) | {KEY: encoded}
    negative = negative or [[torch.zeros_like(embedding), values] for embedding, values in positive or []]
    latent = {"samples": background, "noise_mask": selected_latents(core)[:, None].to(background), KEY: encoded}
    positive, negative = (family.conditioning(text, condition) for text in (positive, negative))
    return positive, negative, latent, int(still is not None)
