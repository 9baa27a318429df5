"""The supported families, and finding the one that a model or a file belongs to."""

from pathlib import Path

from comfy.model_patcher import ModelPatcher

from ...dit.diffsim import Architecture, DiffSim
from ...dit.diffsim_file import read_diffsim
from ...files import tensor_shapes
from ..names import source_name
from .family import Family
from .minimax import MINIMAX
from .svor import SVOR
from .vace import VACE

FAMILIES = (MINIMAX, SVOR, VACE)  # the first that recognises a model has it
SUPPORTED = ", ".join(f"{family.title} (from {family.loader})" for family in FAMILIES)


def family_of(model: ModelPatcher) -> Family:
    for family in FAMILIES:
        if family.recognises(model):
            return family
    raise ValueError(f"{source_name(model)} is a {type(model.model).__name__} model. YOSE supports {SUPPORTED}.")


def architecture_of(model: ModelPatcher) -> Architecture:
    return family_of(model).architecture(model.model.diffusion_model)


def describe_architecture(architecture: Architecture) -> str:
    title = next((family.title for family in FAMILIES if family.name == architecture.family), architecture.family)
    control = f" and {architecture.control_blocks} control blocks" if architecture.control_blocks else ""
    return f"{title} of width {architecture.width} with {architecture.blocks} blocks{control}"


def load_model(path: Path) -> ModelPatcher:
    """For scripts, which have no loader node."""
    expected = f"{MINIMAX.title} or {VACE.title}"
    keys = tensor_shapes(path, expected)
    for family in FAMILIES:
        if family.recognises_file(keys):
            return family.load(path)
    raise ValueError(f"{path.name} is another kind of model. Expected {expected}.")


def load_diffsim(path: Path, model: ModelPatcher) -> DiffSim:
    """Open DiffSim weights for this model, or refuse them and name both."""
    diffsim, architecture = read_diffsim(path, unlabelled=MINIMAX.name), architecture_of(model)
    if diffsim.architecture != architecture:
        held, given = map(describe_architecture, (diffsim.architecture, architecture))
        raise ValueError(f"{path.name} holds DiffSim weights for {held}, but the model is {given}.")
    return diffsim
