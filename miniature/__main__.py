"""Train the miniature, a test and demo model: its VAE, its DiT, then its DiffSim weights. It takes about an hour."""

import dataclasses
import logging
import os
from pathlib import Path

import torch

from yose.host_path import add_host

VAE_MINUTES, DENSE_MINUTES, BOTH_WAYS_MINUTES = 10, 22, 9  # of one core
EXAMPLE_GROUPS = 100  # of 18 examples, for each kind of hole
DIFFSIM_STEPS, DIFFSIM_RATE = 150, 1.5e-4
ABOUT = {"about": "YOSE's miniature: a test and demo model, not for real footage."}


def main() -> None:
    add_host(Path(os.environ["COMFYUI_DIR"]), ["--cpu"])
    from yose.dit.diffsim import Architecture, DiffSim
    from yose.dit.diffsim_file import save_diffsim
    from yose.files import write_tensors
    from yose.host.models.minimax import MINIMAX, load_minimax

    from . import files
    from .diffsim import fit
    from .dit import BLOCKS, SHIFT, WIDTH, train_both_ways, train_dense
    from .examples import LARGER, make_examples
    from .vae import train_vae

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)
    torch.set_num_threads(1)
    vae = {key: value.half() for key, value in train_vae(VAE_MINUTES).items()}
    pixel, cell = make_examples(vae, EXAMPLE_GROUPS, "pixel", 0), make_examples(vae, EXAMPLE_GROUPS, "cell", 1)
    dit, diffsim = (
        train_dense(pixel + cell, DENSE_MINUTES),
        DiffSim(Architecture(MINIMAX.name, WIDTH, BLOCKS), shift=SHIFT),
    )
    train_both_ways(dit, diffsim, pixel, cell, BOTH_WAYS_MINUTES)
    write_tensors(files.VAE, vae, ABOUT)
    write_tensors(files.DIT, dit.half().state_dict(), ABOUT)
    larger = make_examples(vae, 14, "cell", 2, LARGER)
    recipe = fit(load_minimax(files.DIT), diffsim, larger, DIFFSIM_STEPS, DIFFSIM_RATE)
    save_diffsim(files.DIFFSIM, diffsim, dataclasses.asdict(recipe) | ABOUT)


if __name__ == "__main__":
    main()
