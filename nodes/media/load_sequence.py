from typing import Any

from comfy_api.latest import io

from ...yose.host.folders import folder_fingerprint
from ...yose.host.media.sources import load_sequence
from ..inputs import CATEGORY


class LoadSequence(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSELoadSequence",
            display_name="YOSE Load Image Sequence",
            category=CATEGORY,
            description="Streams a folder of PNG, TIFF, EXR, DPX or JPEG frames as a video, at their full depth.",
            inputs=[
                io.String.Input(
                    "folder", default="frames", tooltip="A folder under input/, with one numbered sequence."
                ),
                io.Float.Input(
                    "frame_rate",
                    default=24.0,
                    min=0.01,
                    max=1000.0,
                    step=0.001,
                    tooltip="Frames a second, such as 23.976.",
                ),
            ],
            outputs=[io.Video.Output(tooltip="The frames, as a clip or as a mask video.")],
        )

    @classmethod
    def fingerprint_inputs(cls, folder: str | None = None, **inputs: Any) -> Any:
        return folder and folder_fingerprint(folder)

    @classmethod
    def execute(cls, folder: str, frame_rate: float) -> io.NodeOutput:
        return io.NodeOutput(load_sequence(folder, frame_rate))
