"""Sampling VACE at 1.3B's width on 81x480x832, with seeded weights, against stock VACE.

Each kind of step is timed in the host's sampler, and a run's time is the sum over its default schedule.
"""

import argparse
from typing import Any

import torch
from torch import Tensor

from devtools.seeded import seeded_diffsim, seeded_vace
from yose.dit.cache import AUTO, dense_steps
from yose.dit.diffsim import Architecture
from yose.host.measure import GB
from yose.host.models.families import architecture_of, describe_architecture
from yose.host.patch.budget import cache_bytes
from yose.host.patch.patcher import patch_model

from ..support.steps import disc_masks, time_steps
from ..support.tables import header, row

STEP_COUNTS = (20, 6)
CASES = (("our nodes", 0.05, 2.7), ("drop-in", 0.05, 2.3), ("DiffSim", 0.05, 7), ("drop-in", 0.2, 1.7))
MODELS = {"1.3B": Architecture("vace", 1536, 30, 15), "14B": Architecture("vace", 5120, 40, 8)}


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--blocks", type=int, default=30 if torch.cuda.is_available() else 2)


def _skip_dense_attention(attention: Any, q: Tensor, k: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return q if q.shape == k.shape else attention(q, k, *args, **kwargs)


def main(args: argparse.Namespace) -> None:
    stock = seeded_vace(blocks=args.blocks)
    time_steps(stock, disc_masks(0.05, (5, 128, 128)), 1, encoded=False)  # warm up
    baseline = time_steps(stock, disc_masks(0.05), 1, encoded=False)[0].seconds
    print(describe_architecture(architecture_of(stock)), "in", stock.model.get_dtype_inference())
    print(f"A stock step takes {baseline:.2f} s")
    header("Route", "Mask", "Dense step, s", "Sparse step, s", "20 steps", "Target", "6 steps")
    filling = 0.0  # the time of a dense step that fills the cache
    for route, share, target in CASES:
        masks, encoded = disc_masks(share), route != "drop-in"
        if route == "DiffSim":
            dense, sparse = (
                0.0,
                time_steps(patch_model(stock, seeded_diffsim(architecture_of(stock))), masks, 1)[0].seconds,
            )
            counts = [0 for _ in STEP_COUNTS]
        else:
            model = patch_model(stock, None, "1")
            if filling:  # a dense step costs the same at any mask, so now it only has to fill the cache
                model.model_options["transformer_options"]["optimized_attention_override"] = _skip_dense_attention
            first, sparse = (step.seconds for step in time_steps(model, masks, 2, encoded))
            dense = filling = filling or first
            counts = [len(dense_steps(AUTO, steps, encoded)) for steps in STEP_COUNTS]
        gains = [n * baseline / (k * dense + (n - k) * sparse) for n, k in zip(STEP_COUNTS, counts, strict=True)]
        row(route, f"{share:.0%}", dense or "", sparse, f"{gains[0]:.2f}x", f"{target}x", f"{gains[1]:.2f}x")
    header("Model", "Cache at a 5% mask in 16 bits, GB", "With guidance")
    outer = int((~disc_masks(0.05).selected).sum())
    for name, shape in MODELS.items():
        row(name, *(cache_bytes(shape, outer, samples, 1, torch.bfloat16) / GB for samples in (1, 2)))
