"""Stream a video file through an edit, holding one window of frames in their own YUV form."""

import contextlib
import functools
import io
import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from torch import Tensor

from ..boxes import Box
from ..limits import check_clip
from ..masks.reading import MaskFrames
from .clip import sampling_stride
from .yuv import YuvFrame

QUALITY = "12"  # the encoder's CRF: visually lossless


@dataclass(frozen=True)
class VideoFile:
    """A file, or `duration` seconds of it (0 for the rest) from `start`. `check` is called often, and may raise."""

    source: str | io.BytesIO
    start: float = 0.0
    duration: float = 0.0
    check: Callable[[], None] = lambda: None

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        source = self.source if isinstance(self.source, str) else io.BytesIO(self.source.getvalue())
        try:
            with av.open(source) as container:
                if not container.streams.video:
                    raise ValueError(f"{self.name} has no video stream.")
                container.streams.video[0].thread_type = "AUTO"
                yield container
        except av.InvalidDataError as error:
            raise ValueError(f"{self.name} is damaged or is not a video: {error.strerror}.") from error

    @property
    def name(self) -> str:
        return Path(self.source).name if isinstance(self.source, str) else "The video"

    def _holds(self, pts: int | None, time_base: Fraction) -> bool:
        """Whether a timestamp is within the trim, by the host's rule."""
        if pts is None or not (self.start or self.duration):
            return True
        before_end = not self.duration or pts < int((self.start + self.duration) / time_base)
        return pts >= int(self.start / time_base) and before_end

    def frames(self) -> Generator[av.VideoFrame, None, None]:
        with self.open() as container:
            for frame in container.decode(video=0):
                self.check()
                if self._holds(frame.pts, frame.time_base):
                    yield frame
                elif frame.time > self.start:
                    return

    @functools.cached_property
    def shape(self) -> tuple[int, int, int]:
        """Frames, height and width as displayed. Only decoding gives a true count: headers and packets can differ."""
        frames = self.frames()
        if (first := next(frames, None)) is None:
            raise ValueError(f"{self.name} has no frames.")
        size = (first.width, first.height) if _turns(first) % 2 else (first.height, first.width)
        with self.open() as container:
            stated = 0 if self.start or self.duration else container.streams.video[0].frames
        check_clip(max(stated, 1), *size)
        return 1 + sum(1 for _ in frames), *size

    def rgb(self, shrink: int = 1, frames: slice = slice(None)) -> Iterator[np.ndarray]:
        """Upright uint8 frames [H, W, 3]."""
        for frame in itertools.islice(self.frames(), frames.start, frames.stop):
            small = frame.reformat(frame.width // shrink, frame.height // shrink, "rgb24")
            yield np.rot90(small.to_ndarray(), _turns(frame))

    def as_mask(self) -> MaskFrames:
        """The brightest channel of each frame, so that a red mask counts like a white one."""
        brightest = (np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2]) for rgb in self.rgb())
        return MaskFrames(self.shape[0], map(np.ascontiguousarray, brightest))


def _turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90)


def _encodable(frame: av.VideoFrame) -> av.VideoFrame:
    """The frame in planar YUV at its own depth and chroma size, or the next that the encoder takes."""
    layout = frame.format
    bits = max(component.bits for component in layout.components)
    odd = frame.width % 2 or frame.height % 2
    chroma = "444" if odd or layout.chroma_width(2) == 2 else "422" if layout.chroma_height(2) == 2 else "420"
    name = f"yuv{chroma}p" + ("" if bits <= 8 else "10le" if bits <= 10 else "12le")
    if layout.name.replace("yuvj", "yuv") == name:
        return frame
    if layout.is_rgb or layout.has_palette:
        return frame.reformat(format=name, dst_colorspace="itu709", dst_color_range="MPEG")
    return frame.reformat(format=name)


