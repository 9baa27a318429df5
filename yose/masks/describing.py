"""What to tell a user about a mask."""

from .matte import Matte
from .ranges import describe_frames

LIKELY_INVERTED = 0.5  # of the clip
EMPTY = "The mask is empty, so nothing was removed. "
IN_A_CLIP = "The object must be white: check `invert`, `frames` and `protect`."
IN_A_PICTURE = "For paintbrush strokes or a black and white picture, load it with YOSE Paint Mask."


def _share(matte: Matte) -> float:
    return sum(matte.coverage) / len(matte.coverage)


def describe(matte: Matte) -> str:
    bridged = f" Its gaps at frames {describe_frames(matte.bridged)} were bridged." if matte.bridged else ""
    return f"The mask covers {_share(matte):.1%} of the clip.{bridged}"


def doubts(matte: Matte, still: bool) -> list[str]:
    """What may be wrong with it, each with its remedy. A `still` mask was one picture."""
    if matte.empty:
        return [EMPTY + (IN_A_PICTURE if still else IN_A_CLIP)]
    found = []
    if matte.lost:
        found.append(
            f"The mask stops with the object in view, so frames {describe_frames(matte.lost)} (counted from 0) are "
            "unchanged. If the object is in them, extend the mask."
        )
    if _share(matte) > LIKELY_INVERTED:
        found.append("The mask may be inverted: white means remove. If so, change `invert`.")
    return found
