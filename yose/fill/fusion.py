"""Boundary fusion: join the prediction to the background in latent space."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..dit.bvi import fusion_weight
from ..grid import PATCH, enlarge

GAIN_PULL = 0.5  # how much of the measured gain is believed
GAIN_RANGE = (0.9, 1.1)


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
    sizes = labels[ring].bincount(minlength=count + 1).clamp_min(1)[:, None]
    weight, labels, ring, sizes = (x.to(prediction.device) for x in (weight, labels, ring, sizes))

    def ring_means(values: Tensor) -> Tensor:
        return values.new_zeros(count + 1, values.shape[1]).index_add_(0, labels[ring], values) / sizes

    def moments(latent: Tensor) -> tuple[Tensor, Tensor]:
        mean = ring_means(latent[ring])
        return mean, ring_means((latent[ring] - mean[labels[ring]]).square()).sqrt()

    predicted, known = prediction.float().flatten(1).T, background.float().flatten(1).T
    (mean, deviation), (known_mean, known_deviation) = moments(predicted), moments(known)
    gain = (1 + GAIN_PULL * ((known_deviation + 1e-4) / (deviation + 1e-4) - 1)).clamp(*GAIN_RANGE)
    aligned = (predicted - mean[labels]) * gain[labels] + known_mean[labels]
    return known.lerp(aligned, weight[:, None]).T.reshape(prediction.shape)
