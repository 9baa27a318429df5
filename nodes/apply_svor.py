from pathlib import Path

import folder_paths
from comfy_api.latest import io

from ..yose.host.models.svor import apply_svor
from .inputs import CATEGORY


class ApplySVOR(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        loras = folder_paths.get_filename_list("loras")
        return io.Schema(
            node_id="YOSEApplySVOR",
            display_name="Apply SVOR",
            category=CATEGORY,
            description="Turns Wan 2.1 VACE 1.3B into SVOR, a remover that also erases shadows, reflections and light.",
            inputs=[
                io.Model.Input("model", tooltip="Wan 2.1 VACE 1.3B, from Load Diffusion Model."),
                io.Combo.Input("stage1", options=loras, tooltip="remove_model_stage1.safetensors, in models/loras."),
                io.Combo.Input("stage2", options=loras, tooltip="remove_model_stage2.safetensors, in models/loras."),
            ],
            outputs=[io.Model.Output(tooltip="The dense model. YOSE Model Patcher makes it sparse.")],
        )

    @classmethod
    def execute(cls, model: io.Model.Type, stage1: str, stage2: str) -> io.NodeOutput:
        paths = (Path(folder_paths.get_full_path_or_raise("loras", name)) for name in (stage1, stage2))
        return io.NodeOutput(apply_svor(model, *paths))
