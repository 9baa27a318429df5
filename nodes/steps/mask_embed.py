from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ...yose.host.progress import Progress
from ...yose.host.steps.chain import embed_step
from ...yose.masks.reading import MaskSettings
from ..inputs import GROW, IMAGES, MASK, MASKING, STEPS_CATEGORY, YoseMask
from ..shown import shown


class MaskEmbed(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEMaskEmbed",
            display_name="YOSE Mask Embed",
            category=STEPS_CATEGORY,
            description="Grows the mask and finds its tokens. Use it to check a mask without loading a model.",
            has_intermediate_output=True,
            inputs=[IMAGES, MASK, GROW, *MASKING],
            outputs=[
                YoseMask.Output("yose_mask", tooltip="For the other step-by-step nodes."),
                io.Mask.Output("grown", tooltip="The mask after threshold, grow and protect."),
                io.Image.Output("overlay", tooltip="The grown mask in red, and the selected tokens in blue."),
                io.Float.Output("selected_share", tooltip="The share of tokens that go through the model, 0 to 1."),
            ],
        )

    @classmethod
    def execute(cls, images: Tensor, mask: Tensor, protect: Tensor | None = None, **settings: Any) -> io.NodeOutput:
        outputs = embed_step(images, mask, MaskSettings(**settings), protect, progress := Progress())
        return io.NodeOutput(*outputs, ui=shown(progress, timed=False))
