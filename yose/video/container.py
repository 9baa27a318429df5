"""Opening a container with any PyAV from 16 on, and finding the movie in it."""

from typing import IO, Any

import av

PYAV = int(av.__version__.split(".")[0])
# Old cameras write tags that are not UTF-8. PyAV 19 gives their bytes as surrogates; earlier ones must be asked to.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if PYAV < 19 else {}


def open_container(source: str | IO[bytes]) -> Any:
    return av.open(source, "r", **LENIENT_TAGS)


def readable(text: str) -> str:
    """A tag as it can be written again, with a replacement character for each byte that was not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def picture_stream(container: Any) -> Any:
    """The first video stream that is not a cover picture, or None."""
    cover = av.stream.Disposition.attached_pic
    return next((stream for stream in container.streams.video if not stream.disposition & cover), None)
