from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ...yose.host.notices import Notices
from ...yose.host.steps.stock_vace import fit_for_vace
from ...yose.masks.reading import MaskSettings
from ..inputs import GROW, IMAGES, MASK, MASKING, STEPS_CATEGORY

FOR_VACE = "For the input of this name on WanVaceToVideo."


class FitForVace(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEFitForVace",
            display_name="YOSE Fit for VACE",
            category=STEPS_CATEGORY,
            description="Greys out the object and sizes a clip for WanVaceToVideo, so that nothing is cropped or lost.",
            has_intermediate_output=True,
            inputs=[
                IMAGES,
                MASK,
                GROW,
                io.Int.Input(
                    "working_size", default=480, min=64, max=1080, tooltip="At most a 16:9 frame of this height."
                ),
                *(item for item in MASKING if item.id != "protect"),
            ],
            outputs=[
                io.Image.Output("control_video", tooltip=FOR_VACE),
                io.Mask.Output("control_masks", tooltip=FOR_VACE),
                *(io.Int.Output(name, tooltip=FOR_VACE) for name in ("width", "height", "length")),
                io.Mask.Output("matte", tooltip="For YOSE Frames to Video, with the decoded frames."),
            ],
        )

    @classmethod
    def execute(cls, images: Tensor, mask: Tensor, working_size: int, **settings: Any) -> io.NodeOutput:
        fitted = fit_for_vace(images, mask, MaskSettings(**settings), working_size, notices := Notices())
        return io.NodeOutput(*fitted, ui=notices.ui())
