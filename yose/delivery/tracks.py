"""Sound, subtitles and attachments. They are copied where the new container takes them; else sound is kept lossless."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import av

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


def carried(container: Any) -> list[Any]:
    """The streams besides the picture. Timecode and chapter tracks are written again from the tags."""
    if container is None:
        return []
    rewritten = [s for s in container.streams.data if "timecode" in s.metadata or container.chapters()]
    return [s for s in container.streams if s not in container.streams.video[:1] and s not in rewritten]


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


class _Track:
    """One stream on its way to the output, with `zero` seconds on the source's clock as its start."""

    def __init__(self, stream: Any, output: Any, way: str, zero: Fraction) -> None:
        self.source, self.way, self.shift = stream, way, -zero
        if way == COPY:
            self.stream = output.add_stream_from_template(stream, opaque=True)
        else:
            named = "channels" not in stream.layout.name
            self.stream = output.add_stream(
                way, stream.rate, layout=stream.layout.name if named else f"{stream.channels}c"
            )
            if way == "flac" and stream.format.bits > 16:
                self.stream.format = "s32"
        self.stream.metadata.update(lasting(stream.metadata))
        self.stream.disposition = stream.disposition.value
        self.unit = Fraction(1, stream.rate) if stream.type == "audio" else stream.time_base
        self.last: int | None = None  # in `unit`, the start of the packet before
        self.next = Fraction(0)  # in seconds, its end
        self.samples: int | None = None  # where the next decoded sample goes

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
        stamp = round(time / self.unit)
        self.last = stamp if self.last is None else max(stamp, self.last + (self.source.type == "audio"))
        if self.way != COPY:
            return self._encoded(packet, stamp)
        duration = round((packet.duration or 0) * packet.time_base / self.unit)
        packet.stream, packet.time_base, packet.duration = self.stream, self.unit, duration
        packet.pts = packet.dts = self.last
        return [packet]

    def _encoded(self, packet: av.Packet | None, stamp: int) -> list[av.Packet]:
        try:
            frames = self.source.codec_context.decode(packet)
        except av.InvalidDataError:  # a stream that was cut in the middle of a packet
            return []
        if self.samples is None or stamp - self.samples > SLIP / self.unit:  # a real gap is kept
            self.samples = stamp
        packets = []
        for frame in frames:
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
                output.add_attachment(stream.name, stream.mimetype, stream.data)
            else:
                self.tracks[index] = _Track(stream, output, way, zero)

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
