"""Naming a connected model or VAE in a message."""

from pathlib import Path

from comfy.model_patcher import ModelPatcher


def source_name(patcher: ModelPatcher) -> str:
    """The name of the file that a model or VAE came from, for errors."""
    reload = patcher.cached_patcher_init
    return Path(str(reload[1][0])).name if reload else "The connected input"
