"""Frames that are in memory already."""

import contextlib
import io
from collections.abc import Generator, Iterator
from fractions import Fraction
from typing import Any

import av
import torch
from torch import Tensor

from ..limits import check_clip
from ..pictures.picture import Picture
from .footage import Facts, Footage, Look, Read
from .timing import Timeline

DEFAULT_RATE = Fraction(24)


def unit_floats(values: Tensor) -> Tensor:
    """Some packs hand on bytes, where ComfyUI's own IMAGE runs from 0 to 1."""
    return values / 255 if values.dtype == torch.uint8 else values


def clip_shape(images: Tensor) -> tuple[int, int, int]:
    """Frames, height and width of an IMAGE that is fit to process."""
    if images.ndim != 4 or images.shape[3] not in (3, 4):
        raise ValueError(f"Expected RGB or RGBA frames [frames, height, width, 3 or 4], not {list(images.shape)}.")
    check_clip(*images.shape[:3])
    return images.shape[0], images.shape[1], images.shape[2]


def rgb_frame(pixels: Tensor) -> av.VideoFrame:
    """RGB or RGBA [H, W, C] in 0..1, as a 16-bit frame."""
    levels = pixels.float().nan_to_num().clamp_(0, 1).mul_(65535).round_().cpu().numpy().astype("<u2")
    return av.VideoFrame.from_ndarray(levels, "rgba64le" if pixels.shape[2] == 4 else "rgb48le")


class InMemory(Footage):
    """`images` [T, H, W, 3 or 4], and the other parts of a VIDEO that the host made from them."""

    name = "The clip"

    def __init__(
        self, images: Tensor, rate: Fraction | None = None, sound: Any = None, alpha: Tensor | None = None
    ) -> None:
        shape = clip_shape(images)
        self.images, self.sound, self.timed = images, sound, rate is not None
        self.alpha = alpha.reshape(shape) if alpha is not None else images[..., 3] if images.shape[3] == 4 else None
        transparent = self.alpha is not None and bool(unit_floats(self.alpha.min()) < 1)
        timeline = Timeline.even(len(images), Fraction(rate or DEFAULT_RATE).limit_denominator(1001))
        self.facts = Facts(shape, timeline, "rgba64le" if transparent else "rgb48le", transparent)

    def identity(self) -> object:
        return self.images

    def survey(self, look: Look | None = None) -> Facts:
        for index, frame in enumerate(self.frames() if look else ()):
            look(Picture(frame), index / len(self.images))  # type: ignore[misc]
        return self.facts

    def frames(self, start: int = 0) -> Generator[av.VideoFrame, None, None]:
        for index in range(start, len(self.images)):
            parts = [self.images[index, ..., :3]]
            parts += [self.alpha[index, ..., None]] if self.alpha is not None and self.facts.transparent else []
            yield rgb_frame(torch.cat([unit_floats(part) for part in parts], -1))

    @contextlib.contextmanager
    def reading(self) -> Iterator[Read]:
        yield lambda index, box: unit_floats(self.images[(index, *box.slices, slice(3))])

    @contextlib.contextmanager
    def tracks(self) -> Iterator[Any]:
        if not self.sound:
            yield None
            return
        samples, rate, file = self.sound["waveform"][0], int(self.sound["sample_rate"]), io.BytesIO()
        samples = samples[:, : round(rate * self.facts.timeline.seconds(-1))].float().cpu().contiguous().numpy()
        with av.open(file, "w", "wav") as wave:
            stream = wave.add_stream("pcm_s24le", rate, layout=f"{len(samples)}c")
            frame = av.AudioFrame.from_ndarray(samples, "fltp", f"{len(samples)}c")
            frame.sample_rate = rate
            wave.mux([*stream.encode(frame), *stream.encode(None)])
        with av.open(io.BytesIO(file.getvalue())) as container:
            yield container
