"""Train the miniature's VAE: the host's Wan 2.1 VAE at a twelfth of its width."""

import random

import comfy.latent_formats
import torch
import torch.nn.functional as F
from comfy.ldm.wan.vae import AttentionBlock, Resample, ResidualBlock, WanVAE

from .optimise import optimise
from .scenes import crossing_disc, scene

WIDTH = 8
LATENT_NOISE = 0.08  # makes the decoder forgive the DiT's small errors


class _Nothing(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> float:
        return 0.0


def empty_vae() -> WanVAE:
    vae = WanVAE(dim=WIDTH, z_dim=16, temperal_downsample=[False, True, True]).requires_grad_(False)
    torch.nn.utils.convert_conv3d_weight_memory_format(vae, torch.channels_last_3d)
    return torch.nn.utils.convert_conv2d_weight_memory_format(vae, torch.channels_last)


def _fresh() -> WanVAE:
    """A VAE that starts as a shallow, nearly linear autoencoder, which trains in minutes."""
    vae = empty_vae()
    for module in vae.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Conv3d):
            module.weight.normal_(std=0.02 * module.weight[0].numel() ** -0.5)
            centre = module.weight[:, :, -1] if module.weight.ndim == 5 else module.weight
            taps = centre.shape[-1]
            centre += torch.nn.init.orthogonal_(torch.empty(centre.shape[:2]))[..., None, None] / taps**2
            module.get_parameter("bias").zero_()
    for module in vae.modules():
        if isinstance(module, ResidualBlock):
            module.residual[-1].weight.zero_()
        if isinstance(module, Resample) and hasattr(module, "time_conv"):  # start as the identity in time
            weight = module.time_conv.weight
            weight[:, :, -1, 0, 0] = torch.eye(module.dim).repeat(len(weight) // module.dim, 1)
    for layer in (vae.encoder.conv1, vae.decoder.conv1):  # a constant part lets the norms keep magnitudes
        layer.bias.normal_(std=0.7)
    vae.requires_grad_(True)
    for module in vae.modules():
        if isinstance(module, AttentionBlock):  # off, so that small training crops carry over to any size
            module.requires_grad_(False).proj.weight.zero_()
    return vae


def _clip(rng: random.Random, frames: int, size: int) -> torch.Tensor:
    clip = scene(rng.randrange(10**8), frames, size, size, pan=rng.choice([0, 0, 1, 2.5]))
    if rng.random() < 0.25:  # holed and mask videos go through the encoder too
        hole = crossing_disc(frames, size, size, rng.uniform(0.05, 0.3), rng.uniform(-1, 1))[..., None]
        clip = torch.where(hole, rng.uniform(0.3, 0.6), clip) if rng.random() < 0.7 else hole.float().expand_as(clip)
    return clip * 2 - 1


def train_vae(minutes: float) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    rng, vae = random.Random(0), _fresh()

    def loss(step: int) -> torch.Tensor:
        batch, frames, size = [(8, 5, 48), (5, 9, 48), (4, 5, 72), (3, 17, 48)][step % 4]
        clips = torch.stack([_clip(rng, frames, size) for _ in range(batch)]).permute(0, 4, 1, 2, 3)
        latent = vae.encode(clips).float()
        decoded = vae.decode(latent + LATENT_NOISE * torch.randn_like(latent)).float()
        return F.smooth_l1_loss(decoded, clips, beta=0.05) + 0.004 * latent.square().mean()

    # Most of the learning is in the resampling layers, and steps are six times faster without the residual branches.
    branches = {block: block.residual for block in vae.modules() if isinstance(block, ResidualBlock)}
    for block in branches:
        block.residual = torch.nn.Sequential(_Nothing())
    optimise(vae, loss, 0.6 * minutes, rate=1.8e-3)
    for block, branch in branches.items():
        block.residual = branch
    optimise(vae, loss, 0.4 * minutes, rate=2.5e-4)
    # The host normalises latents with Wan 2.1's statistics, so fold their inverse into the 1x1 layers.
    wan = comfy.latent_formats.Wan21()
    mean, deviation = wan.latents_mean.flatten(), wan.latents_std.flatten()
    vae.requires_grad_(False)
    vae.conv1.weight[:16] *= deviation.view(-1, 1, 1, 1, 1)
    vae.conv1.bias[:16] = vae.conv1.bias[:16] * deviation + mean
    vae.conv2.weight /= deviation.view(1, -1, 1, 1, 1)
    vae.conv2.bias -= vae.conv2.weight.flatten(1) @ mean
    return dict(vae.state_dict())
