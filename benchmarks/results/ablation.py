"""The paper's ablation on the miniature, a test and demo model: fill PSNR of DiffSim's paper form, over three seeds."""

import argparse
import statistics
from collections import defaultdict
from unittest import mock

from devtools.evaluate import fill_psnr, load_miniature
from miniature.diffsim import fit
from miniature.dit import SHIFT
from miniature.examples import make_examples
from yose.dit.diffsim import DiffSim
from yose.host.models.families import architecture_of
from yose.host.patch.patcher import patch_model

from ..support.tables import header, row

MIXES = {"masked latent alone": 1.0, "noisy residual alone": 0.0, "both": None}  # G, held fixed or learned
SEEDS = (0, 1, 2)


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scenes", type=int, default=4)
    parser.add_argument("--steps", type=int, default=60)


def main(args: argparse.Namespace) -> None:
    model, vae, _ = load_miniature()
    examples, scores = make_examples(vae.get_sd(), 12, "cell", seed=2), defaultdict(list)

    def score(diffsim: DiffSim, seed: int) -> float:
        return fill_psnr(patch_model(model, diffsim.requires_grad_(False)), vae, args.scenes, seed=seed)

    for seed in SEEDS:
        scores["untrained"].append(score(DiffSim(architecture_of(model), "paper", SHIFT), seed))
        for name, mix in MIXES.items():
            diffsim = DiffSim(architecture_of(model), "paper", SHIFT)
            if mix is not None:
                diffsim.G.requires_grad_(False).fill_(mix)
                diffsim.S.data.zero_()  # one input at its own size
            fit(model, diffsim, examples, args.steps, 1e-2, seed)
            scores[name].append(score(diffsim, seed))
        with mock.patch("yose.host.steps.decode.fuse_latents", lambda prediction, *rest: prediction):
            scores["both, without latent fusion"].append(score(diffsim, seed))
            with mock.patch("yose.host.steps.decode.match_colour", lambda *rest: None):
                scores["both, without fusion or colour match"].append(score(diffsim, seed))
    header("DiffSim", *(f"Seed {seed}" for seed in SEEDS), "Mean dB")
    for name, values in scores.items():
        row(name, *values, statistics.mean(values))
