"""Frames into the pixel format that an encoder takes."""

import av
import torch

from ..pictures.filters import EXACT, FLIP, Filters, turns, upright
from ..pictures.picture import Picture, to_light
from ..pictures.pixel_formats import FULL_RANGE, blank_frame, layout
from ..video.memory import rgb_frame

BT709 = 1


def _across_the_curve(frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
    """To or from floating point, upright. The scaler would clip at 1, and knows nothing of linear light."""
    picture = Picture(frame)
    alpha = [] if picture.alpha is None else [torch.from_numpy(picture.alpha.astype("f4"))[..., None] / picture.peak]
    if not layout(pixel_format).floating:
        return rgb_frame(torch.cat([picture.read(picture.box), *alpha], -1))
    rgb = picture.read(picture.box, as_stored=True)
    values = torch.cat([rgb if picture.layout.floating else to_light(rgb), *alpha], -1).numpy()
    result, views = blank_frame(*picture.box.size, pixel_format)
    for letter, view in views.items():
        view[...] = values[..., "rgba".index(letter.replace("y", "g"))]
    return result


class Converter:
    """`matrix` is for RGB that becomes YUV. `limited` is for a codec that has no full range.

    Frames that are not made `upright` go back to how they were stored, which for a `mirrored` source takes a flip.
    """

    def __init__(
        self,
        pixel_format: str,
        upright: bool,
        matrix: int = BT709,
        limited: bool = False,
        fields: tuple[int, ...] = (),
        mirrored: bool = False,
    ) -> None:
        self.mirrored = mirrored
        self.pixel_format, self.upright, self.matrix, self.limited = pixel_format, upright, matrix, limited
        self.marking = [f"setfield={'bff' if fields[0] else 'tff'}"] if fields else []
        self._filters: dict[object, Filters] = {}

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        name, target = frame.format.name, layout(self.pixel_format)
        if name != self.pixel_format and (target.floating or layout(name).floating):
            frame = _across_the_curve(frame, self.pixel_format)
        key = frame.format.name, turns(frame) if self.upright else 0, frame.color_range
        if key not in self._filters:
            turning = upright(key[1]) if self.upright else FLIP * self.mirrored
            self._filters[key] = Filters([*self.marking, *turning, *self._scaling(frame)])
        return self._filters[key](frame)

    def _scaling(self, frame: av.VideoFrame) -> list[str]:
        source, target = layout(frame.format.name), layout(self.pixel_format)
        options = ""
        if target.colour == "yuv":
            full = source.colour == "yuv" and frame.color_range == FULL_RANGE and not self.limited
            options = f":out_range={'pc' if full or 'j' in self.pixel_format else 'tv'}"
            options += "" if source.colour == "yuv" else f":out_color_matrix={self.matrix}"
        unchanged = frame.format.name == self.pixel_format and not (self.limited and frame.color_range == FULL_RANGE)
        scaler = [] if unchanged else [f"scale={EXACT}{options}"]
        return [*scaler, f"format={self.pixel_format}"] if scaler or (self.upright and turns(frame)) else []
