"""The whole job: plan the windows, then encode, sample and fuse each one."""

from dataclasses import dataclass

import comfy.model_management as management
import torch
from comfy.model_patcher import ModelPatcher
from comfy.sd import VAE
from torch import Tensor

from ...boxes import whole
from ...grid import resize
from ...limits import check_pass
from ...masks.matte import Matte
from ...masks.reading import MaskFrames, MaskSettings, describe, read_mask
from ...plan.compositing import read_window, window_masks, write_window
from ...plan.cuts import find_cuts
from ...plan.planner import describe_plan, plan
from ...plan.regions import working_area
from ...plan.windows import Item, Window
from ...video.clip import Clip, TensorClip, clip_shape
from ..memory import explain_memory, release_heap
from ..models.family import Conditioning
from ..progress import Progress
from ..vae.loading import check_vae
from .decode import decode_fill
from .encode import check_inputs, encode, fit_reference
from .sampling import SamplerSettings, sample

WORKING_SIZE = 720
STAGE_SHARES = {"encode": 0.35, "sample": 0.5, "decode": 0.15}  # of a window, on the progress bar


@dataclass(frozen=True)
class Job:
    """Everything about a removal but its frames and mask."""

    model: ModelPatcher
    vae: VAE
    sampling: SamplerSettings = SamplerSettings()
    masking: MaskSettings = MaskSettings()
    protect: Tensor | None = None
    positive: Conditioning | None = None
    negative: Conditioning | None = None
    reference_image: Tensor | None = None
    decode_vae: VAE | None = None
    working_size: int = WORKING_SIZE
    grain: float = 0.0

    def __post_init__(self) -> None:
        check_inputs(self.model, self.vae, self.positive, self.reference_image)
        check_vae(self.decode_vae or self.vae)

    def read_mask(self, mask: MaskFrames, shape: tuple[int, int, int], progress: Progress) -> Matte:
        with progress.stage("masks"):
            protect = None if self.protect is None else MaskFrames.of(self.protect)
            matte = read_mask(mask, shape, self.masking, protect)
        progress.notice(describe(matte))
        return matte


def _fill_window(
    job: Job, clip: Clip, matte: Matte, window: Window, filled: set[Item], reference: Tensor | None, progress: Progress
) -> None:
    frames = window.stop - window.start
    with progress.stage("frames"):
        images = read_window(clip, window, torch.device("cpu"))
        if reference is not None:
            reference = resize(reference[0][window.region.slices], window.size)[None]
    with progress.stage("masks"):
        masks = window_masks(matte, window, filled)
    with progress.stage("encode", frames * STAGE_SHARES["encode"]):
        prompts = job.positive, job.negative
        positive, negative, latent, _ = encode(job.model, job.vae, images, masks, progress, None, *prompts, reference)
    with progress.stage("sample", frames * STAGE_SHARES["sample"]):
        latent = sample(job.model, positive, negative, latent, job.sampling, progress)
    with progress.stage("decode", frames * STAGE_SHARES["decode"]):
        fill = decode_fill(job.decode_vae or job.vae, latent, images, masks, progress)
    with progress.stage("frames"):
        frame = window.items[len(window.items) // 2][0]
        before = images[frame - window.start].to("cpu", torch.float32, copy=True)
        write_window(clip, matte, window, fill, job.grain, job.sampling.seed)
        if progress.picture is None:
            progress.picture = torch.cat([before, resize(clip.read(frame, window.region), window.size).to(before)])[
                None
            ]


def remove(job: Job, clip: Clip, matte: Matte, progress: Progress) -> None:
    """Fill every object of a matte that is not empty, in place."""
    reference = fit_reference(job.reference_image, matte.height, matte.width)
    with progress.stage("plan"):
        cuts = find_cuts(clip.glimpses(), matte)
        boxes = [[spot.box for spot in spots] for spots in matte.spots]
        windows = plan(boxes, whole(matte.height, matte.width), cuts, working_area(job.working_size))
    for window in windows:
        check_pass(window.stop - window.start, *window.size)
    progress.notice(describe_plan(windows, len(cuts) + 1))
    progress.total = sum(window.stop - window.start for window in windows)
    filled: set[Item] = set()
    with explain_memory(f"Lower `working_size`, which is {job.working_size}."):
        for window in windows:
            with progress.stage("frames"):
                clip.release(window.start)
                release_heap()
            _fill_window(job, clip, matte, window, filled, reference, progress)
            filled.update(window.items)
        with progress.stage("frames"):
            clip.release(len(matte.spots))


def remove_from_images(job: Job, images: Tensor, mask: MaskFrames, progress: Progress) -> tuple[Tensor, Matte]:
    matte = job.read_mask(mask, clip_shape(images), progress)
    if matte.empty:
        return images, matte
    with explain_memory("Use YOSE Remove Object from Video, which streams the clip."), progress.stage("frames"):
        clip = TensorClip(images, management.intermediate_device())
    remove(job, clip, matte, progress)
    return clip.images, matte
