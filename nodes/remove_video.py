from typing import Any

from comfy_api.latest import Input, io
from torch import Tensor

from ..yose.host.pipeline.remove_video import remove_from_video
from ..yose.host.progress import Progress
from .inputs import CATEGORY, MASK_TIP, MODEL, REMOVAL, VAE, removal_job
from .shown import shown


class RemoveVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSERemoveVideo",
            display_name="YOSE Remove Object from Video",
            category=CATEGORY,
            search_aliases=["erase", "video inpainting", "clean plate"],
            description="Removes the masked object from a video of any length, window by window, keeping its sound.",
            inputs=[
                MODEL,
                VAE,
                io.Video.Input("video", tooltip="The original clip. A file is streamed, never loaded whole."),
                io.Mask.Input("mask", optional=True, tooltip=MASK_TIP),
                io.Video.Input("mask_video", optional=True, tooltip="The mask as a video, matched by frame index."),
                *REMOVAL,
            ],
            outputs=[io.Video.Output(tooltip="The clip without the object, with the source's timing, tags and sound.")],
        )

    @classmethod
    def execute(
        cls, video: Input.Video, mask: Tensor | None = None, mask_video: Input.Video | None = None, **inputs: Any
    ) -> io.NodeOutput:
        progress = Progress()
        result = remove_from_video(removal_job(inputs), video, mask, mask_video, progress)
        return io.NodeOutput(result, ui=shown(progress))
