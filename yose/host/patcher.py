"""Make a clone of a model sparse. The patch holds no tensors of a run: those live in a `Run`, which ends with it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import folder_paths
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from .. import diffsim_file
from ..cache import AUTO, dense_steps
from ..diffsim import FULL_MINIMAX, DiffSim
from ..files import download
from ..sparse import sparse_forward
from .kernels import make_step
from .models import flow_sampling, shape_of
from .run import KEY, Call, Patch, apply_model, outer_sample, prepare_sampling

FOLDER = "yose"
CACHED = "cached context"


def register_folder() -> None:
    folder_paths.add_model_folder_path(FOLDER, str(Path(folder_paths.models_dir) / FOLDER), is_default=True)
    folder_paths.folder_names_and_paths[FOLDER][1].add(".safetensors")


def diffsim_folder() -> Path:
    return Path(folder_paths.get_folder_paths(FOLDER)[0])


def diffsim_choices() -> list[str]:
    return [AUTO, CACHED, *folder_paths.get_filename_list(FOLDER)]


def choose_diffsim(model: ModelPatcher, choice: str) -> DiffSim | None:
    """The DiffSim weights for one of `diffsim_choices`, or None for cached context."""
    shape = shape_of(model)
    if choice == CACHED or (choice == AUTO and shape != FULL_MINIMAX):
        return None
    if choice == AUTO:
        choice = diffsim_file.PUBLISHED_NAME
        if folder_paths.get_full_path(FOLDER, choice) is None:
            download(diffsim_file.PUBLISHED_URL, diffsim_folder() / choice, diffsim_file.PUBLISHED_SHA256)
    return diffsim_file.load_diffsim(Path(folder_paths.get_full_path_or_raise(FOLDER, choice)), shape)


def patch_of(model: ModelPatcher) -> Patch | None:
    return model.get_attachment(KEY)


def _forward(
    dit: Any, x: Tensor, t: Tensor, context: Tensor | None, yose_call: Call | None = None, **kwargs: Any
) -> Tensor:
    """Replaces `forward_orig`. The call is an argument because the host's compile node ignores transformer_options."""
    dit = yose_call.dit if yose_call else dit  # a clone may hold a reloaded model
    if yose_call is None or yose_call.sparse is None:
        return type(dit).forward_orig(dit, x, t, context, **kwargs)
    controls = []
    if "vace_context" in kwargs:
        controls = list(zip(kwargs["vace_context"].unbind(1), kwargs["vace_strength"], strict=True))
    step = make_step(dit, x, t, context, kwargs["freqs"], kwargs["transformer_options"])
    velocity = sparse_forward(dit, x, step, *yose_call.sparse, controls)
    yose_call.ran = True
    return velocity


def patch_model(model: ModelPatcher, diffsim: DiffSim | None, schedule: str = AUTO) -> ModelPatcher:
    """A sparse clone that takes its outer context from `diffsim`, or from dense steps on `schedule`."""
    shape = shape_of(model)
    dense_steps(schedule, 1, True)  # refuse a bad schedule now, not at sampling
    if patch_of(model):
        raise ValueError("This model has been through YOSE Model Patcher already. Use one Patcher.")
    patch, clone = Patch(shape, diffsim, schedule), model.clone()
    clone.set_attachments(KEY, patch)
    clone.add_object_patch("diffusion_model.forward_orig", functools.partial(_forward, model.model.diffusion_model))
    wrappers: dict[str, Callable[..., Any]] = {
        WrappersMP.OUTER_SAMPLE: functools.partial(outer_sample, patch),
        WrappersMP.PREPARE_SAMPLING: prepare_sampling,
        WrappersMP.APPLY_MODEL: apply_model,
    }
    for kind, wrapper in wrappers.items():
        clone.add_wrapper_with_key(kind, KEY, wrapper)
    if diffsim is not None:
        clone.add_object_patch("model_sampling", flow_sampling(model, diffsim.shift))
    return clone
