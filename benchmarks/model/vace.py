"""Sampling VACE and SVOR at 1.3B's width on 832x480, with seeded weights, against the dense model.

Each kind of pass is timed in the host's sampler, and a run's time is the sum over its default schedule and guidance.
The host merges SVOR's LoRAs into the weights, so its passes are VACE's.
"""

import argparse
import math
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from devtools.seeded import seeded_diffsim, seeded_vace
from yose.dit.cache import AUTO, dense_steps, warm_up
from yose.dit.diffsim import Architecture
from yose.host.measure import GB
from yose.host.models.families import architecture_of, describe_architecture
from yose.host.models.svor import SVOR
from yose.host.patch.budget import cache_bytes
from yose.host.patch.patcher import patch_model

from ..support.steps import disc_masks, time_steps
from ..support.tables import STANDARD, header, row

STEPS = 20
TARGETS = "Targets at 5%: our nodes 2.7x, drop-in 2.3x, DiffSim 7x, and SVOR with `fast` 3.5x. At 20%: drop-in 1.7x."
MODELS = {"1.3B": Architecture("vace", 1536, 30, 15), "14B": Architecture("vace", 5120, 40, 8)}


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--blocks", type=int, default=30 if torch.cuda.is_available() else 2)
    parser.add_argument("--frames", type=int, default=STANDARD[0])
    parser.add_argument("--drop-in", type=float, nargs="*", default=[0.05, 0.2], help="its masks' shares")


def _skip_dense_attention(attention: Any, q: Tensor, k: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return q if q.shape == k.shape else attention(q, k, *args, **kwargs)


def _gain(baseline: float, dense: list[float], sparse: float, dense_at: Collection[int], guided: int = STEPS) -> str:
    """`dense` is the time of a dense pass in the first steps, and then of any later one."""
    times = [dense[min(step, len(dense) - 1)] if step in dense_at else sparse for step in range(STEPS)]
    return f"{2 * STEPS * baseline / (sum(times) + sum(times[:guided])):.2f}x"


def main(args: argparse.Namespace) -> None:
    stock, shape = seeded_vace(blocks=args.blocks), (args.frames, *STANDARD[1:])
    time_steps(stock, disc_masks(0.05, (5, 128, 128)), 1, encoded=False)  # warm up
    masks, cached = disc_masks(0.05, shape), patch_model(stock, None, "1")
    baseline = time_steps(stock, masks, 1, encoded=False)[0].seconds
    print(describe_architecture(architecture_of(stock)), "in", stock.model.get_dtype_inference())
    print(f"{args.frames} frames. A dense pass takes {baseline:.2f} s")
    header("Route", "Mask", "Pass that fills the cache, s", "Sparse pass, s", f"{STEPS} steps")
    schedule, guided = dense_steps(AUTO, STEPS, True), math.ceil(SVOR.fast_guidance * STEPS)
    filling, sparse = (step.seconds for step in time_steps(cached, masks, 2))
    row("VACE or SVOR, cached context", "5%", filling, sparse, _gain(baseline, [filling], sparse, schedule))
    thin, sparse = (step.seconds for step in time_steps(cached, masks, 2, fast=True))
    row("VACE, `fast`", "5%", thin, sparse, _gain(baseline, [thin], sparse, schedule))
    row("SVOR, `fast`", "5%", thin, sparse, _gain(baseline, [thin], sparse, schedule, guided))
    finding = [baseline] * (warm_up(STEPS) - 1) + [thin]
    row("SVOR, `fast` and `shadows`", "5%", thin, sparse, _gain(baseline, finding, sparse, schedule, guided))
    sparse = time_steps(patch_model(stock, seeded_diffsim(architecture_of(stock))), masks, 1)[0].seconds
    row("DiffSim", "5%", "", sparse, _gain(baseline, [], sparse, ()))
    # A dense pass costs the same at any mask, so now it only has to fill the cache.
    cached.model_options["transformer_options"]["optimized_attention_override"] = _skip_dense_attention
    for share in args.drop_in:
        sparse = time_steps(cached, disc_masks(share, shape), 2, encoded=False)[1].seconds
        row(
            "Drop-in",
            f"{share:.0%}",
            filling,
            sparse,
            _gain(baseline, [filling], sparse, dense_steps(AUTO, STEPS, False)),
        )
    print(f"\n{TARGETS}")
    header("Model", "Cache at a 5% mask in 16 bits, GB", "With guidance")
    outer = int((~disc_masks(0.05).selected).sum())
    for name, model in MODELS.items():
        row(name, *(cache_bytes(model, outer, samples, 1, torch.bfloat16) / GB for samples in (1, 2)))
