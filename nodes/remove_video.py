from typing import Any

from comfy_api.latest import Input, io

from ..yose.host.media.early import wanted_files
from ..yose.host.pipeline.remove_video import MaskInputs, remove_from_video
from ..yose.host.progress import Progress
from .inputs import CATEGORY, MASK_TIP, MODEL, REMOVAL, SPEED, VAE, VIDEO_RESULT, extra, removal_job, take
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
            has_intermediate_output=True,
            inputs=[
                MODEL,
                VAE,
                io.Video.Input("video", tooltip="The original clip. A file is streamed, never loaded whole."),
                io.Mask.Input("mask", optional=True, tooltip=MASK_TIP),
                io.Video.Input(
                    "mask_video",
                    optional=True,
                    tooltip="The mask as a video, matched by frame index. Its alpha is the mask if it has any.",
                ),
                *REMOVAL,
                io.Video.Input("protect_video", **extra("`protect` as a video, matched by frame index.")),
                SPEED,
            ],
            outputs=VIDEO_RESULT,
            hidden=[io.Hidden.prompt],
        )

    @classmethod
    def execute(cls, video: Input.Video, **inputs: Any) -> io.NodeOutput:
        progress, masks = Progress(), take(MaskInputs, inputs)
        result, fill = remove_from_video(removal_job(inputs), video, masks, wanted_files(cls.hidden.prompt), progress)
        return io.NodeOutput(result, fill, ui=shown(progress))
