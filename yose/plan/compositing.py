"""Cut a window's frames and masks out of a clip, and make patches of its fill."""

import itertools
import random
from collections.abc import Collection, Iterator

import torch
from torch import Tensor

from ..boxes import whole
from ..fill.grain import missing_grain, noise_covariance
from ..grid import resize
from ..masks.embedding import OPAQUE, Masks, embed, resize_mask
from ..masks.matte import Matte, Spot, paint
from ..pictures.patch import Patch
from ..video.footage import Read
from .windows import Item, Window

GRAIN_PAIRS = 6  # of frames measured per window
GRAIN_MARGIN = 48  # pixels around an object


def single_window(matte: Matte) -> Window:
    """The whole clip as one pass, which is what the step-by-step nodes run."""
    items = tuple(Item(frame, index) for frame, spots in enumerate(matte.spots) for index in range(len(spots)))
    return Window(0, len(matte.spots), whole(matte.height, matte.width), 1.0, items)


def read_window(read: Read, window: Window) -> Tensor:
    """The window's frames as the model sees them, [T, h, w, 3], in RAM."""
    images = torch.empty(window.stop - window.start, *window.size, 3)
    for image, frame in zip(images, range(window.start, window.stop), strict=True):
        image.copy_(resize(read(frame, window.region), window.size))
    return images


def window_masks(matte: Matte, window: Window, filled: Collection[Item] = ()) -> Masks:
    """The masks of every object in the window that is not `filled` yet. What is protected stays hidden throughout."""
    holes, earlier = torch.zeros(2, window.stop - window.start, *window.size, dtype=torch.uint8)
    for index, frame in enumerate(range(window.start, window.stop)):
        done = [spot for number, spot in enumerate(matte.spots[frame]) if (frame, number) in filled]
        to_do = [spot for spot in matte.spots[frame] if spot not in done]
        layers = (
            (holes, to_do, Spot.painted),
            (holes, [s for s in done if s.packed_hidden], Spot.hidden),
            (earlier, done, Spot.matte),
        )
        for canvas, spots, layer in layers:
            if spots:
                torch.maximum(
                    canvas[index], resize_mask(paint(spots, window.region, layer), window.size), out=canvas[index]
                )
    return embed(holes, earlier)


def _grain(read: Read, matte: Matte, window: Window, fill: Tensor) -> Tensor:
    candidates = [item for item in window.items if item[0] > window.start]
    items = candidates[:: max(len(candidates) // GRAIN_PAIRS, 1)]

    def pairs(inside: bool) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for frame, index in items:
            box = matte.spots[frame][index].box.grown(GRAIN_MARGIN) & window.region
            both = frame - 1, frame
            mattes = torch.stack([paint(matte.spots[f], box, Spot.painted) for f in both])
            if inside:
                crops = [
                    resize(fill[f - window.start], window.region.size)[box.inside(window.region).slices] for f in both
                ]
            else:
                crops = [read(f, box) for f in both]
            earlier, later = (crop.float().cpu().nan_to_num().clamp(0, 1) for crop in crops)
            yield earlier, later, (mattes == (OPAQUE if inside else 0)).all(0)

    return missing_grain(noise_covariance(pairs(False)), noise_covariance(pairs(True)))


def window_patches(read: Read, matte: Matte, window: Window, fill: Tensor, grain: float, seed: int) -> Iterator[Patch]:
    """The window's own items from `fill` [T, h, w, 3], with `grain` times the noise that it lacks."""
    mixing = grain * _grain(read, matte, window, fill) if grain else None
    for frame, items in itertools.groupby(window.items, key=lambda item: item.frame):
        full = resize(fill[frame - window.start], window.region.size)
        for _, index in items:
            spot = matte.spots[frame][index]
            pixels, weights = full[spot.box.inside(window.region).slices], spot.matte()
            if mixing is not None:
                generator = torch.Generator().manual_seed(random.Random(f"{seed} {frame} {index}").getrandbits(63))
                noisy = pixels + torch.randn(pixels.shape, generator=generator) @ mixing
                pixels = noisy.clamp(pixels.clamp_max(0), pixels.clamp_min(1))
            if weights.any():  # else it only hid something from the model
                yield Patch(frame, spot.box, pixels.half(), weights)


def matte_output(matte: Matte, device: torch.device) -> Tensor:
    """The matte as a MASK [T, H, W]."""
    result = torch.zeros(matte.shape, device=device)
    for frame, spots in zip(result, matte.spots, strict=True):
        for spot in spots:
            frame[spot.box.slices] = spot.matte() / OPAQUE
    return result
