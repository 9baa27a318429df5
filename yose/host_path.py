"""Make a ComfyUI checkout importable from a script. Inside ComfyUI none of this runs."""

import importlib
import sys
from pathlib import Path


def add_host(folder: Path, cpu: bool) -> None:
    """Call before importing `yose.host`: the host picks its device and attention on import."""
    if not (folder / "comfy").is_dir():
        raise FileNotFoundError(f"{folder} holds no ComfyUI (no `comfy` folder).")
    sys.path.insert(0, str(folder))
    args = importlib.import_module("comfy.cli_args").args
    args.cpu = cpu
    args.use_pytorch_cross_attention = True  # the host's default on a GPU; its CPU default is slower
