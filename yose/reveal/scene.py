"""The frames around one object, tracked: what each other frame shows of the box around its hole."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..boxes import Box, around, whole
from ..masks.matte import Matte, Spot, paint
from ..pictures.patch import Patch
from ..video.footage import Read
from .following import Hole
from .stack import NODE, WHOLE, Stack, pyramid, step_for
from .tracking import OUTLIER, Tracker, camera_motions
from .tripod import on_tripod

# Donors are this many frames before and after. They move on with the target, so their grain and motion stay alive.
OFFSETS = (2, 4, 7, 11, 16, 23, 32, 45, 62, 84)
SECOND = 3  # frames short of the furthest donor, for one more view: alone, nothing would bear that one out
HOLE_SIDE = 52  # pixels of the stack across a typical hole
SURROUND = 8  # of them around it
WIDER_SIDE = 150  # of them across a hole and its `reach`
SEARCH = 192  # pixels of the picture around the object's path in which its background may appear, at the least


@dataclass(frozen=True)
class Sources:
    """Where donors come from."""

    read: Read  # with what has been filled so far
    matte: Matte
    shot: range
    filled: Collection[tuple[int, int]] = ()  # frames and spots
    plates: Mapping[int, Tensor] = field(default_factory=dict)  # painted clean frames [H, W, 3], by their frame
    layer: Callable[[int], Patch | None] = lambda frame: None  # what has been filled, before it was blended in
    device: torch.device = torch.device("cpu")
    check: Callable[[], None] = lambda: None  # is called often, and may raise
    plates_used: set[int] = field(default_factory=set)

    def hidden(self, frame: int, box: Box) -> Tensor:
        """[2, h, w] uint8: what is not clean source, and what is neither that nor an earlier fill.

        The inner half of the feather counts, since it may hold the object's blurred edge.
        """
        spots = self.matte.spots[frame]
        every = paint(spots, box, Spot.painted)
        open_spots = [spot for n, spot in enumerate(spots) if (frame, n) not in self.filled or spot.packed_hidden]
        return (
            torch.stack([every, every if len(open_spots) == len(spots) else paint(open_spots, box, Spot.painted)]) >> 7
        )


@dataclass(frozen=True)
class View:
    """A donor for each of some target frames, laid on the target's box."""

    targets: Tensor  # [B] their places among the scene's
    donors: list[int]  # their places in the stack
    places: Tensor  # [B, 2, h, w]
    gain: Tensor  # [B, 1, 1, 1] with `offset`, the exposure and colour that make the donor like the target
    offset: Tensor  # [B, 3, 1, 1]
    rgb: Tensor  # [B, 3, h, w] so corrected
    visible: Tensor  # [B, h, w] boolean
    shared: Tensor  # where both show the source
    filled: bool  # whether it shows an earlier fill


