"""YOSE Save."""

import errno
from pathlib import Path
from typing import Any

import folder_paths

from ...delivery.content import Content
from ...delivery.deliver import NOT_CARRIED, deliver
from ...video.fill import Fill
from ..folders import check_prefix, numbered
from ..progress import Progress

PLAYS_IN_A_BROWSER = (".mp4", ".webm")


def prefix_fault(prefix: str | None) -> str | None:
    """Asked when the prompt is queued, so that a bad name is refused before any model runs."""
    try:
        check_prefix(Path(folder_paths.get_output_directory()), prefix or "")
    except ValueError as error:
        return str(error)
    return None


def save(fill: Fill, content: str, format: str, prefix: str, quality: int, progress: Progress) -> dict[str, Any]:
    """What the node shows, and scripts read from the history."""
    root, (_, height, width) = Path(folder_paths.get_output_directory()), fill.footage.facts.shape
    base = numbered(root, prefix, width, height)
    try:
        with progress.stage("write", 1):
            base, early = base.with_name(f"{base.name}_"), fill.written.pop((content, format, quality), None)
            written = early and early.take(base, progress.tick)
            path, notes = written or deliver(Content(fill, content), format, quality, base, progress.tick)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise OSError("The disk of the output folder is full. Make room and run again: the fill is kept.") from error
    for text in (*notes, f"Saved {path.relative_to(root).as_posix()}."):
        progress.notice(text, warning=text.startswith(NOT_CARRIED))
    files = [
        {"filename": file.name, "subfolder": "/".join(file.parent.relative_to(root).parts), "type": "output"}
        for file in (sorted(path.iterdir()) if path.is_dir() else [path])
    ]
    preview = {"images": files, "animated": (True,)} if path.suffix in PLAYS_IN_A_BROWSER else {}
    return {**preview, "files": files, **progress.finish()}
