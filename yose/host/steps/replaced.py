"""What an earlier step has replaced in an IMAGE, carried on the tensor itself.

After YOSE Reveal Background, the other steps are given only what is left. The matte that they end with must still hold
what was revealed, or YOSE Frames to Video would take those pixels from the source, object and all.
"""

from collections.abc import Mapping, Sequence

from torch import Tensor

from ...masks.matte import Matte, Spot

ATTRIBUTE = "yose_replaced"


def mark_replaced(images: Tensor, matte: Matte) -> None:
    setattr(images, ATTRIBUTE, matte)


def marked_spots(images: Tensor) -> Mapping[int, Sequence[Spot]]:
    """By frame. A tensor that another node has made has none."""
    matte = getattr(images, ATTRIBUTE, None)
    return {frame: spots for frame, spots in enumerate(matte.spots) if spots} if matte else {}
