"""The fill: every finished window's patches, on disk. Each result is rendered from the footage and these."""

import contextlib
import copy
import uuid
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import torch
from torch import Tensor

from ..boxes import Box, around, whole
from ..masks.embedding import OPAQUE
from ..pictures.patch import Patch
from ..pictures.picture import Picture, to_light
from .footage import Footage, Read

BYTES_A_PIXEL = 6  # of a patch's box; its compressed matte adds little


class _Place(NamedTuple):
    box: Box
    offset: int
    length: int


class StoredWindow:
    """One window's patches in a file, which goes when nothing refers to this object."""

    def __init__(self, folder: Path, patches: Iterable[Patch]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{uuid.uuid4().hex}.fill"
        self.places: dict[int, list[_Place]] = {}  # by frame
        remove = weakref.finalize(self, self.path.unlink, missing_ok=True)
        try:
            with self.path.open("wb") as file:
                for frame, box, pixels, matte in patches:
                    data = pixels.contiguous().numpy().tobytes() + zlib.compress(
                        matte.contiguous().numpy().tobytes(), 1
                    )
                    self.places.setdefault(frame, []).append(_Place(box, file.tell(), len(data)))
                    file.write(data)
        except BaseException:
            remove()
            raise

    def patches(self, frame: int) -> Iterator[Patch]:
        if not self.path.exists():
            raise ValueError("The fill has been deleted from ComfyUI's temp folder. Change the seed and run again.")
        with self.path.open("rb") as file:
            for box, offset, length in self.places[frame]:
                file.seek(offset)
                data, split = bytearray(file.read(length)), BYTES_A_PIXEL * box.area
                pixels = torch.frombuffer(data, dtype=torch.float16, count=3 * box.area).view(*box.size, 3)
                matte = torch.frombuffer(bytearray(zlib.decompress(data[split:])), dtype=torch.uint8)
                yield Patch(frame, box, pixels, matte.view(box.size))


class Fill:
    """The YOSE_FILL type. Later windows lie over earlier ones."""

    def __init__(self, footage: Footage, windows: Iterable[StoredWindow] = ()) -> None:
        self.footage = footage
        self.windows: list[StoredWindow] = []
        self.written: dict[object, Any] = {}  # files that were begun while the model ran, by what they are
        self._by_frame: dict[int, list[StoredWindow]] = defaultdict(list)
        self._wait: Callable[[int], None] = lambda frame: None
        for window in windows:
            self.add(window)

    def add(self, window: StoredWindow) -> None:
        self.windows.append(window)
        for frame in window.places:
            self._by_frame[frame].append(window)

    def following(self, wait: Callable[[int], None]) -> "Fill":
        """A view of this fill as it grows, which calls `wait` before it looks at a frame."""
        view = copy.copy(self)
        view.written, view._wait = {}, wait
        return view

    def patches(self, index: int) -> Iterator[Patch]:
        for window in self._by_frame.get(index, ()):
            yield from window.patches(index)

    def layer(self, index: int, linear: bool = False) -> Patch | None:
        """A frame's patches as one, whose pixels are float32 and not yet blended with the source."""
        if not (patches := list(self.patches(index))):
            return None
        box = around(patch.box for patch in patches)
        colour, alpha = torch.zeros(*box.size, 3), torch.zeros(*box.size, 1)
        for _, own, pixels, matte in patches:
            place, weight = own.inside(box).slices, matte[..., None] / OPAQUE
            colour[place] = colour[place].lerp(to_light(pixels.float()) if linear else pixels.float(), weight)
            alpha[place] += (1 - alpha[place]) * weight
        return Patch(index, box, colour / alpha.clamp_min(1e-6), (alpha[..., 0] * OPAQUE).round().byte())

    def parts(self, frame: int) -> list[tuple[int, slice]]:
        """What a frame's patches are numbered by, with the rows that they are for: itself, or its two fields."""
        self._wait(frame)
        fields = self.footage.facts.fields
        return [(2 * frame + n, slice(row, None, 2)) for n, row in enumerate(fields)] or [(frame, slice(None))]

    def changes(self, frame: int) -> bool:
        return any(index in self._by_frame for index, _ in self.parts(frame))

    @contextlib.contextmanager
    def reading(self) -> Iterator[Read]:
        """The footage with all that has been filled so far."""
        with self.footage.reading() as source:

            def read(index: int, box: Box) -> Tensor:
                pixels = source(index, box)
                if index in self._by_frame:
                    pixels = pixels.clone()
                    for patch in self.patches(index):
                        patch.over(pixels, box)
                return pixels

            yield read

    def paint_frame(self, number: int, frame: av.VideoFrame) -> av.VideoFrame:
        """Lay the fill over a decoded frame, in its own samples."""
        if self.changes(number):
            picture = Picture(frame, writable=True)
            for index, rows in self.parts(number):
                for patch in self.patches(index):
                    (picture.field(rows.start) if rows.step else picture).write(patch)
        return frame

    def paint_images(self, images: Tensor) -> Tensor:
        """Lay the fill over frames [T, H, W, C], in place."""
        for number, image in enumerate(images):
            for index, rows in self.parts(number):
                for patch in self.patches(index):
                    patch.over(image[rows], whole(*image[rows].shape[:2]))
        return images
