"""What a finished node shows."""

import logging
from typing import Any

from comfy_api.latest import ui
from torch import Tensor

from ..yose.host.progress import Progress


def preview(picture: Tensor | None) -> dict[str, Any]:
    try:
        return {} if picture is None else ui.PreviewImage(picture).as_dict()
    except OSError as error:  # such as a full disk, which must not cost the result
        logging.warning("YOSE: the preview could not be written: %s", error)
        return {}


def shown(progress: Progress) -> dict[str, Any]:
    """The job's line of text, which scripts read from the history, and its picture."""
    return {**preview(progress.picture), "text": [progress.finish()]}
