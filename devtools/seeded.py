"""Models of any size with seeded weights, opened by the loaders that users run. `import_host` must have run."""

import functools
import tempfile
from pathlib import Path

import comfy.ops
import comfy.sd
import torch
from comfy.ldm.wan.model import VaceWanModel, WanModel
from comfy.ldm.wan.vae import WanVAE
from comfy.model_patcher import ModelPatcher

from yose.dit.diffsim import Architecture, DiffSim
from yose.files import write_tensors
from yose.host.models.minimax import load_minimax, remove_text_layers
from yose.host.vae.loading import load_vae

_scratch = functools.cache(tempfile.TemporaryDirectory)  # lives, with the files that models reload, until exit


def seeded_file(name: str, module: torch.nn.Module) -> Path:
    """A file of weights in the shapes of `module` that keep activations near unit size."""
    generator, weights = torch.Generator().manual_seed(0), {}
    for key, tensor in module.state_dict().items():
        z = torch.randn(tensor.shape, generator=generator)
        if key.endswith("gamma") or (key.endswith("weight") and z.ndim == 1):
            weights[key] = 1 + 0.1 * z
        else:
            weights[key] = z * (z[0].numel() ** -0.5 if key.endswith("weight") else 0.1)
    path = Path(tempfile.mkdtemp(dir=_scratch().name)) / f"{name}.safetensors"
    write_tensors(path, weights)
    return path


def _sizes(width: int, ffn: int, blocks: int) -> dict[str, object]:
    sizes = {"dim": width, "ffn_dim": ffn, "num_heads": width // 128, "num_layers": blocks}
    return {**sizes, "device": "meta", "operations": comfy.ops.disable_weight_init}


def seeded_minimax(width: int = 1536, ffn: int = 8960, blocks: int = 30) -> ModelPatcher:
    dit = WanModel(in_dim=48, **_sizes(width, ffn, blocks))
    remove_text_layers(dit)
    return load_minimax(seeded_file("seeded_minimax", dit))


def vace_file(width: int = 1536, ffn: int = 8960, blocks: int = 30) -> Path:
    """VACE with a control block for every second block, as in the 1.3B model."""
    return seeded_file(
        "seeded_vace", VaceWanModel(vace_layers=blocks // 2, vace_in_dim=96, **_sizes(width, ffn, blocks))
    )


def seeded_vace(width: int = 1536, ffn: int = 8960, blocks: int = 30) -> ModelPatcher:
    return comfy.sd.load_diffusion_model(str(vace_file(width, ffn, blocks)))


def seeded_vae(width: int = 96) -> comfy.sd.VAE:
    return load_vae(seeded_file("seeded_vae", WanVAE(dim=width, z_dim=16, temperal_downsample=[False, True, True])))


def seeded_diffsim(architecture: Architecture, form: str = "published", shift: float = 1.0) -> DiffSim:
    """DiffSim weights with every term in play."""
    diffsim, generator = DiffSim(architecture, form, shift).requires_grad_(False), torch.Generator().manual_seed(1)
    for name, parameter in diffsim.named_parameters():
        size = {"scale_shift": 0.02, "part_a": 0.03 / architecture.width**0.5}.get(name, 0.2)
        parameter.add_(torch.randn(parameter.shape, generator=generator), alpha=size)
    return diffsim


def seeded_prompt(seed: int, tokens: int = 512) -> list[list[object]]:
    """Conditioning in the shape that Wan's text encoder gives."""
    return [[torch.randn(1, tokens, 4096, generator=torch.Generator().manual_seed(seed)), {}]]