class StreamedClip:
    """A `Clip` that decodes as far as it is read, and encodes to `target` as far as it is released."""

    def __init__(self, video: VideoFile, target: Path, stack: contextlib.ExitStack) -> None:
        self.video, self.shape = video, video.shape
        self._source = stack.enter_context(video.open())
        self._decoded = stack.enter_context(contextlib.closing(video.frames()))
        self._held: deque[YuvFrame] = deque()
        self._first = 0  # the index of the first held frame
        first, source = next(video.frames()), self._source.streams.video[0]
        if any(component.is_alpha for component in first.format.components):
            raise ValueError(f"{video.name} has an alpha channel, which would be lost. Use YOSE Remove Object.")
        self._output = stack.enter_context(av.open(str(target), "w", format="mp4"))
        self._output.metadata.update(self._source.metadata)
        self._stream = self._add_video(source, first)
        self._period = round(1 / (self._stream.codec_context.framerate * source.time_base))
        self._durations: dict[int, int] = {}  # by timestamp; the encoder does not pass them on
        self._sounds = {
            sound.index: self._add_sound(sound) for sound in self._source.streams.audio if sound.codec_context
        }

    def _add_video(self, source: Any, decoded: av.VideoFrame) -> Any:
        first = _encodable(decoded)
        deep = first.format.components[0].bits > 10
        # With no lookahead the encoder holds no frames, and with no reordering MP4 keeps a variable rate's durations.
        options = {"crf": QUALITY, "preset": "fast", "tune": "zerolatency"}
        options |= {"x265-params": "log-level=error"} if deep else {}
        stream = self._output.add_stream(
            "libx265" if deep else "libx264", source.guessed_rate or source.average_rate, options
        )
        stream.width, stream.height, stream.pix_fmt = first.width, first.height, first.format.name
        stream.time_base = stream.codec_context.time_base = source.time_base
        if source.sample_aspect_ratio:
            stream.codec_context.sample_aspect_ratio = source.sample_aspect_ratio
        stream.colorspace, stream.color_range = first.colorspace, first.color_range
        stream.color_primaries, stream.color_trc = source.color_primaries, source.color_trc
        if decoded.rotation:
            if not hasattr(stream, "set_display_matrix"):
                raise ValueError(
                    f"{self.video.name} is rotated, and keeping that needs PyAV 18. Update the `av` package."
                )
            stream.set_display_matrix(np.frombuffer(bytes(decoded.side_data["DISPLAYMATRIX"]), np.int32).tolist())
        return stream

    def _add_sound(self, sound: Any) -> Any:
        if sound.codec_context.codec.canonical_name in self._output.supported_codecs:
            stream = self._output.add_stream_from_template(sound, opaque=True)
        else:  # MP4 cannot hold it as it is, so keep the samples, losslessly
            stream = self._output.add_stream("flac", sound.rate, layout=f"{sound.channels}c")
        stream.metadata.update(sound.metadata)
        return stream

    def glimpses(self) -> Iterator[Tensor]:
        return (torch.from_numpy(rgb.copy()) / 255 for rgb in self.video.rgb(sampling_stride(*self.shape[1:])))

    def _frame(self, index: int) -> YuvFrame:
        while index >= self._first + len(self._held):
            if (frame := next(self._decoded, None)) is None:
                raise ValueError(f"{self.video.name} is damaged: it ends before its {self.shape[0]} frames do.")
            held = YuvFrame(_encodable(frame), _turns(frame))
            if held.planes[0].shape != self.shape[1:]:
                raise ValueError(f"{self.video.name} changes size part-way. Split it there.")
            self._held.append(held)
        return self._held[index - self._first]

    def read(self, frame: int, box: Box) -> Tensor:
        return self._frame(frame).read(box)

    def write(self, frame: int, box: Box, pixels: Tensor, matte: Tensor) -> None:
        self._frame(frame).write(box, pixels, matte)

    def release(self, before: int) -> None:
        while self._first < before:
            frame = self._frame(self._first).frame
            frame.pts = self._first * self._period if frame.pts is None else frame.pts - self._offset(frame.time_base)
            frame.pict_type = av.video.frame.PictureType.NONE  # let the encoder choose
            self._durations[frame.pts] = frame.duration or self._period
            self._encode(frame)
            self._held.popleft()
            self._first += 1

    def _offset(self, time_base: Fraction | None) -> int:
        return int(self.video.start / time_base) if time_base else 0

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, self._period)
            self._output.mux(packet)

    def finish(self) -> None:
        """Flush the encoder and copy the sound."""
        self._encode(None)
        start, end = self.video.start, self.video.start + (self.video.duration or float("inf"))
        for packet in self._source.demux(audio=tuple(range(len(self._source.streams.audio)))) if self._sounds else ():
            if (stream := self._sounds.get(packet.stream.index)) is None:
                continue
            if packet.pts is not None:
                begins = packet.pts * packet.time_base
                if begins >= end or (start and begins + (packet.duration or 0) * packet.time_base <= start):
                    continue
                packet.pts = packet.dts = packet.pts - self._offset(packet.time_base)
            if stream.codec_context.name == "flac" and packet.stream.codec_context.name != "flac":
                for frame in [*packet.decode(), *([] if packet.size else [None])]:
                    self._output.mux(stream.encode(frame))
            elif packet.size:
                packet.stream = stream
                self._output.mux(packet)


@contextlib.contextmanager
def edit_video(video: VideoFile, target: Path) -> Iterator[StreamedClip]:
    """Edit `video` into an MP4 file at `target`. All frames must have been released when the block ends."""
    with contextlib.ExitStack() as stack:
        clip = StreamedClip(video, target, stack)
        yield clip
        clip.finish()
