"""One batched training step at real width on 17x480x832 with 5% masks and seeded weights: folded against unfolded."""

import argparse
from unittest import mock

import torch

from devtools.seeded import seeded_diffsim, seeded_minimax
from yose.dit.fold import Fold
from yose.dit.plain import Plain
from yose.host.measure import GB, measure
from yose.host.models.families import architecture_of
from yose.host.training.frozen import frozen
from yose.training.loop import Example, Trainer, TrainingSettings

from ..support.steps import disc_masks, random_latent
from ..support.tables import header, row

SHAPE = (17, 480, 832)
BATCH = 4


def options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--blocks", type=int, default=30 if torch.cuda.is_available() else 2)


def main(args: argparse.Namespace) -> None:
    model, best = seeded_minimax(blocks=args.blocks), {}
    masks = [disc_masks(0.05, SHAPE, travel) for travel in (0.0, 0.04, 0.08, 0.12)]  # around the standard disc's speed
    examples = [Example(random_latent(m, 16)[0], random_latent(m, 32)[0], m.core) for m in masks]
    print(f"A batch of {BATCH}, {args.blocks} blocks in {model.model.get_dtype_inference()}; the better of two steps")
    header("Form", "Seconds", "Peak GB")
    with frozen(model, None) as velocity:
        for name, source in (("unfolded", Plain), ("folded", Fold)):
            diffsim = seeded_diffsim(architecture_of(model)).requires_grad_().to(model.load_device)
            steps = Trainer(velocity, diffsim, TrainingSettings(2, BATCH), model.model.get_dtype_inference()).steps(
                examples
            )
            results = []
            for _ in range(2):
                with mock.patch("yose.training.loop.Fold", source), measure() as result:
                    next(steps)
                results.append(result)
            best[name] = min(result.seconds for result in results)
            row(name, best[name], max(result.peak for result in results) / GB)
    print(f"\nFolded is {best['unfolded'] / best['folded']:.2f}x as fast. The target is 2x.")
