from typing import Any

from comfy_api.latest import io

from ..yose.dit.diffsim import FORMS
from ..yose.host.folders import folder_fingerprint, input_folder
from ..yose.host.progress import Progress
from ..yose.host.training.fitting import Training
from ..yose.host.training.folders import train_and_save, trained_files
from ..yose.training.examples import ExampleSettings
from ..yose.training.loop import TrainingSettings
from .inputs import CATEGORY, VAE, extra, take
from .shown import shown


class Train(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSETrain",
            display_name="Train YOSE DiffSim",
            category=CATEGORY,
            description="Trains DiffSim weights for a model on ordinary clips. The model itself is not changed.",
            is_output_node=True,
            inputs=[
                io.Model.Input("model", tooltip="MiniMax-Remover, VACE or SVOR, with any LoRAs that you will use."),
                VAE,
                io.String.Input("folder", default="clips", tooltip="A folder of clips under input/. No masks needed."),
                io.Int.Input("steps", default=TrainingSettings.steps, min=1, max=1_000_000, tooltip="Optimiser steps."),
                io.String.Input(
                    "filename_prefix", default="diffsim", tooltip="Under models/yose. A number is added to it."
                ),
                io.Conditioning.Input("positive", optional=True, tooltip="VACE and SVOR: the prompt for every clip."),
                io.Combo.Input("form", options=list(FORMS), **extra("published has more terms than the paper's.")),
                io.Int.Input("batch", default=TrainingSettings.batch, min=1, max=1024, **extra("Samples per step.")),
                io.Int.Input(
                    "micro_batch",
                    default=TrainingSettings.micro_batch,
                    min=1,
                    max=1024,
                    **extra("Samples in memory at once."),
                ),
                io.Float.Input(
                    "rate",
                    default=TrainingSettings.rate,
                    min=1e-7,
                    max=1.0,
                    step=1e-6,
                    round=False,
                    **extra("AdamW's learning rate."),
                ),
                io.Int.Input(
                    "examples",
                    default=ExampleSettings.examples,
                    min=1,
                    max=8192,
                    **extra("Masked stretches to encode and keep in RAM."),
                ),
                io.Int.Input(
                    "frames", default=ExampleSettings.frames, min=1, max=81, step=4, **extra("Per stretch: 4n+1.")
                ),
                io.Int.Input(
                    "width",
                    default=ExampleSettings.width,
                    min=32,
                    max=1920,
                    step=16,
                    **extra("Clips are fitted to it."),
                ),
                io.Int.Input(
                    "height",
                    default=ExampleSettings.height,
                    min=32,
                    max=1920,
                    step=16,
                    **extra("Clips are fitted to it."),
                ),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=2**31 - 1,
                    control_after_generate=False,
                    **extra("Picks masks and noise."),
                ),
            ],
            outputs=[
                io.String.Output("filename", tooltip="The saved file, as YOSE Model Patcher lists it."),
                io.Image.Output("loss_plot", tooltip="The loss of each step."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, folder: str | None = None, filename_prefix: str | None = None, **inputs: Any) -> Any:
        return folder and folder_fingerprint(folder), trained_files.fingerprint(filename_prefix)

    @classmethod
    def execute(cls, folder: str, filename_prefix: str, **inputs: Any) -> io.NodeOutput:
        settings, cutting, progress = take(TrainingSettings, inputs), take(ExampleSettings, inputs), Progress()
        training = Training(folder=input_folder(folder), settings=settings, cutting=cutting, **inputs)
        name = train_and_save(training, filename_prefix, progress)
        return io.NodeOutput(name, progress.picture, ui=shown(progress))
