"""What a finished node shows."""

from typing import Any

from comfy_api.latest import ui

from ..yose.host.progress import Progress


def shown(progress: Progress) -> dict[str, Any]:
    """The job's line of text, which scripts read from the history, and its picture."""
    picture = {} if progress.picture is None else ui.PreviewImage(progress.picture).as_dict()
    return {**picture, "text": [progress.finish()]}
