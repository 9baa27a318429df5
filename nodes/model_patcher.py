from typing import Any

import folder_paths
from comfy_api.latest import io

from ..yose.dit.cache import AUTO
from ..yose.host.folders import file_fingerprint
from ..yose.host.patch.patcher import FOLDER, choose_diffsim, diffsim_choices, patch_model
from .inputs import CATEGORY, extra


class ModelPatcher(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEModelPatcher",
            display_name="YOSE Model Patcher",
            category=CATEGORY,
            description="Makes MiniMax-Remover, Wan 2.1 VACE or SVOR compute only the tokens near the mask.",
            inputs=[
                io.Model.Input("model", tooltip="MiniMax-Remover, SVOR, or VACE 1.3B or 14B, with any LoRAs."),
                io.Combo.Input(
                    "diffsim",
                    options=diffsim_choices(),
                    tooltip="What stands in for the other tokens. For a full-size MiniMax-Remover, auto downloads the "
                    "published DiffSim checkpoint (2 MB; Pi-Lab License 1.0, non-commercial) to models/yose. For any "
                    "other model it is cached context, which needs no weights. Or pick a file from models/yose.",
                ),
                io.String.Input(
                    "dense_steps",
                    default=AUTO,
                    **extra(
                        "Cached context only: the steps that run every token, such as '1-4, 11'. "
                        "auto is the first fifth (two at least) and one in the middle."
                    ),
                ),
            ],
            outputs=[io.Model.Output(tooltip="A sparse clone. The input model stays dense.")],
        )

    @classmethod
    def fingerprint_inputs(cls, diffsim: str | None = None, **inputs: Any) -> Any:
        return diffsim and file_fingerprint(folder_paths.get_full_path(FOLDER, diffsim))

    @classmethod
    def execute(cls, model: io.Model.Type, diffsim: str, dense_steps: str = AUTO) -> io.NodeOutput:
        return io.NodeOutput(patch_model(model, choose_diffsim(model, diffsim), dense_steps))
