"""The whole job: plan the windows, and fill each one that has not been filled before."""

import dataclasses
import errno
import shutil
import time
from collections import defaultdict, deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import comfy.model_management as management
import torch
from torch import Tensor

from ...boxes import whole
from ...buffers import Scratch
from ...grid import resize
from ...limits import check_pass
from ...masks.matte import Matte, Spot
from ...masks.reading import MaskFrames
from ...plan.planner import Limits, Planner, describe_plan
from ...plan.regions import working_area
from ...plan.shapes import cut_up
from ...plan.windows import Item, Window
from ...reveal.sources import Place
from ...video.fill import BYTES_A_PIXEL, Fill, StoredWindow
from ...video.footage import Read
from ...video.memory import InMemory, unit_floats
from ..folders import temp_folder
from ..memory import explain_memory, out_of_memory, release_heap
from ..progress import Progress
from ..steps.encode import fit_reference
from . import reuse
from .generating import STAGE_SHARES, Generation
from .job import Job
from .preparing import Prepared, prepare
from .revealing import RevealedWindow, Revealing, painted_copy

Stored = TypeVar("Stored", bound=StoredWindow)
DISK_FULL = "The disk of ComfyUI's temp folder {}. Make room and run again: finished windows are kept."


class Removal:
    """Adds windows to `fill`. Each is known by a fingerprint of the job and of every window up to it."""

    def __init__(self, job: Job, fill: Fill, prepared: Prepared, progress: Progress) -> None:
        self.job, self.fill, self.progress, area = job, fill, progress, working_area(job.working_size)
        with progress.stage("plan"):
            self.prepared = prepared = dataclasses.replace(prepared, matte=cut_up(prepared.matte, area))
            # Nothing depends on how a window is sampled until one has been.
            self._sampled_as = reuse.fingerprint(job.sampling, job.grain, job.decode_vae)
            unsampled = [value for name, value in vars(job).items() if name not in ("sampling", "grain", "decode_vae")]
            self.latest = reuse.fingerprint(unsampled, fill.footage.identity(), fill.windows, prepared)
        self.name, self.matte = reuse.fingerprint(self.latest, self._sampled_as), prepared.matte
        boxes = [[spot.box for spot in spots] for spots in self.matte.spots]
        limits = Limits(area, least=area) if job.model_finds_shadows else Limits(area)  # light can reach far
        picture, glitches = whole(*self.matte.shape[1:]), frozenset(prepared.glitches)
        moves = prepared.camera.moves(*picture.size)
        self.planner = Planner(boxes, picture, prepared.camera.cuts, limits, moves, glitches, progress.tick)
        self.filled: set[Item] = set()
        self.revealed: set[Item] = set()
        self.effects: dict[int, list[Spot]] = defaultdict(list)  # that the model found, by frame
        self.revealing = Revealing(fill, prepared, job.masking.feather, progress, on_top=job.model_finds_shadows)
        self.scratch, self.per_frame = Scratch(), fill.footage.facts.fields_a_frame  # windows count fields
        self.computed = False  # whether the window in hand took any work
        self.sampled = False  # whether any window so far has been through the model
        self.reference = fit_reference(job.reference_image, *fill.footage.facts.shape[1:])
        if self.reference is not None:  # for fields, at half the height
            self.reference = resize(self.reference[0], self.matte.shape[1:])[None]

    def _plan(self) -> deque[Window]:
        with self.progress.stage("plan"):
            windows = self.planner.plan(self.filled)
        for window in windows:
            check_pass(window.stop - window.start, *window.size)
        self.unit = self.progress.remaining / max(sum(window.work for window in windows), 1)
        return deque(windows)

    def _check_room(self) -> None:
        pixels = sum(box.area for boxes in self.planner.boxes for box in boxes)
        needed = BYTES_A_PIXEL * pixels - reuse.held_bytes(self.name)
        temp_folder().mkdir(parents=True, exist_ok=True)
        if needed > (free := shutil.disk_usage(temp_folder()).free):
            raise OSError(DISK_FULL.format(f"has {free / 1e9:.1f} GB free, and the fill needs {needed / 1e9:.1f} GB"))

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

    def _reveal(self, window: Window, read: Read, units: float) -> RevealedWindow | None:
        # After running out of memory, a window can hold items that have been through this stage.
        fresh: list[Place] = [item for item in window.items if item not in self.revealed]
        if not self.job.reveals or not fresh:
            return None

        def compute() -> RevealedWindow:
            with self.progress.stage("reveal", units * STAGE_SHARES["reveal"]):
                return self.revealing.compute(read, fresh, self.filled.difference(fresh))

        stored = self._stored(name := reuse.fingerprint(self.latest, window, "revealed"), compute)
        self.revealing.take(stored)
        self.revealed.update(window.items)
        self.latest = name
        return stored

    def _generate(self, window: Window, read: Read, units: float, revealed: RevealedWindow | None) -> None:
        job, left, name = self.job, self.revealing.left, reuse.fingerprint(self.latest, window, self._sampled_as)
        first = None if self.sampled else reuse.start_name(self.latest, window, revealed=revealed)
        generation = Generation(
            job, self.prepared, read, left, window, self.filled, self.reference, self.progress, units
        )
        stored = self._stored(name, lambda: generation.run(self.scratch, first))
        for frame, spots in stored.effects.items():
            self.effects[frame] += spots
        self.latest, self.sampled = name, True
        self.filled.update(window.items)

    def _add(self, window: Window, read: Read) -> None:
        units, remaining = self.unit * window.work, self.progress.remaining
        frame = window.items[len(window.items) // 2].frame
        before = read(frame, window.region) if self.progress.picture is None else None
        if self.job.model_finds_shadows:  # it must see the whole hole, to know whose they are
            self._generate(window, read, units, None)
            self._reveal(window, read, units)
        else:
            revealed, left = self._reveal(window, read, units), self.revealing.left.spots
            items = [item for item in window.items if left[item.frame][item.spot].matte().any()]
            for part in (parts := self.planner.narrowed(window, items)):
                self._generate(part, read, units / len(parts), revealed)
        self.progress.skip(units - (remaining - self.progress.remaining))
        if before is not None:
            pair = [resize(pixels, window.size).float().cpu() for pixels in (before, read(frame, window.region))]
            self.progress.picture = torch.cat(pair)[None].nan_to_num()
        self.filled.update(window.items)

    def _make_smaller(self, window: Window) -> deque[Window]:
        # The VAE takes frames two at a time, so a shorter window would not spare the card in those stages.
        on_card = management.get_torch_device().type not in ("cpu", "mps")
        limits = self.planner.limits.below(
            window, shorter=self.progress.current not in ("encode", "decode") or not on_card
        )
        if limits is None or self.filled.issuperset(window.items):
            raise MemoryError
        self.planner, self.scratch = dataclasses.replace(self.planner, limits=limits), Scratch()
        management.soft_empty_cache()
        windows = self._plan()
        self.progress.warn(
            f"Ran out of memory at frame {window.start // self.per_frame}, so the rest is "
            f"planned smaller. Close other programs, or lower `working_size`. "
            f"{describe_plan(windows, len(self.prepared.camera.cuts) + 1)}",
            topic="memory",
        )
        return windows

    def _say_time_left(self, seconds: float) -> None:
        if seconds:
            self.progress.notice(f"About {timedelta(seconds=round(seconds))} left.", "left")

    def _report(self, reused: int, matte: Matte) -> None:
        self.progress.withdraw("left")
        if self.job.reveals:
            self.revealing.report_plates()
        elif self.job.scope.reveal:
            self.progress.notice("With `reference_image` the model paints the whole hole, so nothing was revealed.")
        if not self.sampled:
            self.progress.notice("No model ran, since nothing was left to generate.")
        if reused:
            self.progress.notice(f"Reused {reused} finished window{'s' * (reused > 1)}.")
        if self.job.model_finds_shadows:
            before, after = (sum(int(s.matte().sum()) for spots in m.spots for s in spots) for m in (self.matte, matte))
            self.progress.notice(f"The shadows, reflections and light that it erased add {after / before - 1:.0%}.")

    def run(self, finished: Callable[[int], None] = lambda frames: None) -> Matte:
        """Gives all that was replaced. Between windows, `finished` is told how many frames will not change again."""
        windows, reused, seconds, work = self._plan(), 0, 0.0, 0
        self.progress.notice(describe_plan(windows, len(self.prepared.camera.cuts) + 1))
        self._check_room()
        advice = "Even the smallest window does not fit, so a lower `working_size` will not help. Free some memory."
        with self.fill.reading() as read, explain_memory(advice):
            # Each turn fills a window or plans again with lower limits, and `_make_smaller` raises at the lowest.
            while windows:
                window, failed, self.computed, began = windows.popleft(), False, False, time.monotonic()
                try:
                    self._add(window, read)
                    reused += not self.computed
                    if self.computed:
                        seconds, work = seconds + time.monotonic() - began, work + window.work
                        self._say_time_left(seconds / work * sum(later.work for later in windows))
                except Exception as error:
                    if not (failed := out_of_memory(error)):
                        raise
                release_heap()
                if failed:  # only now is the error gone, and with it the failed window's tensors
                    windows = self._make_smaller(window)
                elif windows:
                    finished(min(later.items[0].frame for later in windows) // self.per_frame)
        reuse.release(self.name)
        self._report(reused, matte := self.matte.joined(self.effects))
        return matte


def remove_from_images(
    job: Job, images: Tensor, mask: Tensor, protect: Tensor | None, progress: Progress
) -> tuple[Tensor, Matte]:
    fill = Fill(InMemory(images))
    kept = None if protect is None else MaskFrames.of(protect)
    prepared = prepare(fill, MaskFrames.of(mask), kept, job.masking, job.scope, progress, job.model_finds_shadows)
    if prepared.matte.empty:
        return unit_floats(images), prepared.matte
    matte = Removal(job, fill, prepared, progress).run()
    return painted_copy(fill, images, progress), matte
