"""Helpers that drive the real host."""

from pathlib import Path

import comfy.latent_formats
import comfy.sample
import comfy.samplers
import torch
from safetensors.torch import load_file, save_file

from devtools.pack import run_node
from yose.grid import enlarge
from yose.host.models.conditioning import KEY, Encoded
from yose.host.models.minimax import MINIMAX
from yose.host.patch.patcher import patch_of
from yose.masks.embedding import dilate

WAN = comfy.latent_formats.Wan21()


def golden(name):
    return load_file(Path(__file__).parent / "golden" / f"{name}.safetensors")


def error(actual, expected, where=None):
    """Relative error, over `where` (which broadcasts) if given."""
    actual, expected = actual.double().cpu(), expected.double().cpu()
    if where is not None:
        where = where.cpu().expand_as(expected)
        actual, expected = actual[where], expected[where]
    return float((actual - expected).norm() / expected.norm())


def load_weights(folders, name, weights, weight_dtype="default"):
    save_file(weights, folders / "models" / "diffusion_models" / f"{name}.safetensors")
    return run_node("YOSELoadMiniMax", unet_name=f"{name}.safetensors", weight_dtype=weight_dtype)[0]


def patch_with(folders, model, tensors):
    save_file(tensors, folders / "models" / "yose" / "given.safetensors")
    return run_node("YOSEModelPatcher", model=model, diffsim="given.safetensors")[0]


def selected_latents(core):
    return enlarge(dilate(core), 2)[:, None]


def minimax_inputs(model, condition, background, core):
    """Conditioning and a LATENT as YOSE Encode makes them, from normalised latents."""
    patch, samples = patch_of(model), WAN.process_out(background)
    encoded = Encoded(core, MINIMAX, patch.hole if patch else "pixel", samples)
    raw = torch.cat([WAN.process_out(half) for half in condition.chunk(2, 1)], 1)
    conditioning = [[torch.zeros(1, 1, 1), {"concat_latent_image": raw, KEY: encoded}]]
    return conditioning, {"samples": samples, "noise_mask": selected_latents(core).float(), KEY: encoded}


@torch.inference_mode()
def probe(model, positive, negative, z, sigma, noise_mask=None, cfg=1.0, steps=1):
    """The velocity at `z` for each of `steps` steps that stand still, through the host's whole sampling stack."""
    velocities = []

    def stand_still(denoise, x, sigmas, extra_args, callback, disable):
        x, s = z.to(x.device), sigma.to(x.device)
        for step in range(steps):
            denoised = denoise(x, s, **extra_args)
            velocities.append(((x - denoised) / s.view(-1, 1, 1, 1, 1)).cpu())
            callback({"i": step, "x": x, "denoised": denoised})
        return x

    sampler, sigmas = comfy.samplers.KSAMPLER(stand_still), torch.linspace(0.9, 0, steps + 1)
    comfy.sample.sample_custom(model, z, cfg, sampler, sigmas, positive, negative, WAN.process_out(z), noise_mask)
    return velocities


def minimax_velocity(model, x, timestep, core):
    conditioning, latent = minimax_inputs(model, x[:, 16:], x[:, :16], core)
    noise_mask = latent["noise_mask"] if patch_of(model) else None
    return probe(model, conditioning, conditioning, x[:, :16], timestep / 1000, noise_mask)[0]


def square(frames, height, width, top, left, side, speed=0):
    mask = torch.zeros(frames, height, width)
    for t in range(frames):
        x = left + round(speed * t)
        mask[t, top : top + side, max(x, 0) : max(x + side, 0)] = 1
    return mask


def assert_only_matte_changed(images, result, matte):
    assert result.shape == images.shape
    assert matte.shape == images.shape[:3]
    assert result.isfinite().all()
    assert torch.equal(result[matte == 0], images[matte == 0])


def patterned(frames, height, width):
    """A still scene of coloured squares, too small for a smooth fill to guess."""
    colours = torch.rand(3, height // 14 + 1, width // 14 + 1, generator=torch.Generator().manual_seed(3))
    plate = torch.nn.functional.avg_pool2d(enlarge(0.15 + 0.7 * colours, 14), 3, 1, 1, count_include_pad=False)
    return plate[:, :height, :width].movedim(0, -1).expand(frames, -1, -1, -1)


def assert_removed(result, clean, mask):
    """The fill is well nearer the truth than the prefill is, which only a model that used other frames can be."""
    matte = run_node("YOSEMaskEmbed", images=clean, mask=mask)[0]
    smooth = run_node("YOSEPrefill", images=clean, yose_mask=matte)[0]
    ours, theirs = ((images[mask > 0] - clean[mask > 0]).abs().mean() for images in (result, smooth))
    print(f"fill {ours:.3f}, prefill {theirs:.3f}")
    assert ours < 0.7 * theirs
