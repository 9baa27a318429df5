"""A video file, or a trimmed and cropped part of one."""

import contextlib
import io
import itertools
import os
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..boxes import Box
from ..limits import check_clip
from ..pictures.filters import TURNS, UNSPECIFIED, Filters, addressing, turns
from .damage import Audit, joinable, missing_bytes
from .footage import Facts, Footage, Inspection, Look
from .timing import in_order, timeline

JOIN = 10  # seconds: in a broadcast stream, a longer step between timestamps is the start of another recording
BACK_OFF = (0, 2, 10)  # seconds before a frame to seek to, since some containers land late
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders drop WebM's alpha


class VideoFile(Footage):
    """`duration` seconds (0 for the rest) from `start`, as the host counts them. `crop` is in the upright frame."""

    def __init__(
        self, source: str | io.BytesIO, start: float = 0, duration: float = 0, crop: Box | None = None
    ) -> None:
        self.source, self.start, self.duration, self.crop = source, start, duration, crop
        self.name = Path(source).name if isinstance(source, str) else "The video"
        self.trimmed = bool(start or duration)
        self.keys: list[bool] = []  # per frame, whether decoding can start there
        self.busiest_second = 0  # bits
        self._stamps: list[int | None] = []
        self._origin = Fraction(0)

    @property
    def origin(self) -> Fraction:
        return self._origin

    @property
    def in_order(self) -> bool:
        """Whether timestamps can be trusted to find a frame."""
        return self.facts.shape[0] > 0 and self.seek_beyond < np.inf

    def identity(self) -> object:
        if isinstance(self.source, str):
            status = os.stat(self.source)
            return str(self.source), status.st_size, status.st_mtime_ns, self.start, self.duration, self.crop
        return self.source.getvalue(), self.start, self.duration, self.crop

    def _damaged(self, how: str | None) -> ValueError:
        return ValueError(f"{self.name} is damaged or is not a video: {how}. If it was copied here, copy it again.")

    @contextlib.contextmanager
    def tracks(self) -> Iterator[Any]:
        source = str(self.source) if isinstance(self.source, str) else io.BytesIO(self.source.getvalue())
        try:
            container = av.open(source, metadata_errors="replace")
        except (av.InvalidDataError, av.EOFError) as error:
            raise self._damaged(error.strerror) from error
        with container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise ValueError(f"{self.name} has no video stream that FFmpeg can decode.")
            yield container

    @contextlib.contextmanager
    def demuxing(self, stamp: int | None) -> Iterator[tuple[Any, Iterable[av.Packet]]]:
        """The container, and its packets from a key frame at or before the video's timestamp `stamp`."""
        for seconds in BACK_OFF if stamp else ():
            with self.tracks() as container:
                video = container.streams.video[0]
                try:
                    container.seek(max((stamp or 0) - int(seconds / video.time_base), 0), stream=video)
                except av.FFmpegError:
                    break
                packets = container.demux()
                key = next((p for p in packets if p.stream.index == video.index and p.is_keyframe), None)
                if key is not None and key.pts is not None and key.pts <= stamp:
                    yield container, itertools.chain([key], packets)
                    return
        with self.tracks() as container:
            yield container, container.demux()

    def _decode(self, container: Any, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        video, started = container.streams.video[0], False
        decoder, matrix = video.codec_context, video.colorspace
        if {key.lower(): value for key, value in video.metadata.items()}.get("alpha_mode") == "1":
            decoder = av.CodecContext.create(ALPHA_DECODERS.get(decoder.name, decoder.name), "r")
        decoder.thread_type, strict = "AUTO", not joinable(container)
        decoder.options = {"err_detect": "crccheck+explode"} if strict else {}
        for packet in packets:
            if packet.stream.index == video.index:
                try:
                    frames = decoder.decode(packet)
                except av.FFmpegError as error:
                    if started and strict:  # a clip cut without encoding may begin with frames that it cannot show
                        raise self._damaged("a frame cannot be decoded") from error
                    continue
                started |= bool(frames)
                for frame in frames:
                    if frame.colorspace == UNSPECIFIED:  # some files are tagged only in the container
                        frame.colorspace = matrix
                    yield frame

    def _trim(self, frames: Iterator[av.VideoFrame], unit: Fraction) -> Iterator[av.VideoFrame]:
        if not self.trimmed:
            return frames
        first, end = int(self.start / unit), int((self.start + self.duration) / unit) if self.duration else np.inf
        frames = itertools.dropwhile(lambda frame: frame.pts is None or frame.pts < first, frames)
        return itertools.takewhile(lambda frame: frame.pts is None or frame.pts < end, frames)

    def _prepared(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        filters: dict[object, Filters] = {}
        for frame in frames:
            if (key := (frame.format.name, turns(frame))) not in filters:
                filters[key] = Filters(addressing(frame.format.name) + self._cropping(frame))
            yield filters[key](frame)

    def _cropping(self, frame: av.VideoFrame) -> list[str]:
        if (box := self.crop) is None:
            return []
        height, width = (frame.width, frame.height) if turns(frame) % 2 else (frame.height, frame.width)
        for _ in range(turns(frame)):  # back to how the frame is stored
            box, height, width = Box(box.left, height - box.bottom, box.right, height - box.top), width, height
        return [f"crop={box.width}:{box.height}:{box.left}:{box.top}:exact=1"]

    def _trim_stamp(self) -> int | None:
        with self.tracks() as container:
            return int(self.start / container.streams.video[0].time_base)

    def survey(self, look: Look | None = None) -> Facts:
        with open(self.source, "rb") if isinstance(self.source, str) else io.BytesIO(self.source.getvalue()) as file:
            if fault := missing_bytes(file.read(256), file.seek(0, os.SEEK_END)):
                raise self._damaged(fault)
        with self.demuxing(self._trim_stamp()) as (container, packets):
            video, audit, sizes, finished = container.streams.video[0], Audit(container), [], []
            rates = [Fraction(rate) for rate in (video.guessed_rate, video.average_rate) if rate] or [Fraction(24)]
            check_clip(1 if self.trimmed else max(video.frames, 1), max(video.height, 1), max(video.width, 1))
            seconds = self.duration or (container.duration or 0) / av.time_base - self.start

            def audited() -> Iterator[av.Packet]:
                for packet in packets:
                    if fault := audit.add(packet):
                        raise self._damaged(fault)
                    if packet.stream.index == video.index:
                        sizes.append(packet.size)
                    yield packet
                finished.append(True)

            inspection, stamps, self.keys = Inspection(self.name, look, seconds * rates[-1]), [], []
            for frame in self._prepared(self._trim(self._decode(container, audited()), video.time_base)):
                inspection.add(frame)
                stamps.append(frame.pts)
                self.keys.append(frame.key_frame or video.codec_context.codec.intra_only)  # some are not marked
            ordered = bool(stamps) and in_order(
                stamps, longest := JOIN / video.time_base if joinable(container) else np.inf
            )
            if fault := (audit.lost_end() if finished else None) or (audit.lost_middle(stamps) if ordered else None):
                raise self._damaged(fault)
            if not stamps:
                raise ValueError(f"{self.name} has no frames{' in the trimmed part' * self.trimmed}.")
            first = stamps[0] if ordered or self.trimmed or video.start_time is None else video.start_time
            self._stamps, self._origin = stamps, (first or 0) * Fraction(video.time_base)
            self.seek_beyond = 4 * float(rates[-1]) if ordered else np.inf
            second = max(min(round(rates[-1]), len(sizes)), 1)
            self.busiest_second = int(8 * np.convolve(sizes, np.ones(second)).max() * rates[-1] / second)
            times = timeline(stamps, frame.duration or 0, Fraction(video.time_base), rates, longest)
            self.facts = inspection.facts(times, Fraction(video.sample_aspect_ratio or 1))
        return self.facts

    def frames(self, start: int = 0) -> Generator[av.VideoFrame, None, None]:
        seeks = start > 0 and self.in_order
        with self.demuxing(self._stamps[start] if seeks else self._trim_stamp()) as (container, packets):
            frames = self._trim(self._decode(container, packets), container.streams.video[0].time_base)
            if seeks:
                frames = itertools.dropwhile(lambda frame: frame.pts != self._stamps[start], frames)
            yield from self._prepared(frames if seeks else itertools.islice(frames, start, None))

    def packets(self) -> Generator[av.Packet, None, None]:
        """Each frame's packet, for a file whose timestamps are in order and whose frames are stored in that order."""
        wanted = set(self._stamps)
        with self.demuxing(self._trim_stamp()) as (container, packets):
            index = container.streams.video[0].index
            yield from (packet for packet in packets if packet.stream.index == index and packet.pts in wanted)

    def rgb(self, start: int = 0) -> Iterator[np.ndarray]:
        """Upright uint8 frames [H, W, 3]."""
        filters: dict[int, Filters] = {}
        for frame in self.frames(start):
            upright = filters.setdefault(turns(frame), Filters([*TURNS[turns(frame)], "scale", "format=rgb24"]))
            yield upright(frame).to_ndarray()
