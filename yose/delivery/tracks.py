"""Sound, subtitles and attachments. They are copied where the new container takes them; else sound is kept lossless."""

import contextlib
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av

from ..video.container import picture_stream, readable
from ..video.damage import joinable
from ..video.file import JOIN
from .tags import lasting

COPY = "copy"
# What players read from these containers. FFmpeg will put more in them.
PLAYABLE = {
    "mp4": ("aac", "mp3", "ac3", "eac3", "alac", "flac", "opus"),
    "mov": ("aac", "ac3", "eac3", "alac", "pcm_s", "pcm_f"),
}
SLIP = Fraction(1, 10)  # seconds that timestamps may wander before they count as having restarted
PLAIN_PCM = re.compile(r"pcm_(u8|[sf]\d+([lb]e)?)$")
SILENCE = 1024  # samples to a packet
OPUS_RATE = 48000  # its encoder does not take 44,100


def carried(container: Any) -> list[Any]:
    """The streams besides the picture. Timecode and chapter tracks are written again from the tags."""
    if container is None:
        return []
    rewritten = [s for s in container.streams.data if "timecode" in s.metadata or container.chapters()]
    return [s for s in container.streams if s is not picture_stream(container) and s not in rewritten]


def describe_track(stream: Any) -> str:
    kind = {"audio": "sound track", "subtitle": "subtitle track", "video": "extra picture track", "data": "data track"}
    about = [
        stream.codec_context.codec.canonical_name if stream.codec_context else None,
        stream.language if stream.language != "und" else None,
    ]
    return kind.get(stream.type, stream.type) + (f" ({', '.join(filter(None, about))})" if any(about) else "")


def ways(stream: Any, muxer: str) -> list[str]:
    """How a stream might be carried, the best first: `COPY`, or an encoder."""
    if stream.type != "audio" or stream.codec_context is None:
        return [COPY] if stream.type == "attachment" or (stream.type == "subtitle" and stream.codec_context) else []
    own_kind = muxer in stream.container.format.name.split(",") and muxer != "mp4"
    copy = own_kind or stream.codec_context.codec.canonical_name.startswith(PLAYABLE.get(muxer, ""))
    lossless = ["flac", "pcm_s24le"] if muxer in ("mp4", "matroska") else ["pcm_s24le", "pcm_s16be"]
    return [COPY] * copy + ([] if muxer == "mpegts" else lossless) + ["aac", "libopus"]


def _label(new: Any, old: Any) -> None:
    new.metadata.update(lasting(old.metadata))
    new.disposition = old.disposition.value


def copy_codec_tag(old: Any, new: Any) -> None:
    """PyAV leaves it to the muxer, which makes `hvc1` into `hev1`, and calls any ProRes 422."""
    with contextlib.suppress(UnicodeDecodeError, ValueError):  # many containers have no such tag
        new.codec_context.codec_tag = old.codec_context.codec_tag


def copied_stream(stream: Any, output: Any) -> Any:
    """A new stream for this one's own packets."""
    new = output.add_stream_from_template(stream, opaque=True)
    _label(new, stream)
    if stream.type == "video":
        new.codec_context.framerate = stream.average_rate or stream.guessed_rate  # a timecode track needs it
        copy_codec_tag(stream, new)
    return new


def _silence(like: av.AudioFrame, samples: int) -> av.AudioFrame:
    frame = av.AudioFrame(like.format, like.layout, samples)
    frame.sample_rate = like.sample_rate
    for plane in frame.planes:
        plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
    return frame


