"""Make a ComfyUI checkout importable from a script. Inside ComfyUI none of this runs."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

TORCH_ATTENTION = "--use-pytorch-cross-attention"  # the host's default on a GPU; its CPU default is slower


def add_host(folder: Path, flags: Sequence[str]) -> None:
    """Call it with the host's command-line `flags` before importing `yose.host`, which picks the device."""
    if not (folder / "comfy").is_dir():
        raise FileNotFoundError(f"{folder} holds no ComfyUI (no `comfy` folder).")
    sys.path.insert(0, str(folder))
    options = importlib.import_module("comfy.cli_args")
    options.parser.parse_args([*flags, TORCH_ATTENTION], options.args)