class Scene:
    """`holes` is what is wanted in each target frame. `reach` times its size is added all round."""

    def __init__(self, sources: Sources, holes: Mapping[int, Hole], reach: float = 0.0) -> None:
        self.sources, self.holes, self.targets, device = sources, holes, sorted(holes), sources.device
        boxes = [holes[frame].box for frame in self.targets]
        picture, shot = whole(sources.matte.height, sources.matte.width), sources.shot
        tall, wide = (max(sides) for sides in zip(*(box.size for box in boxes), strict=True))
        side = math.sqrt(tall * wide)
        typical = max(math.sqrt(sum(box.area for box in boxes) / len(holes)), side / 2)
        area = around(boxes).grown(max(round((2 + reach) * side), SEARCH)) & picture
        wider = math.sqrt(min(tall + 2 * reach * side, area.height) * min(wide + 2 * reach * side, area.width))
        self.step = step = step_for(area, max(wider / WIDER_SIDE, 2) if reach else typical / HOLE_SIDE)
        self.frames = range(min(h.donors.start for h in holes.values()), max(h.donors.stop for h in holes.values()))
        middle = (self.targets[0] + self.targets[-1]) / 2
        self.plates = sorted(
            (frame for frame in sources.plates if frame in shot), key=lambda frame: abs(frame - middle)
        )[:4]
        count = len(self.frames) + len(self.plates)
        self.stack = stack = Stack.of(area, step, self._pictures(area), count, device)

        limits = stack.colour.shape[2:]
        height, width = (
            min(NODE * math.ceil((length / step + 2 * (SURROUND + reach * side / step) + NODE / 2) / NODE), limit)
            for length, limit in zip((tall, wide), limits, strict=True)
        )
        self.size = height, width
        self.boxes = []  # in the stack's pixels
        for hole in (box.inside(area) for box in boxes):
            top = min(max(round(((hole.top + hole.bottom) / step - height) / 8) * 4, 0), limits[0] - height)
            left = min(max(round(((hole.left + hole.right) / step - width) / 8) * 4, 0), limits[1] - width)
            self.boxes.append(Box(top, left, top + height, left + width))
        self.own = [frame - self.frames.start for frame in self.targets]  # the targets' places in the stack
        self._track()

    def _track(self) -> None:
        stack, device = self.stack, self.sources.device
        self._tripod = on_tripod(stack, len(self.frames))
        self._poses = torch.eye(3).repeat(stack.colour.shape[1], 1, 1) if self._tripod else self._track_camera()
        self._arrays, self._inverses = self._poses.numpy(), torch.linalg.inv_ex(self._poses).inverse.numpy()
        own = torch.tensor(self.own, device=device)
        corners = torch.tensor([[box.left, box.top] for box in self.boxes], dtype=torch.float32, device=device)
        self.tracker = Tracker(stack, own, corners, self.size)
        sampled = self._crops(stack.colour)
        self.inside = stack.inside(self.tracker.places[0])
        self.rgb, self.visible = sampled[:, :3], (sampled[:, 3] > WHOLE) & self.inside

    def hide(self, marked: Tensor) -> None:
        """Track again, as if the places `marked` [B, h, w] were masked too."""
        for own, box, hidden in zip(self.own, self.boxes, marked.to(self.sources.device), strict=True):
            self.stack.colour[(slice(3, None), own, *box.slices)].mul_(~hidden)
        self.stack.levels[:] = pyramid(self.stack.colour)
        self._track()

    def _crops(self, planes: Tensor) -> Tensor:
        crops = (planes[(slice(None), own, *box.slices)] for own, box in zip(self.own, self.boxes, strict=True))
        return torch.stack(list(crops))

    def in_picture(self, target: int) -> Box:
        """A target's box in the picture's own pixels. It may reach past the area."""
        return self.boxes[target].finer(self.step).moved(self.stack.area.top, self.stack.area.left)

    def picture(self, index: int, box: Box) -> tuple[Tensor, Tensor]:
        """A box of one of the stack's frames at full size, and what is hidden in it."""
        self.sources.check()
        if index < len(self.frames):
            return self.sources.read(self.frames[index], box), self.sources.hidden(self.frames[index], box)
        plate = self.sources.plates[self.plates[index - len(self.frames)]]
        return plate[box.slices], torch.zeros(2, *box.size, dtype=torch.uint8)

    def _pictures(self, area: Box) -> Iterator[tuple[Tensor, Tensor]]:
        return (self.picture(index, area) for index in range(len(self.frames) + len(self.plates)))

    def _track_camera(self) -> Tensor:
        """The motion from the stack's first frame to each of them. A plate hangs from the nearest frame."""
        count, device = len(self.frames), self.sources.device
        nearest = [min(max(frame - self.frames.start, 0), count - 1) for frame in self.plates]
        parents, poses = [*range(count - 1), *nearest], [torch.eye(3)]
        for start in range(0, len(parents), 64):
            self.sources.check()
            first = torch.tensor(parents[start : start + 64], device=device)
            motions = camera_motions(self.stack, first, torch.arange(len(first), device=device) + start + 1).cpu()
            for parent, motion in zip(parents[start:], motions, strict=False):
                # Where tracking is lost, what is chained through it is refused later, as it will not match.
                poses.append((motion if 0.7 < motion.det() < 1.4 else torch.eye(3)) @ poses[parent])
        return torch.stack(poses)

    def motions(self, targets: Iterable[int], donors: list[int]) -> Tensor:
        """The camera's, from some targets to frames of the stack."""
        inverses = torch.from_numpy(self._inverses[[self.own[target] for target in targets]])
        return (self._poses[donors] @ inverses).nan_to_num(0, 0, 0).to(self.sources.device)

    def view(self, donors: Mapping[int, int], drift: Tensor | None = None, filled: bool = False) -> View:
        """Align a donor to each of some targets. `drift` is the first guess for every target, and is updated."""
        self.sources.check()
        device, stack = self.sources.device, self.stack
        targets, index = (torch.tensor(list(numbers), device=device) for numbers in (donors, donors.values()))
        tracker, motions = self.tracker.part(targets), self.motions(donors, list(donors.values()))
        drift = self.tracker.no_drift() if drift is None else drift
        if not self._tripod:
            drift[targets] = tracker.align(index, motions, drift[targets])
        places = tracker.donor_places(motions, drift[targets])
        sampled, exists = (
            stack.sample(stack.colour if filled else stack.colour[:4], index, places),
            stack.inside(places),
        )
        shared = exists & (sampled[:, 3] > WHOLE) & self.visible[targets]
        gain, offset = _exposure(sampled[:, :3], self.rgb[targets], shared)
        rgb, visible = torch.addcmul(offset, sampled[:, :3], gain), exists & (sampled[:, -1] > WHOLE)
        return View(targets, list(donors.values()), places, gain, offset, rgb, visible, shared, filled)

    def _overlaps(self, target: int, donor: int) -> bool:
        """Whether, by the camera's motion, the middle of a target's box is in or near a donor frame's area."""
        box, (width, height) = self.boxes[target], self.stack.extent
        x, y, _ = (self._arrays[donor] @ self._inverses[self.own[target]]) @ (
            (box.left + box.right) / 2,
            (box.top + box.bottom) / 2,
            1,
        )
        return bool(
            abs(x - width / 2) < width / 2 + box.width / 5 and abs(y - height / 2) < height / 2 + box.height / 5
        )

    def views(self, unsettled: Callable[[], Sequence[int]]) -> Iterator[View]:
        """Of the frames before and after, the nearest first, for the targets that are still `unsettled`.

        An offset past the furthest donor takes that one, and the next offset one near it.
        """
        drifts = {way: self.tracker.no_drift() for way in (-1, 1)}
        reached = {way: list(self.own) for way in (-1, 1)}
        taken: set[tuple[int, int]] = set()
        for offset in OFFSETS:
            targets = unsettled()
            for way in (-1, 1):
                donors, growth = {}, [1.0] * len(self.own)
                for target in targets:
                    own, before = self.own[target], reached[way][target]
                    frame = self.targets[target]
                    allowed = self.holes[frame].donors
                    donor = min(max(frame + way * offset, allowed[0]), allowed[-1]) - self.frames.start
                    if donor == before and abs(donor - own) > 2 * SECOND:
                        donor -= way * SECOND
                    if (target, donor) not in taken and donor != own and self._overlaps(target, donor):
                        taken.add((target, donor))
                        donors[target] = reached[way][target] = donor
                        growth[target] = (donor - own) / (before - own) if before != own else 1.0
                if donors:  # parallax grows in step with the distance
                    yield self.view(donors, drifts[way].mul_(drifts[way].new_tensor(growth).view(-1, 1, 1, 1)))


def _exposure(donor: Tensor, target: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
    """One gain, and an offset for each channel, fitted where the two agree but for those."""
    donor, target, shared = (x[..., ::3, ::3].float().contiguous() for x in (donor, target, shared[:, None]))
    weight = shared

    def mean(values: Tensor) -> Tensor:
        return (values * weight).sum((2, 3), True) / weight.sum((2, 3), True).clamp_min(1e-3)

    for _ in range(2):
        centres = mean(donor), mean(target)
        spreads = [
            mean((x - centre).square()).mean(1, True) + 1e-3 for x, centre in zip((donor, target), centres, strict=True)
        ]
        gain = (spreads[1] / spreads[0]).sqrt().clamp(0.7, 1.4)
        offset = centres[1] - gain * centres[0]
        weight = shared / ((target - gain * donor - offset).square().mean(1, True) / OUTLIER**2 + 1).square()
    return gain, offset
