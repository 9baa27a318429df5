"""The whole job: plan the windows, and fill each one that has not been filled before."""

import dataclasses
import errno
import shutil
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import comfy.model_management as management
import torch
from torch import Tensor

from ...boxes import whole
from ...grid import resize
from ...limits import check_pass
from ...masks.matte import Matte
from ...masks.reading import MaskFrames
from ...plan.easing import eased
from ...plan.planner import Limits, describe_plan, plan
from ...plan.regions import working_area
from ...plan.windows import Item, Window
from ...video.fill import BYTES_A_PIXEL, Fill, StoredWindow
from ...video.footage import Read
from ...video.memory import InMemory, unit_floats
from ..media.filled_video import temp_folder
from ..memory import explain_memory, out_of_memory, release_heap
from ..progress import Progress
from . import reuse
from .encode import fit_reference
from .job import STAGE_SHARES, Job, fill_window
from .preparing import Prepared, prepare
from .revealing import RevealedWindow, Revealing, painted_copy

Stored = TypeVar("Stored", bound=StoredWindow)
DISK_FULL = "The disk of ComfyUI's temp folder {}. Make room and run again: finished windows are kept."


class Removal:
    """Adds windows to `fill`. Each is known by a fingerprint of the job and of every window up to it."""

    def __init__(self, job: Job, fill: Fill, prepared: Prepared, progress: Progress) -> None:
        self.job, self.fill, self.prepared, self.progress = job, fill, prepared, progress
        self.matte, self.limits = prepared.matte, Limits(working_area(job.working_size))
        self.filled: set[Item] = set()
        self.revealed: set[Item] = set()
        self.revealing = Revealing(fill, prepared, job.masking.feather, progress)
        self.computed = False  # whether the window in hand took any work
        self.reference = fit_reference(job.reference_image, *fill.footage.facts.shape[1:])
        if self.reference is not None:  # for fields, at half the height
            self.reference = resize(self.reference[0], self.matte.shape[1:])[None]
        with progress.stage("plan"):
            self.name = self.latest = reuse.fingerprint(job, fill.footage.identity(), fill.windows, prepared)

    def _plan(self) -> deque[Window]:
        with self.progress.stage("plan"):
            boxes, picture = [[spot.box for spot in spots] for spots in self.matte.spots], whole(*self.matte.shape[1:])
            windows = plan(boxes, picture, self.prepared.cuts, self.limits, self.filled, self.progress.tick)
        for window in windows:
            check_pass(window.stop - window.start, *window.size)
        self.unit = self.progress.remaining / sum(window.stop - window.start for window in windows)
        return deque(windows)

    def _check_room(self, windows: deque[Window]) -> None:
        name, needed = self.latest, 0
        for window in windows:
            name = reuse.fingerprint(name, window)
            if name not in reuse.windows and f"{name} revealed" not in reuse.windows:
                needed += BYTES_A_PIXEL * sum(self.matte.spots[frame][spot].box.area for frame, spot in window.items)
        temp_folder().mkdir(parents=True, exist_ok=True)
        if needed > (free := shutil.disk_usage(temp_folder()).free):
            raise OSError(DISK_FULL.format(f"has {free / 1e9:.1f} GB free, and the fill needs {needed / 1e9:.1f} GB"))

    def _generate(self, window: Window, read: Read, units: float) -> StoredWindow:
        left = self.revealing.left
        patches = fill_window(self.job, read, left, window, self.filled, self.reference, self.progress, units)
        with self.progress.stage("frames"):
            return StoredWindow(temp_folder(), eased(patches, self.prepared.ranges, read, left))

    def _reveal(self, items: list[Item], read: Read, units: float) -> RevealedWindow:
        with self.progress.stage("reveal", units * STAGE_SHARES["reveal"]):
            return self.revealing.compute(read, list(items), self.filled)

    def _stored(self, name: str, compute: Callable[[], Stored]) -> Stored:
        """Add the patches of this name to the fill, making them only if they have not been made before."""
        stored: Any = reuse.windows.get(name)
        if stored is None or not stored.path.exists():
            try:
                stored = reuse.windows[name] = compute()
                self.computed = True
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                raise OSError(DISK_FULL.format("is full")) from error
        reuse.hold(self.name, stored)
        self.fill.add(stored)
        return stored

    def _add(self, window: Window, read: Read) -> None:
        name, units = reuse.fingerprint(self.latest, window), self.unit * (window.stop - window.start)
        frame, remaining = window.items[len(window.items) // 2].frame, self.progress.remaining
        before = read(frame, window.region) if self.progress.picture is None else None
        # After running out of memory, a window can hold items that have been through this stage.
        fresh = [item for item in window.items if item not in self.revealed]
        if self.job.scope.reveal and fresh:
            self.revealing.take(self._stored(f"{name} revealed", lambda: self._reveal(fresh, read, units)))
            self.revealed.update(window.items)
        left = self.revealing.left.spots
        if items := tuple(item for item in window.items if left[item.frame][item.spot].matte().any()):
            self._stored(name, lambda: self._generate(dataclasses.replace(window, items=items), read, units))
        self.progress.skip(units - (remaining - self.progress.remaining))
        if before is not None:
            pair = [resize(pixels, window.size).float().cpu() for pixels in (before, read(frame, window.region))]
            self.progress.picture = torch.cat(pair)[None].nan_to_num()
        self.latest = name
        self.filled.update(window.items)

    def _make_smaller(self, window: Window) -> deque[Window]:
        # The VAE takes frames two at a time, so a shorter window would not spare the card in those stages.
        on_card = management.get_torch_device().type not in ("cpu", "mps")
        limits = self.limits.below(window, shorter=self.progress.current not in ("encode", "decode") or not on_card)
        if limits is None:
            raise MemoryError
        self.limits = limits
        management.soft_empty_cache()
        windows = self._plan()
        self.progress.notice(
            f"Ran out of memory at frame {window.start // (len(self.fill.footage.facts.fields) or 1)}, so the rest is "
            f"planned smaller. {describe_plan(windows, len(self.prepared.cuts) + 1)}",
            topic="memory",
        )
        return windows

    def run(self) -> None:
        windows, reused = self._plan(), 0
        self.progress.notice(describe_plan(windows, len(self.prepared.cuts) + 1))
        self._check_room(windows)
        advice = "Even the smallest window does not fit, so a lower `working_size` will not help. Free some memory."
        with self.fill.reading() as read, explain_memory(advice):
            while windows:
                window, failed, self.computed = windows.popleft(), False, False
                try:
                    self._add(window, read)
                    reused += not self.computed
                except Exception as error:
                    if not (failed := out_of_memory(error)):
                        raise
                release_heap()
                if failed:  # only now is the error gone, and with it the failed window's tensors
                    windows = self._make_smaller(window)
        reuse.release(self.name)
        self.revealing.report_plates()
        if reused:
            self.progress.notice(f"Reused {reused} finished window{'s' * (reused > 1)}.")


def remove_from_images(
    job: Job, images: Tensor, mask: Tensor, protect: Tensor | None, progress: Progress
) -> tuple[Tensor, Matte]:
    fill = Fill(InMemory(images))
    kept = None if protect is None else MaskFrames.of(protect)
    prepared = prepare(fill, MaskFrames.of(mask), kept, job.masking, job.scope, progress)
    if prepared.matte.empty:
        return unit_floats(images), prepared.matte
    Removal(job, fill, prepared, progress).run()
    result = painted_copy(fill, images, progress)
    return result, prepared.matte
