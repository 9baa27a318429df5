"""DiffSim files: ours, which describe themselves, and the published checkpoint, which does not."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import torch

from ..files import read_tensors, write_tensors
from .diffsim import Architecture, DiffSim

VERSION = 1
EXPECTED = "DiffSim weights, as Train YOSE DiffSim saves them or as published for MiniMax-Remover"


def save_diffsim(path: Path, diffsim: DiffSim, training: dict[str, Any]) -> None:
    about = {
        "version": VERSION,
        "form": diffsim.form,
        "model": dataclasses.asdict(diffsim.architecture),
        "recipe": {"shift": diffsim.shift, "training": training},
    }
    write_tensors(path, diffsim.state_dict(), {"yose": json.dumps(about)})


def read_diffsim(path: Path, unlabelled: str) -> DiffSim:
    """Open a file. One that does not describe itself is taken to be for the family named `unlabelled`."""
    tensors, metadata = read_tensors(path, EXPECTED)
    try:
        if "yose" in metadata:
            about = json.loads(metadata["yose"])
            if about["version"] > VERSION:
                raise ValueError(f"its format is version {about['version']}, so update this node pack")
            architecture, form, shift = Architecture(**about["model"]), about["form"], float(about["recipe"]["shift"])
        else:
            _, rows, width = tensors["scale_shift"].shape
            architecture, form, shift = Architecture(unlabelled, width, rows - 1), "published", 1.0
        with torch.device("meta"):  # nothing is allocated on the word of a header
            diffsim = DiffSim(architecture, form, shift)
        diffsim.load_state_dict({name: value.float().clone() for name, value in tensors.items()}, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"Cannot use {path.name} ({error!r}). Expected {EXPECTED}.") from error
    if "yose" not in metadata:
        diffsim.trained_in = tensors["scale_shift"].dtype
    return diffsim.requires_grad_(False)
