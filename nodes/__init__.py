"""The nodes: each file is a schema and a call into `yose`."""

from comfy_api.latest import ComfyExtension, io

from ..yose.host.patcher import register_folder
from .boundary_fusion import BoundaryFusion
from .encode import Encode
from .load_minimax import LoadMiniMax
from .mask_embed import MaskEmbed
from .model_patcher import ModelPatcher
from .prefill import Prefill
from .remove import Remove
from .remove_video import RemoveVideo
from .sampler import Sampler
from .train import Train


class YoseExtension(ComfyExtension):
    async def on_load(self) -> None:
        register_folder()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            LoadMiniMax,
            ModelPatcher,
            Remove,
            RemoveVideo,
            MaskEmbed,
            Prefill,
            Encode,
            Sampler,
            BoundaryFusion,
            Train,
        ]
