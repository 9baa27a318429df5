from comfy_api.latest import io
from torch import Tensor

from ...yose.host.models.family import Conditioning
from ...yose.host.steps.chain import encode_step
from ...yose.masks.matte import Matte
from ..inputs import IMAGES, MODEL, PROMPTS, REFERENCE, STEPS_CATEGORY, VAE, YOSE_MASK


class Encode(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSEEncode",
            display_name="YOSE Encode",
            category=STEPS_CATEGORY,
            description="Encodes the clip for the model. A new seed does not run it again.",
            inputs=[
                MODEL,
                VAE,
                IMAGES,
                YOSE_MASK,
                io.Image.Input(
                    "prefilled",
                    optional=True,
                    tooltip="A rough fill, read only inside the masked cells. Without it, YOSE's own prefill.",
                ),
                *PROMPTS,
                REFERENCE,
            ],
            outputs=[
                io.Conditioning.Output("positive", tooltip="For the sampler: the holed clip, its mask and any prompt."),
                io.Conditioning.Output("negative", tooltip="For the sampler: the same, with the negative prompt."),
                io.Latent.Output("latent", tooltip="The background, with the selected tokens as its noise mask."),
                io.Int.Output(
                    "trim_latent", tooltip="Latent frames added by a reference image, for Trim Video Latent."
                ),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: io.Model.Type,
        vae: io.Vae.Type,
        images: Tensor,
        yose_mask: Matte,
        prefilled: Tensor | None = None,
        positive: Conditioning | None = None,
        negative: Conditioning | None = None,
        reference_image: Tensor | None = None,
    ) -> io.NodeOutput:
        return io.NodeOutput(
            *encode_step(model, vae, images, yose_mask, prefilled, positive, negative, reference_image)
        )
