from typing import Any

from comfy_api.latest import Input, io, ui
from torch import Tensor

from ...yose.host.folders import file_fingerprint
from ...yose.host.media.painting import frame_to_paint, input_pictures, painted_mask, picture_path
from ...yose.limits import MOST_FRAMES
from ...yose.masks.painting import AUTO, CHANNELS
from ..inputs import CATEGORY, extra


class PaintMask(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEPaintMask",
            display_name="YOSE Paint Mask",
            category=CATEGORY,
            description="One mask for a whole clip: paint it on any frame, or upload a black and white picture.",
            is_output_node=True,  # so that it can run alone, to fetch the frame
            inputs=[
                io.Combo.Input(
                    "image",
                    options=input_pictures(),
                    upload=io.UploadType.image,
                    tooltip="What was painted, or a picture from input/.",
                ),
                io.MultiType.Input("clip", [io.Video, io.Image], optional=True, tooltip="What to paint on."),
                io.Int.Input(
                    "frame", default=0, min=0, max=MOST_FRAMES, optional=True, tooltip="Which one, counted from 0."
                ),
                io.Combo.Input(
                    "channel",
                    options=list(CHANNELS),
                    default=AUTO,
                    **extra("alpha removes what is transparent, and colour what is bright. auto tells which is meant."),
                ),
            ],
            outputs=[io.Mask.Output(tooltip="White where it was painted.")],
        )

    @classmethod
    def validate_inputs(cls, image: str | None) -> bool | str:
        path = picture_path(image)
        return path is None or path.is_file() or f"There is no picture {path}. Paint the mask again, or upload it."

    @classmethod
    def fingerprint_inputs(cls, image: str | None = None, **inputs: Any) -> Any:
        return file_fingerprint(picture_path(image))

    @classmethod
    def execute(
        cls, image: str, clip: Input.Video | Tensor | None = None, frame: int = 0, channel: str = AUTO
    ) -> io.NodeOutput:
        shown = {} if clip is None else {"yose_frame": ui.PreviewImage(frame_to_paint(clip, frame)).values}
        return io.NodeOutput(painted_mask(image, channel), ui=shown)
