"""The whole job, from frames to frames, four ways at equal steps.

On a CPU the clip keeps its size and the models shrink by the same factor of about 60: one DiT block of the 30 for 6
steps of the 12, and a VAE 12 channels wide instead of 96. A run whose steps are all dense does one, and counts it
six times. FLOPs are always those of the full-size job at 12 steps.
"""

import argparse
import dataclasses
from pathlib import Path

import torch
from matplotlib.figure import Figure

from devtools.demo import DOWNLOADS, fetch_published
from devtools.evaluate import psnr
from devtools.seeded import seeded_diffsim, seeded_minimax, seeded_vae
from yose.dit.plain import Plain
from yose.files import download
from yose.grid import TOKEN
from yose.host.measure import GB, measure
from yose.host.models.families import architecture_of, describe_architecture, load_diffsim
from yose.host.models.minimax import MINIMAX, load_minimax
from yose.host.patch.patcher import patch_model
from yose.host.vae.loading import load_vae
from yose.masks.embedding import NEARLY_ALL, Masks

from .support import clips, flops, recipes
from .support.tables import hardware, header, row

RECIPES = {"dense": recipes.dense, "reference": recipes.reference, "crop": recipes.crop, "ours": recipes.ours}
STAGES = ("encode", "sample", "decode")
FULL_STEPS = 12
TARGETS = {"1%": "3x reference", "5%": "2x reference, 5x dense", "20%": "1.3x reference", "100%": "1x dense"}


def options(parser: argparse.ArgumentParser) -> None:
    clips.options(parser)
    parser.add_argument("--published", action="store_true", help="download and use the real weights, and report PSNR")
    parser.add_argument("--plot", type=Path, default=Path("job.png"), help="where to write time against mask share")


def _models(published: bool) -> recipes.Models:
    if published:
        (dit, vae_path), weights = fetch_published(), MINIMAX.published
        if not (path := DOWNLOADS / "yose" / weights.filename).exists():
            download(weights.url, path, weights.sha256)
        dense = load_minimax(dit)
        sparse = patch_model(dense, load_diffsim(path, dense))
        return recipes.Models(dense, sparse, load_vae(vae_path), FULL_STEPS)
    blocks, width, steps = (30, 96, FULL_STEPS) if torch.cuda.is_available() else (1, 12, 6)
    dense, vae = seeded_minimax(blocks=blocks), seeded_vae(width)
    if width < 96:  # a narrow VAE is far slower in the stock layout than a real one, so the baselines get ours
        torch.nn.utils.convert_conv3d_weight_memory_format(vae.first_stage_model, torch.channels_last_3d)
    return recipes.Models(dense, patch_model(dense, seeded_diffsim(architecture_of(dense))), vae, steps)


def _flops(recipe: str, masks: Masks) -> list[float]:
    """Full-size TFLOP of each stage."""
    frames, height, width = masks.pixel.shape
    if recipe == "ours":
        sparse = bool(masks.selected.float().mean() <= NEARLY_ALL)
        (encode, decode), step = flops.our_vae(masks, sparse), flops.dit_step(masks.core | (not sparse))
    elif recipe == "reference":
        (encode, decode), step = flops.stock_vae((frames, height, width)), flops.dit_step(masks.core, Plain)
        encode *= 3
    else:
        height, width = recipes.crop_box(masks).size if recipe == "crop" else (height, width)
        encode, decode = flops.stock_vae((frames, height, width))
        encode, step = 2 * encode, flops.dit_step(torch.ones(len(masks.core), height // TOKEN, width // TOKEN) > 0)
    return [encode, FULL_STEPS * step, decode]


def _plot(times: dict[str, dict[str, float]], path: Path, weights: str) -> None:
    figure = Figure((6.4, 4), layout="tight")
    axes = figure.subplots()
    for recipe in RECIPES:
        points = [(float(name[:-1]), t[recipe]) for name, t in times.items() if name in clips.DISCS and recipe in t]
        axes.plot([x for x, _ in points], [y for _, y in points], "o-", label=recipe)
    axes.set(xscale="log", xlabel="Mask, % of the frame", ylabel="Seconds", ylim=0, title=f"{weights}, {hardware()}")
    axes.legend()
    figure.savefig(path)


@torch.inference_mode()
def main(args: argparse.Namespace) -> None:
    models, times, notes = _models(args.published), dict[str, dict[str, float]](), {}
    model = describe_architecture(architecture_of(models.dense))
    print(f"{model}, {models.steps} steps; VAE {models.vae.first_stage_model.dim} wide")
    header(
        "Mask", "Recipe", "Encode, s", "Sample, s", "Decode, s", "Other, s", "Total, s", "Peak GB", "Full-size TFLOP"
    )
    dense_times: dict[torch.Size, float] = {}
    for case in clips.cases(args.cases):
        masks, results, times[case.name] = case.masks(), {}, {}
        for name, recipe in RECIPES.items():
            if name == "dense" and case.mask.shape in dense_times and not args.published:
                times[case.name][name] = dense_times[case.mask.shape]  # its work does not depend on the mask
            elif case.name != "100%" or name in ("dense", "ours"):
                stages = recipes.Stages()
                all_dense = name in ("dense", "crop") or case.name == "100%"
                repeats = models.steps if all_dense and models.steps < FULL_STEPS else 1
                with measure() as total:
                    results[name] = recipe(dataclasses.replace(models, steps=models.steps // repeats), case, stages)
                total.seconds += (repeats - 1) * stages.seconds["sample"]
                stages.seconds["sample"] *= repeats
                parts = [stages.seconds[stage] for stage in STAGES]
                work = " + ".join(f"{count:.0f}" for count in _flops(name, masks))
                row(case.name, name, *parts, total.seconds - sum(parts), total.seconds, total.peak / GB, work)
                times[case.name][name] = total.seconds
        dense_times[case.mask.shape] = times[case.name]["dense"]
        if args.published:
            notes[case.name] = f"{psnr(results['ours'], results['dense'], case.mask > 0.5):.1f} dB"
    header("Mask", "Against dense", "Against the reference", "Against a crop", "Target", "PSNR to dense in the mask")
    for name, seconds in times.items():
        gains = [f"{seconds[other] / seconds['ours']:.2f}x" if other in seconds else "" for other in list(RECIPES)[:3]]
        row(name, *gains, TARGETS.get(name, ""), notes.get(name, "needs --published"))
    _plot(times, args.plot, "Published weights" if args.published else "Seeded weights")
