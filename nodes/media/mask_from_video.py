from comfy_api.latest import Input, io

from ...yose.host.media.sources import mask_tensor
from ...yose.host.progress import Progress
from ..inputs import CATEGORY


class MaskFromVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEMaskFromVideo",
            display_name="YOSE Mask from Video",
            category=CATEGORY,
            description="Reads a mask video as the video node does: its alpha if it has any, or else every colour.",
            inputs=[io.Video.Input("video", tooltip="A white, coloured or labelled mask, or an alpha matte.")],
            outputs=[io.Mask.Output(tooltip="One mask per frame, held in RAM.")],
        )

    @classmethod
    def execute(cls, video: Input.Video) -> io.NodeOutput:
        return io.NodeOutput(mask_tensor(video, Progress().tick))
