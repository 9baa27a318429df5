"""The first stage of a removal, and YOSE Reveal Background: fill what other frames show."""

import dataclasses
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import comfy.model_management as management
from torch import Tensor

from ...buffers import copied
from ...masks.embedding import OPAQUE
from ...masks.matte import Spot
from ...masks.reading import MaskFrames, MaskSettings
from ...pictures.patch import Patch
from ...plan.compositing import matte_output
from ...reveal.background import Revealed, reveal
from ...reveal.sources import Place
from ...video.fill import Fill, StoredWindow
from ...video.footage import Read
from ...video.memory import InMemory, unit_floats
from ..folders import temp_folder
from ..memory import explain_memory
from ..progress import Progress
from ..steps.replaced import mark_replaced, marked_spots
from .preparing import Prepared, Scope, prepare


class RevealedWindow(StoredWindow):
    """With what it leaves to the model."""

    def __init__(self, folder: Path, results: Iterable[Revealed], plates_used: set[int]) -> None:
        self.remaining: dict[Place, Spot] = {}
        self.plates_used = plates_used

        def patches() -> Iterator[Patch]:
            for place, patch, remaining in results:
                self.remaining[place] = remaining
                yield from [patch] if patch else []

        super().__init__(folder, patches())


class Revealing:
    """Keeps `left`, the matte less all that has been revealed. With `on_top`, the model has painted it all already."""

    def __init__(self, fill: Fill, prepared: Prepared, feather: int, progress: Progress, on_top: bool = False) -> None:
        self.fill, self.prepared, self.feather, self.progress, self.on_top = fill, prepared, feather, progress, on_top
        self._spots = [list(spots) for spots in prepared.matte.spots]
        self.left = dataclasses.replace(prepared.matte, spots=self._spots)
        self._plates_used: set[int] = set()
        self._hidden = self._revealed = 0  # pixels

    def compute(self, read: Read, places: list[Place], filled: Collection[Place] = ()) -> RevealedWindow:
        sources = self.prepared.sources(self.fill, read, places[0][0], lambda: self.progress.tick(0), filled)
        results = reveal(sources, places, self.feather)
        return RevealedWindow(
            temp_folder(), map(Revealed.alone, results) if self.on_top else results, sources.plates_used
        )

    def take(self, window: RevealedWindow) -> None:
        for (frame, number), remaining in window.remaining.items():
            before, after = (int(spot.matte().eq(OPAQUE).sum()) for spot in (self._spots[frame][number], remaining))
            self._hidden, self._revealed = self._hidden + before, self._revealed + before - after
            self._spots[frame][number] = remaining
        self._plates_used |= window.plates_used
        self.progress.notice(f"{self._revealed / max(self._hidden, 1):.0%} was revealed from other frames.", "revealed")

    def report_plates(self) -> None:
        per_frame = self.fill.footage.facts.fields_a_frame
        if unused := {n // per_frame for n in self.prepared.plates} - {n // per_frame for n in self._plates_used}:
            frames = ", ".join(map(str, sorted(unused)))
            self.progress.warn(f"The plate for frame {frames} was not used: around the mask it must match its frame.")


def painted_copy(fill: Fill, images: Tensor, progress: Progress) -> Tensor:
    with explain_memory("Use YOSE Remove Object from Video on a file, which streams it."), progress.stage("frames"):
        floats = unit_floats(images)
        device = management.intermediate_device()
        return fill.paint_images(copied(floats, device) if floats is images else floats.to(device))


def reveal_images(
    images: Tensor, mask: Tensor, protect: Tensor | None, masking: MaskSettings, scope: Scope, progress: Progress
) -> tuple[Tensor, Tensor, Tensor]:
    """The frames with what could be revealed, the mask of what could not, and the matte of both."""
    fill, kept = Fill(InMemory(images)), None if protect is None else MaskFrames.of(protect)
    prepared = prepare(fill, MaskFrames.of(mask), kept, masking, scope, progress)
    revealing, stretches = Revealing(fill, prepared, masking.feather, progress), list(prepared.stretches())
    units = progress.remaining / max(len(stretches), 1)
    with fill.reading() as read:
        for _, places in stretches:
            with progress.stage("reveal", units):
                fill.add(window := revealing.compute(read, places))
            revealing.take(window)
    revealing.report_plates()
    result = painted_copy(fill, images, progress)
    mark_replaced(result, prepared.matte.joined(marked_spots(images)))
    return result, matte_output(revealing.left, result.device).floor_(), matte_output(prepared.matte, result.device)
