"""Boundary fusion: join the prediction to the background in latent space, then match its colour to the source."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from .boxes import disjoint, find_boxes, whole
from .bvi import fusion_weight
from .grid import BLOCK, PATCH, enlarge
from .masks import Masks
from .prefill import push_pull

GAIN_PULL = 0.5  # how much of the measured gain is believed
GAIN_RANGE = (0.9, 1.1)
COLOUR_SMOOTHING = 3  # blocks


def _objects(selected: Tensor) -> tuple[Tensor, int]:
    """Number the connected objects of [t, h, w] from 1. Latent frame 0 has other statistics, so it stands apart."""
    apart = np.insert(selected.numpy(), 1, False, axis=0)
    labels, count = ndimage.label(apart, np.ones((3, 3, 3)))
    return torch.from_numpy(np.delete(labels, 1, axis=0)).long(), count


def fuse_latents(prediction: Tensor, background: Tensor, core: Tensor) -> Tensor:
    """Align each object's mean and deviation on its ring, then blend. Latents are [C, t, h, w]; `core` is tokens."""
    weight = fusion_weight(core)
    labels, count = _objects(weight > 0)
    weight, labels = enlarge(weight, PATCH).flatten(), enlarge(labels, PATCH).flatten()
    ring = (weight == 0.5).nonzero()[:, 0]
    members = (labels[ring] == torch.arange(count + 1)[:, None]).float()  # [objects, ring]
    members = members / members.sum(1, keepdim=True).clamp_min(1)
    weight, labels, ring, members = (x.to(prediction.device) for x in (weight, labels, ring, members))

    def moments(latent: Tensor) -> tuple[Tensor, Tensor]:
        mean = members @ latent[ring]
        return mean, (members @ (latent[ring] - mean[labels[ring]]).square()).sqrt()

    predicted, known = prediction.float().flatten(1).T, background.float().flatten(1).T
    (mean, deviation), (known_mean, known_deviation) = moments(predicted), moments(known)
    gain = (1 + GAIN_PULL * ((known_deviation + 1e-4) / (deviation + 1e-4) - 1)).clamp(*GAIN_RANGE)
    aligned = (predicted - mean[labels]) * gain[labels] + known_mean[labels]
    return known.lerp(aligned, weight[:, None]).T.reshape(prediction.shape)


def block_colours(frames: Tensor) -> Tensor:
    """[T, H, W, 3] -> the mean of each block, [T, 3, H/8, W/8]."""
    return frames.unflatten(1, (-1, BLOCK)).sum(2).unflatten(2, (-1, BLOCK)).sum(3).movedim(-1, 1) / BLOCK**2


def match_colour(decoded: Tensor, source: Tensor, masks: Masks) -> None:
    """Add a smooth offset to `decoded` [T, H, W, 3]: the `source` block colours minus its own, on the band."""
    band = masks.band
    grid = whole(*band.shape[1:])
    for cells in disjoint(box.grown(1) & grid for box in find_boxes((band | masks.changed).any(0).numpy())):
        rows, cols = cells.finer(BLOCK).slices
        crop = decoded[:, rows, cols]
        weight = band[:, None, cells.slices[0], cells.slices[1]].to(decoded)
        error = (source[..., cells.slices[0], cells.slices[1]] - block_colours(crop)) * weight
        padding = COLOUR_SMOOTHING // 2
        error, weight = (F.avg_pool2d(F.pad(x, [padding] * 4), COLOUR_SMOOTHING, 1) for x in (error, weight))
        known = (weight > 0).to(weight)
        offset = push_pull(error / weight.clamp_min(1e-6), known, 0.0)
        crop.add_(F.interpolate(offset, scale_factor=BLOCK, mode="bilinear").movedim(1, -1)).clamp_(0, 1)
