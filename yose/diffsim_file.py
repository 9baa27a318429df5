"""DiffSim files: ours, which describe themselves, and the published checkpoint, which does not."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from .diffsim import DiffSim, Shape
from .files import read_tensors, write_tensors

VERSION = 1
EXPECTED = "DiffSim weights, as Train YOSE DiffSim saves them or as published for MiniMax-Remover"
PUBLISHED_NAME = "minimax-YOSE.safetensors"
PUBLISHED_URL = (
    f"https://github.com/Wucy0519/YOSE-CVPR26/raw/6731a6d4a6d6b2e1f0b45f4e24e8099ff1637348/ckpt/{PUBLISHED_NAME}"
)
PUBLISHED_SHA256 = "368c1b04a39f08f77fe3dbbf0d4642b46e25375a3220cc1c9fbf4e128618a3e7"


def save_diffsim(path: Path, diffsim: DiffSim, training: dict[str, Any]) -> None:
    about = {
        "version": VERSION,
        "form": diffsim.form,
        "model": dataclasses.asdict(diffsim.shape),
        "recipe": {"shift": diffsim.shift, "training": training},
    }
    write_tensors(path, diffsim.state_dict(), {"yose": json.dumps(about)})


def load_diffsim(path: Path, model: Shape) -> DiffSim:
    """Open a file for the given base model, or refuse it and name both."""
    tensors, metadata = read_tensors(path, EXPECTED)
    try:
        if "yose" in metadata:
            about = json.loads(metadata["yose"])
            if about["version"] > VERSION:
                raise ValueError(f"its format is version {about['version']}, so update this node pack")
            shape, form, shift = Shape(**about["model"]), about["form"], float(about["recipe"]["shift"])
        else:
            _, rows, width = tensors["scale_shift"].shape
            shape, form, shift = Shape("minimax", width, rows - 1), "published", 1.0
        if shape == model:
            diffsim = DiffSim(shape, form, shift)
            diffsim.load_state_dict(tensors)
            return diffsim.requires_grad_(False)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"Cannot use {path.name} ({error!r}). Expected {EXPECTED}.") from error
    raise ValueError(f"{path.name} holds DiffSim weights for {shape}, but the model is {model}.")
