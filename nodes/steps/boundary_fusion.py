from comfy_api.latest import io
from torch import Tensor

from ...yose.host.models.conditioning import Latent
from ...yose.host.progress import Progress
from ...yose.host.steps.chain import fusion_step
from ...yose.masks.matte import Matte
from ..inputs import GRAIN, IMAGES, RESULT, STEPS_CATEGORY, YOSE_MASK
from ..shown import shown


class BoundaryFusion(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEBoundaryFusion",
            display_name="YOSE Boundary Fusion",
            category=STEPS_CATEGORY,
            description="Blends the fill into the background, decodes it, matches its colour and composites it.",
            has_intermediate_output=True,
            inputs=[
                io.Latent.Input("latent", tooltip="YOSE Encode's latent, after sampling."),
                io.Vae.Input("vae", tooltip="The Wan 2.1 VAE, or a tiny one for fast drafts."),
                IMAGES,
                YOSE_MASK,
                GRAIN,
            ],
            outputs=RESULT,
        )

    @classmethod
    def execute(
        cls, latent: Latent, vae: io.Vae.Type, images: Tensor, yose_mask: Matte, grain: float = 1.0
    ) -> io.NodeOutput:
        outputs = fusion_step(latent, vae, images, yose_mask, grain, progress := Progress())
        return io.NodeOutput(*outputs, ui=shown(progress, timed=False))
