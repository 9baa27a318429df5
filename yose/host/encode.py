"""Turn one pass's frames and masks into each family's conditioning and a background latent."""

import comfy.latent_formats
import comfy.model_management as management
import torch
from comfy.model_patcher import ModelPatcher
from comfy.sd import VAE
from torch import Tensor

from ..clip import clip_shape
from ..grid import PATCH, enlarge, pad_clip
from ..holes import Hole, cut_hole, vace_mask
from ..mask_input import ASPECT_TOLERANCE
from ..masks import NEARLY_ALL, Masks, dilate
from ..prefill import prefill
from ..windows import resize
from .conditioning import KEY, Conditioning, Encoded, Latent
from .models import shape_of
from .patcher import patch_of
from .progress import Progress
from .vae import check_vae, encode_alike, encode_on_flat

BLACK, GREY = -1.0, 0.0


def check_inputs(model: ModelPatcher, vae: VAE, positive: Conditioning | None, reference: Tensor | None) -> None:
    check_vae(vae)
    if shape_of(model).family == "vace":
        if positive is None:
            raise ValueError("VACE needs a prompt: connect `positive`, describing the scene without the object.")
    elif reference is not None:
        raise ValueError("MiniMax-Remover takes no reference image. Disconnect `reference_image`, or use VACE.")


def fit_reference(reference: Tensor | None, height: int, width: int) -> Tensor | None:
    """A painted clean frame at the clip's size, [1, H, W, 3]."""
    if reference is None:
        return None
    _, h, w = clip_shape(reference)
    if abs(w * height / (h * width) - 1) > ASPECT_TOLERANCE:
        raise ValueError(
            f"The reference image is {w}x{h} and the clip is {width}x{height}: their aspect ratios differ."
        )
    return resize(reference[0, ..., :3], (height, width))[None]


def padded_rgb(images: Tensor, copy: bool = True) -> Tensor:
    """Frames as padded float32 RGB in 0..1, on the compute device. Without `copy`, they may be overwritten."""
    return pad_clip(images[..., :3].to(management.get_torch_device(), torch.float32, copy=copy)).clamp_(0, 1)


def model_video(images: Tensor, copy: bool = True) -> Tensor:
    """The same in -1..1, as the VAE takes them."""
    return padded_rgb(images, copy).mul_(2).sub_(1)


def encode_clip(
    vae: VAE, family: str, hole: Hole, video: Tensor, filled: Tensor | None, masks: Masks, progress: Progress
) -> tuple[Tensor, Tensor]:
    """The 32 conditioning channels of a `model_video`, and the latent of `filled` (of the holed video if None).

    The hole is cut into `video`, which `filled` equals outside the block mask. The second half of the conditioning
    is MiniMax-Remover's mask video, or VACE's reactive video, which is all grey once the object is greyed out.
    """
    marked = cut_hole(video, masks, hole)
    videos = [video] if filled is None else [video, filled]
    latents = encode_alike(vae, videos, masks.block, lambda done: progress.tick(0.8 * done))
    if family == "vace":
        second, level, blocks = video.new_full((), GREY), GREY, torch.zeros_like(masks.block)
    else:
        second, level, blocks = marked.to(torch.int8).mul_(2).sub_(1)[..., None], BLACK, masks.block
    flat = encode_on_flat(vae, second.expand_as(video), level, blocks, lambda done: progress.tick(0.8 + 0.2 * done))
    return torch.cat([latents[0], flat], 1), latents[-1]


def _behind(frame: Tensor, clip: Tensor) -> Tensor:
    return torch.cat([frame.to(clip), clip], 2)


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
    family, patch = shape_of(model).family, patch_of(model)
    hole = patch.hole if patch else "pixel"
    images = images[..., :3].to(management.get_torch_device())
    video, core, filled = model_video(images), masks.core[None], None
    if masks.selected.float().mean() > NEARLY_ALL:
        core = torch.ones_like(core)  # then nothing reads the background, which saves its encode
    elif prefilled is None:
        filled = model_video(prefill(images, masks), copy=False)
    else:
        filled = model_video(prefilled)
        torch.where(masks.block_pixels(video.device)[..., None], filled, video, out=filled)
    condition, background = encode_clip(vae, family, hole, video, filled, masks, progress)

    if family == "vace":
        mask = vace_mask(masks.pixel).to(condition)
        if reference is not None:
            still = vae.encode(pad_clip(reference[..., :3]))
            blank = comfy.latent_formats.Wan21().process_out(torch.zeros_like(still))
            condition, background = _behind(torch.cat([still, blank], 1), condition), _behind(still, background)
            mask = _behind(torch.zeros_like(mask[:, :, :1]), mask)
            core = torch.cat([torch.zeros_like(core[:, :1]), core], 1)
        lists = {"vace_frames": condition, "vace_mask": mask, "vace_strength": 1.0}
    encoded = Encoded(core, hole, background)

    def conditioned(text: Conditioning | None) -> Conditioning:
        if family == "minimax":  # it has no text layers
            return [[torch.zeros(1, 1, 1), {"concat_latent_image": condition, KEY: encoded}]]
        text = text or [[torch.zeros_like(embedding), values] for embedding, values in positive or []]
        return [  # our context goes first, where DiffSim looks for the holed video
            [embedding, {**values, KEY: encoded} | {key: [ours, *values.get(key, [])] for key, ours in lists.items()}]
            for embedding, values in text
        ]

    noise_mask = enlarge(dilate(core), PATCH)[:, None].to(background)
    latent = {"samples": background, "noise_mask": noise_mask, KEY: encoded}
    return conditioned(positive), conditioned(negative), latent, int(reference is not None)
