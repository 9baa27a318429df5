"""Begin the files that the queued prompt is going to ask for."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import folder_paths
from comfy_execution.utils import get_executing_context

from ...delivery.content import Content
from ...delivery.deliver import deliver
from ...delivery.early import EarlyFile, Tick, Write, Written
from ...video.fill import Fill
from .filled_video import FOR_SAVE_VIDEO, temp_folder, write_for_save_video

VIDEO_OUTPUT, FILL_OUTPUT = 0, 1
Wanted = Mapping[object, tuple[Write, Path]]  # by its key in `Fill.written`: how a file is written, and where


def _save(content: str, format: str, quality: int, fill: Fill, base: Path, tick: Tick) -> Written:
    return deliver(Content(fill, content), format, quality, base, tick)


def wanted_files(prompt: Mapping[str, Any] | None) -> Wanted:
    """By the savers that are wired straight to the running node. A setting that is itself wired is not known yet."""
    context, wanted = get_executing_context(), dict[object, tuple[Write, Path]]()
    own = context and context.node_id
    for node in (prompt or {}).values():
        kind, inputs = node.get("class_type"), node.get("inputs", {})
        if kind == "SaveVideo" and inputs.get("video") == [own, VIDEO_OUTPUT]:
            wanted[FOR_SAVE_VIDEO] = write_for_save_video, temp_folder()
        elif kind == "YOSESave" and inputs.get("fill") == [own, FILL_OUTPUT]:
            settings = inputs.get("content"), inputs.get("format"), inputs.get("quality", -1)
            if not any(isinstance(value, list | dict) for value in settings):
                wanted[settings] = functools.partial(_save, *settings), Path(folder_paths.get_output_directory())
    return wanted


@contextlib.contextmanager
def writing_early(fill: Fill, wanted: Wanted) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with the number of finished frames. Its first call starts the writers."""

    def finished(frames: int) -> None:
        for key, (write, folder) in wanted.items():
            if key not in fill.written:
                fill.written[key] = EarlyFile(fill, write, folder)
            fill.written[key].reach(frames)

    try:
        yield finished
    except BaseException:
        while fill.written:
            fill.written.popitem()[1].abandon()
        raise
    for file in fill.written.values():
        file.reach(fill.footage.facts.shape[0])
