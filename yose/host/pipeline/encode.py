"""Turn one pass's frames and masks into each family's conditioning and a background latent."""

import comfy.model_management as management
import torch
from comfy.model_patcher import ModelPatcher
from comfy.sd import VAE
from torch import Tensor

from ...boxes import Box
from ...fill.holes import Hole, cut_hole, hole_mask
from ...fill.levels import white_level
from ...fill.prefill import prefill
from ...grid import pad_clip, resize
from ...limits import check_aspect
from ...masks.embedding import NEARLY_ALL, Masks, selected_latents
from ...video.memory import clip_shape, unit_floats
from ..models.conditioning import KEY, Encoded, Latent
from ..models.families import family_of
from ..models.family import Conditioning, Family
from ..patch.patcher import is_simulated
from ..progress import Progress
from ..vae.loading import check_vae
from ..vae.masked import encode_alike, encode_on_flat
from ..vae.pieces import Frames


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
    return resize(unit_floats(reference[0, ..., :3]), (height, width))[None]


def model_frames(images: Tensor) -> Frames:
    """Padded RGB in 0..1 as the VAE takes it. The clip stays in RAM, and only what is asked for goes to the card."""

    def frames(span: slice, box: Box) -> Tensor:
        part = images[(span, *box.slices)].to(management.get_torch_device(), torch.float32, copy=True)
        return part.nan_to_num_().clamp_(0, 1).mul_(2).sub_(1)

    return frames


def encode_clip(
    vae: VAE, family: Family, hole: Hole, source: Frames, filled: Frames | None, masks: Masks, progress: Progress
) -> tuple[Tensor, Tensor]:
    """The latents of the holed and the family's second video [1, 32, t, h, w], and the background's.

    The background is the source with `filled` in the cell mask, or without that the holed video.
    """
    inside, outside = family.marking

    def holed(span: slice, box: Box) -> Tensor:  # the base of an encode is always asked for whole
        return cut_hole(source(span, box), masks, hole, span)

    def background(span: slice, box: Box) -> Tensor:
        frames = source(span, box)
        return torch.where(hole_mask(masks, "cell", span, box).to(frames.device), (filled or source)(span, box), frames)

    def second(span: slice, box: Box) -> Tensor:
        return torch.where(hole_mask(masks, hole, span, box), inside, outside).expand(-1, -1, -1, 3)

    latents = encode_alike(
        vae, [holed, background] if filled else [holed], masks.cells, lambda x: progress.tick(0.8 * x)
    )
    marked = masks.cells & (inside != outside)
    flat = encode_on_flat(vae, second, outside, marked, lambda done: progress.tick(0.8 + 0.2 * done))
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
    images, core, filled = pad_clip(images[..., :3]), masks.core[None], None
    if (white := white_level(images, masks)) > 1:
        images = images / white
        prefilled, reference = (x if x is None else x / white for x in (prefilled, reference))
    if masks.selected.float().mean() > NEARLY_ALL:
        core = torch.ones_like(core)  # then nothing reads the background, which saves its encode
    else:
        prefilled = prefill(images, masks, management.get_torch_device()) if prefilled is None else prefilled
        filled = model_frames(pad_clip(prefilled[..., :3]))
    latents, background = encode_clip(vae, family, hole, model_frames(images), filled, masks, progress)
    still = None if reference is None else vae.encode(pad_clip(reference[..., :3]))
    if still is not None:
        background = torch.cat([still.to(background), background], 2)
        core = torch.cat([torch.zeros_like(core[:, :1]), core], 1)
    encoded = Encoded(core, family, hole, background, white)
    condition = family.condition(latents, masks, still) | {KEY: encoded}
    negative = negative or [[torch.zeros_like(embedding), values] for embedding, values in positive or []]
    latent = {"samples": background, "noise_mask": selected_latents(core)[:, None].to(background), KEY: encoded}
    positive, negative = (family.conditioning(text, condition) for text in (positive, negative))
    return positive, negative, latent, int(still is not None)