class _Track:
    """One stream on its way to the output, with `zero` seconds on the source's clock as its start."""

    def __init__(self, stream: Any, output: Any, way: str, zero: Fraction) -> None:
        self.source, self.way, self.shift = stream, way, -zero
        context = stream.codec_context
        if way == COPY:
            self.stream = copied_stream(stream, output)
        else:
            layout = f"{context.channels}c" if "channels" in context.layout.name else context.layout.name
            self.stream = output.add_stream(way, OPUS_RATE if way == "libopus" else context.rate, layout=layout)
            if way == "flac" and context.format.bits > 16:
                self.stream.codec_context.format = "s32"
            _label(self.stream, stream)
        self.unit = Fraction(1, context.rate) if stream.type == "audio" else Fraction(stream.time_base)
        self.first: Fraction | None = None  # in seconds, the start of the first packet that was written
        self.seconds = 0.0  # from there to the end of the latest
        self.last: int | None = None  # in `unit`, the start of the packet before
        self.next = Fraction(0)  # in seconds, its end
        self.samples: int | None = None  # where the next sample goes

    def time(self, packet: av.Packet) -> Fraction:
        """When a packet starts in the output. Sound goes straight on where its timestamps restart."""
        stamp = packet.dts if packet.pts is None else packet.pts
        time = self.next if stamp is None else stamp * packet.time_base + self.shift
        if self.source.type == "audio" and self.last is not None:
            jumps = joinable(self.source.container) and time - self.next > JOIN
            if jumps or time < self.last * self.unit - SLIP:
                self.shift, time = self.shift + self.next - time, self.next
        self.next = time + (packet.duration or 0) * packet.time_base
        return time

    def convert(self, packet: av.Packet, time: Fraction) -> list[av.Packet]:
        self.first = max(time, Fraction(0)) if self.first is None else self.first
        stamp, self.seconds = round(time / self.unit), float(self.next - self.first)
        self.last = stamp if self.last is None else max(stamp, self.last + (self.source.type == "audio"))
        if self.way != COPY:
            return self._encoded(packet, stamp)
        duration = round((packet.duration or 0) * packet.time_base / self.unit)
        packets = [(packet, self.last, duration)]
        if duration and PLAIN_PCM.match(self.source.codec_context.name):
            zero = b"\x80" if self.source.codec_context.name == "pcm_u8" else b"\0"
            size = round(packet.size / duration)  # of one sample of every channel
            packets[:0] = [(av.Packet(zero * size * len(part)), part.start, len(part)) for part in self._gap(stamp)]
            self.samples = self.last + duration
        for each, start, length in packets:
            each.stream, each.time_base, each.duration, each.pts, each.dts = (
                self.stream,
                self.unit,
                length,
                start,
                start,
            )
        return [each for each, _, _ in packets]

    def _gap(self, stamp: int) -> list[range]:
        """The samples that are missing before this one, in short parts.

        They are written as silence. QuickTime has no timestamps for plain samples, so the rest would come early.
        """
        if self.samples is None or stamp - self.samples <= SLIP / self.unit:
            return []
        return [range(start, min(start + SILENCE, stamp)) for start in range(self.samples, stamp, SILENCE)]

    def _encoded(self, packet: av.Packet | None, stamp: int) -> list[av.Packet]:
        try:
            frames = self.source.codec_context.decode(packet)
        except av.InvalidDataError:  # a stream that was cut in the middle of a packet
            return []
        silence = [_silence(like, len(part)) for like in frames[:1] for part in self._gap(stamp)]
        self.samples, packets = stamp if self.samples is None else self.samples, []
        for frame in silence + frames:
            frame.pts, frame.time_base, self.samples = self.samples, self.unit, self.samples + frame.samples
            packets += self.stream.encode(frame)
        return packets

    def flush(self) -> list[av.Packet]:
        return [] if self.way == COPY else [*self._encoded(None, self.samples or 0), *self.stream.encode(None)]


class Tracks:
    """Adds the chosen streams to `output`, and gives their packets from `zero` to `end` on the source's clock."""

    def __init__(self, source: Any, output: Any, chosen: dict[int, str], zero: Fraction, end: Fraction | None) -> None:
        self.source, self.zero, self.end, self.tracks = source, zero, end, {}
        for index, way in chosen.items():
            if (stream := source.streams[index]).type == "attachment":
                output.add_attachment(readable(stream.name), stream.mimetype, stream.data)
            else:
                self.tracks[index] = _Track(stream, output, way, zero)

    @property
    def sounds(self) -> list[float]:
        """How many seconds of each sound track have been given so far."""
        return [track.seconds for track in self.tracks.values() if track.source.type == "audio"]

    @property
    def subtitles(self) -> int:
        return sum(track.source.type == "subtitle" and track.first is not None for track in self.tracks.values())

    def packets(self, until: float = float("inf")) -> Iterator[tuple[Fraction, av.Packet]]:
        """Each with its time in the output. A trial stops at `until` seconds."""
        if not self.tracks:
            return
        length = until if self.end is None else min(float(self.end - self.zero), until)
        if self.end is not None and self.zero > JOIN:
            self.source.seek(int((self.zero - JOIN) * av.time_base))
        time = Fraction(0)
        for packet in self.source.demux():
            if (track := self.tracks.get(packet.stream.index)) and packet.size:
                time = track.time(packet)
                if time < length and not (self.end is not None and track.next <= 0):
                    yield from ((time, converted) for converted in track.convert(packet, time))
            if packet.dts is not None and packet.dts * packet.time_base - self.zero > length + JOIN:
                break
        yield from ((time, packet) for track in self.tracks.values() for packet in track.flush())
