"""One window through the model, from frames to patches."""

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from torch import Tensor

from ...boxes import whole
from ...buffers import Scratch
from ...dit.thinning import Thinning, thin
from ...grid import resize
from ...masks.embedding import Masks
from ...masks.matte import Matte
from ...pictures.patch import Patch
from ...plan.compositing import Effects, read_window, window_masks, window_patches
from ...plan.easing import eased
from ...plan.effects import find_effects
from ...plan.windows import Item, Window
from ...video.fill import StoredWindow
from ...video.footage import Read
from ..folders import temp_folder
from ..models.conditioning import Latent
from ..models.family import Conditioning
from ..patch.other_patches import patched_part, patches_blocks
from ..patch.patcher import patch_of
from ..progress import Progress
from ..steps import effects
from ..steps.decode import decode_fill
from ..steps.encode import encode
from ..steps.sampling import SamplerSettings, sample
from . import reuse
from .job import FAST, Job
from .preparing import Prepared

STAGE_SHARES = {"reveal": 0.05, "encode": 0.35, "sample": 0.45, "decode": 0.15}  # of a window, on the progress bar
Prompts = tuple[Conditioning, Conditioning]


class GeneratedWindow(StoredWindow):
    """With the shadows that the model found."""

    def __init__(self, patches: Iterable[Patch], found: Effects) -> None:
        super().__init__(temp_folder(), patches)
        self.effects = found


@dataclass(frozen=True)
class Generation:
    """`matte` is what is left to paint, and `reference` is at the clip's size. The window is `units` of the bar."""

    job: Job
    prepared: Prepared
    read: Read
    matte: Matte
    window: Window
    filled: Collection[Item]
    reference: Tensor | None
    progress: Progress
    units: float

    @property
    def _settings(self) -> SamplerSettings:
        return dataclasses.replace(self.job.sampling, fast=self.job.speed == FAST)

    def _thinning(self, masks: Masks) -> Thinning | None:
        """A dense model reads every token, so it needs them all at full size."""
        model, options = self.job.model, self.job.model.model_options.get("transformer_options", {})
        if self.job.speed != FAST or patch_of(model) is None or patched_part(model) or patches_blocks(options):
            return None
        down, across = (pixels * self.window.scale for pixels in self.window.sway)
        return thin(masks, (down, across))

    def _encode(self, images: Tensor, masks: Masks) -> tuple[Prompts, Latent]:
        job, window, reference = self.job, self.window, self.reference
        if reference is not None:
            reference = resize(reference[0][window.region.slices], window.size)[None]
        thinning = None if job.model_finds_shadows else self._thinning(masks)
        positive, negative, latent, _ = encode(
            job.model, job.vae, images, masks, self.progress, None, job.positive, job.negative, reference, thinning
        )
        return (positive, negative), latent

    def _sample_with_effects(
        self, prompts: Prompts, latent: Latent, images: Tensor, masks: Masks
    ) -> tuple[Latent, Masks, Effects]:
        job, progress, units = self.job, self.progress, self.units * STAGE_SHARES["sample"]
        with progress.stage("sample", 0.4 * units):
            begun = effects.begin(job.model, prompts, latent, self._settings, progress)
        with progress.stage("shadows"):
            estimate = effects.estimated_frames(job.vae, begun, latent, masks)
            found = find_effects(images, estimate, self.matte, self.window, job.masking, self.prepared.protected)
            del estimate
            masks = window_masks(self.matte, self.window, self.filled, found)
        if thinning := self._thinning(masks):  # all of the frame has been encoded at full size
            thinning = dataclasses.replace(thinning, near=[whole(*masks.core.shape[1:])])
        with progress.stage("sample", 0.6 * units):
            latent = effects.finish(job.model, prompts, latent, begun, masks, thinning, self._settings, progress)
        return latent, masks, found

    def run(self, scratch: Scratch, encoded_as: str | None) -> GeneratedWindow:
        """With a name in `encoded_as`, the encode is kept for the next job."""
        job, window, progress, units = self.job, self.window, self.progress, self.units
        found: Effects = {}
        with progress.stage("frames"):
            images = read_window(self.read, window, scratch)
        with progress.stage("masks"):
            masks = window_masks(self.matte, window, self.filled)
        with progress.stage("encode", units * STAGE_SHARES["encode"]):
            prompts, latent = reuse.first_encode(encoded_as, lambda: self._encode(images, masks))
        if job.model_finds_shadows:
            latent, masks, found = self._sample_with_effects(prompts, latent, images, masks)
        else:
            with progress.stage("sample", units * STAGE_SHARES["sample"]):
                latent = sample(job.model, *prompts, latent, self._settings, progress)
        with progress.stage("decode", units * STAGE_SHARES["decode"]):
            decode_fill(job.decode_vae or job.vae, latent, images, masks, progress)
        with progress.stage("frames"):
            patches = window_patches(self.read, self.matte, window, images, job.grain, job.sampling.seed, found)
            return GeneratedWindow(eased(patches, self.prepared.ranges, self.read, self.matte), found)
