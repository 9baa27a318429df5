from comfy_api.latest import io
from torch import Tensor

from ...yose.host.progress import Progress
from ...yose.host.steps.chain import prefill_step
from ...yose.masks.matte import Matte
from ..inputs import IMAGES, STEPS_CATEGORY, YOSE_MASK
from ..shown import shown


class Prefill(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEPrefill",
            display_name="YOSE Prefill Masked Pixels",
            category=STEPS_CATEGORY,
            description="Fills the masked cells smoothly from their surroundings, as a background to sample against.",
            has_intermediate_output=True,
            inputs=[IMAGES, YOSE_MASK],
            outputs=[io.Image.Output("prefilled", tooltip="The clip with every masked 8x8 cell filled.")],
        )

    @classmethod
    def execute(cls, images: Tensor, yose_mask: Matte) -> io.NodeOutput:
        return io.NodeOutput(prefill_step(images, yose_mask, progress := Progress()), ui=shown(progress, timed=False))
