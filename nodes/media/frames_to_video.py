from comfy_api.latest import Input, io
from torch import Tensor

from ...yose.host.media.laying import lay_over
from ..inputs import CATEGORY, VIDEO_RESULT


class FramesToVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEFramesToVideo",
            display_name="YOSE Frames to Video",
            category=CATEGORY,
            description="Lays filled frames over their source video, which keeps its colour tags, timing and sound.",
            inputs=[
                io.Video.Input("video", tooltip="The clip that the frames came from."),
                io.Image.Input("images", tooltip="The filled frames. They may be scaled, and padded to 4n+1."),
                io.Mask.Input("matte", tooltip="How much of each pixel to take from them, at the clip's size."),
            ],
            outputs=VIDEO_RESULT,
        )

    @classmethod
    def execute(cls, video: Input.Video, images: Tensor, matte: Tensor) -> io.NodeOutput:
        return io.NodeOutput(*lay_over(video, images, matte))
