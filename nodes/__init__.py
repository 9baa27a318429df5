"""The nodes: each file is a schema and a call into `yose`."""

from comfy_api.latest import ComfyExtension, io

from ..yose.host.patch.patcher import register_folder
from .apply_svor import ApplySVOR
from .check import Check
from .load_minimax import LoadMiniMax
from .media.load_sequence import LoadSequence
from .media.mask_from_video import MaskFromVideo
from .media.save import Save
from .model_patcher import ModelPatcher
from .remove import Remove
from .remove_video import RemoveVideo
from .steps.boundary_fusion import BoundaryFusion
from .steps.encode import Encode
from .steps.mask_embed import MaskEmbed
from .steps.prefill import Prefill
from .steps.reveal import Reveal
from .steps.sampler import Sampler
from .train import Train


class YoseExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_folder()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            LoadMiniMax,
            ApplySVOR,
            ModelPatcher,
            Remove,
            RemoveVideo,
            Save,
            LoadSequence,
            MaskFromVideo,
            Reveal,
            MaskEmbed,
            Prefill,
            Encode,
            Sampler,
            BoundaryFusion,
            Train,
            Check,
        ]
