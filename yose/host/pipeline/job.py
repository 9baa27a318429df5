"""A removal's settings, and one window of it from frames to patches."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from comfy.model_patcher import ModelPatcher
from comfy.sd import VAE
from torch import Tensor

from ...grid import resize
from ...masks.matte import Matte
from ...masks.reading import MaskSettings
from ...pictures.patch import Patch
from ...plan.compositing import read_window, window_masks, window_patches
from ...plan.windows import Item, Window
from ...video.footage import Read
from ..models.family import Conditioning
from ..progress import Progress
from ..vae.loading import check_vae
from .decode import decode_fill
from .encode import check_inputs, encode
from .preparing import Scope
from .sampling import SamplerSettings, sample

WORKING_SIZE = 720
STAGE_SHARES = {"reveal": 0.05, "encode": 0.35, "sample": 0.45, "decode": 0.15}  # of a window, on the progress bar


@dataclass(frozen=True)
class Job:
    """Everything about a removal but its frames and masks."""

    model: ModelPatcher
    vae: VAE
    sampling: SamplerSettings = SamplerSettings()
    masking: MaskSettings = MaskSettings()
    positive: Conditioning | None = None
    negative: Conditioning | None = None
    reference_image: Tensor | None = None
    decode_vae: VAE | None = None
    working_size: int = WORKING_SIZE
    grain: float = 0.0
    scope: Scope = Scope()

    def __post_init__(self) -> None:
        check_inputs(self.model, self.vae, self.positive, self.reference_image)
        check_vae(self.decode_vae or self.vae)


def fill_window(
    job: Job,
    read: Read,
    matte: Matte,
    window: Window,
    filled: Collection[Item],
    reference: Tensor | None,
    progress: Progress,
    units: float,
) -> Iterator[Patch]:
    """Run the model on one window, which is `units` of the progress bar. `reference` is at the clip's size."""
    with progress.stage("frames"):
        images = read_window(read, window)
        if reference is not None:
            reference = resize(reference[0][window.region.slices], window.size)[None]
    with progress.stage("masks"):
        masks = window_masks(matte, window, filled)
    with progress.stage("encode", units * STAGE_SHARES["encode"]):
        prompts = job.positive, job.negative
        positive, negative, latent, _ = encode(job.model, job.vae, images, masks, progress, None, *prompts, reference)
    with progress.stage("sample", units * STAGE_SHARES["sample"]):
        latent = sample(job.model, positive, negative, latent, job.sampling, progress)
    with progress.stage("decode", units * STAGE_SHARES["decode"]):
        pixels = decode_fill(job.decode_vae or job.vae, latent, images, masks, progress)
    return window_patches(read, matte, window, pixels, job.grain, job.sampling.seed)
