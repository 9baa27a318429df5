"""Fill PSNR and time of the miniature, a test and demo model, on held-out scenes with a clean plate."""

import argparse

from devtools.evaluate import fill_psnr, load_miniature, prefill_psnr, shuffled
from yose.host.measure import measure
from yose.host.patch.patcher import patch_model

from ..support.tables import header, row


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scenes", type=int, default=9)


def main(args: argparse.Namespace) -> None:
    dense, vae, diffsim = load_miniature()
    models = {"dense": dense, "DiffSim": patch_model(dense, diffsim), "cached context": patch_model(dense, None)}
    fill_psnr(dense, vae, 1)  # warm up
    scores = {}
    header("Steps", *(f"{name}: dB, s a clip" for name in models))
    for steps in (6, 12, 20):
        cells = []
        for name, model in models.items():
            with measure() as run:
                scores[name, steps] = fill_psnr(model, vae, args.scenes, steps=steps)
            cells.append(f"{scores[name, steps]:.2f}, {run.seconds / args.scenes:.2f}")
        row(steps, *cells)
    sparse = scores["DiffSim", 12]
    header("Check", "dB", "Target")
    row("DiffSim over the prefill", sparse - prefill_psnr(dense, vae, args.scenes), "1 or more")
    row(
        "Cost of shuffling outer tokens", sparse - fill_psnr(shuffled(models["DiffSim"]), vae, args.scenes), "1 or more"
    )
    row("DiffSim over dense", sparse - scores["dense", 12], "-0.5 or more")
    row("Cached context over dense, 20 steps", scores["cached context", 20] - scores["dense", 20], "-0.5 or more")
