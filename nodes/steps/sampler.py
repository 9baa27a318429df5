from typing import Any

from comfy_api.latest import io

from ...yose.host.models.conditioning import Latent
from ...yose.host.models.family import Conditioning
from ...yose.host.progress import Progress
from ...yose.host.steps.chain import sample_step
from ...yose.host.steps.sampling import SamplerSettings
from ..inputs import MODEL, SAMPLING, SOLVER, STEPS_CATEGORY
from ..shown import shown


class Sampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="YOSESampler",
            display_name="YOSE Sampler",
            category=STEPS_CATEGORY,
            description="Samples the fill with the recipe that the model was made for.",
            has_intermediate_output=True,
            inputs=[
                MODEL,
                io.Conditioning.Input("positive", tooltip="From YOSE Encode."),
                io.Conditioning.Input("negative", tooltip="From YOSE Encode."),
                io.Latent.Input("latent", tooltip="From YOSE Encode."),
                *SAMPLING,
                *SOLVER,
            ],
            outputs=[io.Latent.Output(tooltip="The sampled latent, for YOSE Boundary Fusion.")],
        )

    @classmethod
    def execute(
        cls, model: io.Model.Type, positive: Conditioning, negative: Conditioning, latent: Latent, **settings: Any
    ) -> io.NodeOutput:
        result = sample_step(model, positive, negative, latent, SamplerSettings(**settings), progress := Progress())
        return io.NodeOutput(result, ui=shown(progress))
