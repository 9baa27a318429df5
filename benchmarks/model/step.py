"""One DiT step of MiniMax-Remover at real width on 81x480x832, with seeded weights, against the host's dense one."""

import argparse
from unittest import mock

import torch

from devtools.seeded import seeded_diffsim, seeded_minimax
from yose.dit.plain import Plain
from yose.host.measure import GB
from yose.host.models.families import architecture_of
from yose.host.patch.patcher import patch_model

from ..support.steps import disc_masks, time_steps
from ..support.tables import header, row

TARGETS = {0.01: 20, 0.05: 9, 0.2: 3.3, 10: 1}  # the last disc covers the frame


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--blocks", type=int, default=30 if torch.cuda.is_available() else 1)


def main(args: argparse.Namespace) -> None:
    dense = seeded_minimax(blocks=args.blocks)
    sparse = patch_model(dense, seeded_diffsim(architecture_of(dense)))
    time_steps(dense, disc_masks(0.05, (5, 128, 128)), 1)  # warm up
    baseline = min(time_steps(dense, disc_masks(0.05), 2), key=lambda step: step.seconds)
    print(f"{args.blocks} blocks in {dense.model.get_dtype_inference()}; the better of two steps")
    header("Mask", "Selected", "Seconds", "Speed-up", "Target", "Unfolded", "Peak GB")
    row("dense", "100%", baseline.seconds, "", "", "", baseline.peak / GB)
    for share, target in TARGETS.items():
        masks = disc_masks(share)
        ours, unfolded = min(time_steps(sparse, masks, 2), key=lambda step: step.seconds), ""
        if share < 1:
            with mock.patch("yose.host.patch.wrappers.Fold", Plain):
                unfolded = f"{baseline.seconds / min(step.seconds for step in time_steps(sparse, masks, 2)):.1f}x"
        selected, gain = masks.selected.float().mean(), baseline.seconds / ours.seconds
        row(
            f"{min(share, 1):.0%}",
            f"{selected:.1%}",
            ours.seconds,
            f"{gain:.2f}x",
            f"{target}x",
            unfolded,
            ours.peak / GB,
        )
