"""Cut a window's frames and masks out of a clip, and composite its fill back."""

import itertools
import random
from collections.abc import Collection, Iterator

import torch
from torch import Tensor

from ..boxes import whole
from ..fill.grain import missing_grain, noise_covariance
from ..grid import resize
from ..masks.embedding import OPAQUE, Masks, embed, resize_mask
from ..masks.matte import Matte, paint
from ..video.clip import Clip, TensorClip
from .windows import Item, Window

GRAIN_PAIRS = 6  # of frames measured per window
GRAIN_MARGIN = 48  # pixels around an object


def single_window(matte: Matte) -> Window:
    """The whole clip as one pass, which is what the step-by-step nodes run."""
    items = tuple(Item(frame, index) for frame, spots in enumerate(matte.spots) for index in range(len(spots)))
    return Window(0, len(matte.spots), whole(matte.height, matte.width), 1.0, items)


def read_window(clip: Clip, window: Window, device: torch.device) -> Tensor:
    """The window's frames as the model sees them, [T, h, w, 3]. Earlier fills are in them. It may be a view."""
    if isinstance(clip, TensorClip) and window.scale == 1:
        return clip.images[window.start : window.stop, window.region.slices[0], window.region.slices[1], :3].to(device)
    images = torch.empty(window.stop - window.start, *window.size, 3, device=device)
    for image, frame in zip(images, range(window.start, window.stop), strict=True):
        image.copy_(resize(clip.read(frame, window.region).to(device), window.size))
    return images


def window_masks(matte: Matte, window: Window, filled: Collection[Item] = ()) -> Masks:
    """The masks of every object in the window that is not `filled` yet."""
    mattes = torch.zeros(2, window.stop - window.start, *window.size, dtype=torch.uint8)
    for frame, done in itertools.product(range(window.start, window.stop), (False, True)):
        if spots := [spot for index, spot in enumerate(matte.spots[frame]) if ((frame, index) in filled) == done]:
            mattes[int(done), frame - window.start] = resize_mask(paint(spots, window.region), window.size)
    return embed(*mattes)


def _grain(clip: Clip, matte: Matte, window: Window, fill: Tensor) -> Tensor:
    candidates = [item for item in window.items if item[0] > window.start]
    items = candidates[:: max(len(candidates) // GRAIN_PAIRS, 1)]

    def pairs(inside: bool) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for frame, index in items:
            box = matte.spots[frame][index].box.grown(GRAIN_MARGIN) & window.region
            both = frame - 1, frame
            mattes = torch.stack([paint(matte.spots[f], box) for f in both])
            if inside:
                crops = [
                    resize(fill[f - window.start], window.region.size)[box.inside(window.region).slices] for f in both
                ]
            else:
                crops = [clip.read(f, box) for f in both]
            earlier, later = (crop.float().cpu().nan_to_num().clamp(0, 1) for crop in crops)
            yield earlier, later, (mattes == (OPAQUE if inside else 0)).all(0)

    return missing_grain(noise_covariance(pairs(False)), noise_covariance(pairs(True)))


def write_window(clip: Clip, matte: Matte, window: Window, fill: Tensor, grain: float, seed: int) -> None:
    """Composite the window's own items from `fill` [T, h, w, 3], with `grain` times the noise that it lacks."""
    mixing = grain * _grain(clip, matte, window, fill) if grain else None
    for frame, items in itertools.groupby(window.items, key=lambda item: item[0]):
        full = resize(fill[frame - window.start], window.region.size)
        for _, index in items:
            spot = matte.spots[frame][index]
            pixels = full[spot.box.inside(window.region).slices]
            if mixing is not None:
                generator = torch.Generator().manual_seed(random.Random(f"{seed} {frame} {index}").getrandbits(63))
                pixels = (pixels + (torch.randn(pixels.shape, generator=generator) @ mixing).to(pixels)).clamp(0, 1)
            clip.write(frame, spot.box, pixels, spot.matte())


def matte_output(matte: Matte, device: torch.device) -> Tensor:
    """The matte as a MASK [T, H, W]."""
    result = torch.zeros(matte.shape, device=device)
    for frame, spots in zip(result, matte.spots, strict=True):
        for spot in spots:
            frame[spot.box.slices] = spot.matte() / OPAQUE
    return result
