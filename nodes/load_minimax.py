from pathlib import Path

import folder_paths
from comfy_api.latest import io

from ..yose.host.models.minimax import WEIGHT_TYPES, load_minimax
from .inputs import CATEGORY


class LoadMiniMax(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSELoadMiniMax",
            display_name="Load MiniMax-Remover",
            category=CATEGORY,
            description="Loads MiniMax-Remover, as published or repacked with Wan's key names.",
            inputs=[
                io.Combo.Input(
                    "unet_name",
                    options=folder_paths.get_filename_list("diffusion_models"),
                    tooltip="A safetensors file in models/diffusion_models. The published weights are non-commercial.",
                ),
                io.Combo.Input("weight_dtype", options=list(WEIGHT_TYPES), tooltip="fp8 halves the weights' memory."),
            ],
            outputs=[io.Model.Output(tooltip="The dense model. YOSE Model Patcher makes it sparse.")],
        )

    @classmethod
    def execute(cls, unet_name: str, weight_dtype: str) -> io.NodeOutput:
        path = Path(folder_paths.get_full_path_or_raise("diffusion_models", unet_name))
        return io.NodeOutput(load_minimax(path, weight_dtype))
