"""Train the miniature's DiT: the host's own Wan model, with MiniMax-Remover's inputs."""

import random
from collections.abc import Sequence
from unittest import mock

import comfy.ops
import torch
from comfy.ldm.wan.model import WanModel

from yose.dit.bvi import select
from yose.dit.diffsim import DiffSim
from yose.dit.fold import Fold
from yose.dit.sparse import sparse_forward
from yose.host.models.minimax import remove_text_layers
from yose.host.patch.kernels import block_inputs, rotate
from yose.training.loop import Example, Sample, collate, draw, flow_loss, noisy

from .optimise import optimise

WIDTH, FFN, BLOCKS = 256, 512, 3
BATCH = 8
SHIFT = 3.0
CPU = torch.device("cpu")
# The first dimension of each RoPE axis within a head, and how sharply each head starts out attending along it.
TIME, ROW, COLUMN = 0, 44, 86
LOCALITY = ({ROW: 2.8, COLUMN: 2.8}, {TIME: 1.3, ROW: 1.5, COLUMN: 1.5})


def _fresh() -> WanModel:
    """One head starts out looking at the same place in all frames, and the other at its neighbours."""
    dit = WanModel(in_dim=48, dim=WIDTH, ffn_dim=FFN, num_heads=2, num_layers=BLOCKS, operations=comfy.ops.manual_cast)
    remove_text_layers(dit)
    with torch.no_grad():
        for name, p in dit.named_parameters():
            if name.endswith("weight"):
                p.normal_(std=p[0].numel() ** -0.5) if p.ndim > 1 else p.fill_(1)
            else:
                p.zero_()
        dit.time_projection[1].weight *= 0.1
        dit.time_embedding[2].weight *= 0.2
        dit.head.head.weight *= 0.1
        dit.patch_embedding.bias.normal_(std=0.5)
        for block in dit.blocks:
            block.modulation[0, [2, 5]] = 0.5
            attention = block.self_attn
            for layer, norm in ((attention.q, attention.norm_q), (attention.k, attention.norm_k)):
                layer.weight *= 0.5
                for head, axes in enumerate(LOCALITY):
                    for axis, gain in axes.items():
                        fast = slice(128 * head + axis, 128 * head + axis + 12, 2)
                        layer.bias[fast], layer.weight[fast], norm.weight[fast] = 4.0, 0.0, gain
    return dit


def _positions(rng: random.Random, grid: torch.Size) -> torch.Tensor:
    """RoPE positions for two clips side by side. Random gaps prepare small clips' weights for large ones."""
    frames, rows, columns = grid
    time = torch.tensor([rng.choice([1, 1, 2, 5]) for _ in range(frames)]).cumsum(0)
    first = torch.stack(torch.meshgrid(time, torch.arange(rows), torch.arange(columns), indexing="ij"), -1)
    apart = torch.tensor([0, rng.randint(-30, 30), columns + rng.randint(3, 50)])
    return torch.cat([first, first + apart], 2).flatten(0, 2).float()


def _batch(examples: Sequence[Example], key: str) -> Sample:
    batch = collate([draw(examples, f"{key} {slot}", SHIFT) for slot in range(BATCH)], CPU)
    sigma = torch.where(torch.rand(BATCH // 2) < 0.15, 1.0, batch.sigma[: BATCH // 2])
    return batch._replace(sigma=sigma.repeat(2))  # clips that lie side by side share a timestep


def _dense_loss(dit: WanModel, examples: Sequence[Example], key: str) -> torch.Tensor:
    batch, rng = _batch(examples, key), random.Random(key)
    positions = torch.stack([_positions(rng, batch.core.shape[1:]) for _ in range(BATCH // 2)])
    x = torch.cat(torch.cat([noisy(batch), batch.condition], 1).chunk(2), -1).bfloat16()
    with mock.patch("comfy.ldm.wan.model.apply_rope1", rotate):  # a third faster, and it has a backward
        freqs = dit.rope_embedder(positions).movedim(1, 2)
        velocity = torch.cat(dit.forward_orig(x, batch.sigma[: len(x)] * 1000, None, freqs=freqs).chunk(2, -1))
    everywhere = batch._replace(core=torch.ones_like(batch.core))
    return (flow_loss(velocity, batch) + 0.3 * flow_loss(velocity, everywhere)).mean()


def _sparse_loss(dit: WanModel, diffsim: DiffSim, examples: Sequence[Example], key: str) -> torch.Tensor:
    batch = _batch(examples, key)
    x = torch.cat([noisy(batch), batch.condition], 1).bfloat16()
    with torch.autocast("cpu", enabled=False):  # the fold chooses its own types
        step = block_inputs(dit, x, batch.sigma * 1000, None, dit.rope_encode(*x.shape[2:], dtype=torch.float32), {})
        return flow_loss(sparse_forward(dit, x, step, select(batch.core, CPU), Fold(diffsim.terms())), batch).mean()


def train_dense(examples: Sequence[Example], minutes: float) -> WanModel:
    torch.manual_seed(0)
    dit = _fresh()
    optimise(dit, lambda step: _dense_loss(dit, examples, str(step)), minutes, rate=2e-3)
    return dit


def train_both_ways(
    dit: WanModel, diffsim: DiffSim, pixel: Sequence[Example], cell: Sequence[Example], minutes: float
) -> None:
    """Make two steps in three sparse. Trained densely alone, a model this small loses 1 dB to simulated context."""

    def loss(step: int) -> torch.Tensor:
        key = f"both {step}"
        return _sparse_loss(dit, diffsim, cell, key) if step % 3 else _dense_loss(dit, pixel, key)

    optimise(torch.nn.ModuleList([dit, diffsim]), loss, minutes, rate=7e-4)
