"""How far each view can be trusted inside the hole, where there is nothing to compare it with but the other views."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..fill.prefill import push_pull
from .scene import Scene, View
from .stack import blurred, least

MISMATCH = 8 / 255  # around the hole, a view that differs from the target by this much is refused
DISAGREEMENT = 7 / 255  # inside it, two views that differ by this much show different things
MAJORITY = 0.55
SETTLED = 1.5  # a view that so many others bear out needs no more
PATCH = 4  # pixels of the stack over which a mismatch is measured
LEAST_SHARED = 0.15  # of the target's surround


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp_(0, 1)


def inward(values: Tensor, known: Tensor, patch: int, empty: float, most: float) -> Tensor:
    """The root mean of squares [B, h, w] in each known patch, carried smoothly into the others. It is patch-sized."""
    sums, counts = F.avg_pool2d(torch.stack([values * known, known.float()]), patch, ceil_mode=True)[:, :, None]
    weight = (2 * counts).clamp_(max=1)
    return push_pull((sums / counts.clamp_min(1e-6)).sqrt_().clamp_(max=most) * weight, weight, empty)


def mismatch(scene: Scene, view: View) -> Tensor:
    """[B, h/2, w/2]: how much the view differs from the target in the nearest places that both show."""
    squares = (view.rgb - scene.rgb[view.targets]).square_().sum(1) / 3
    error = inward(squares, view.shared, PATCH, 1.0, 2.5 * MISMATCH)
    enough = view.shared.sum((1, 2)) >= (LEAST_SHARED * scene.visible.sum((1, 2))[view.targets]).clamp_min(16)
    # Steadied over time, so that a donor is not taken in one frame and refused in the next.
    weight = enough.view(-1, 1, 1, 1).float()
    steady = blurred(error * weight, 2, (0,)) / blurred(weight, 2, (0,)).clamp_min(1e-3)
    error = torch.maximum(steady, error - MISMATCH / 2) + (1 - weight)
    return F.interpolate(error, scale_factor=PATCH // 2, mode="bilinear")[:, 0]


def usable(scene: Scene, view: View) -> Tensor:
    """1 where the view has pixels, falling softly to 0 just short of where it has none."""
    return blurred(least((view.visible | ~scene.inside[view.targets]).float())) * view.visible


def doubled(values: Tensor) -> Tensor:
    return F.interpolate(values[:, None], scale_factor=2, mode="bilinear")[:, 0]


def trust_alone(scene: Scene, view: View) -> Tensor:
    """From 0 to 1, for a painted plate or an earlier fill, which nothing else could bear out."""
    return usable(scene, view) * doubled(1 - ramp(mismatch(scene, view), MISMATCH, 1.5 * MISMATCH))


@dataclass
class _Voter:
    """All but `view` and `seen` are at half size, and have a row for every target."""

    view: View
    seen: Tensor
    matches: Tensor  # around the hole
    say: Tensor
    rgb: Tensor
    support: Tensor  # the say of the others that agree with it


class Ballot:
    """A view must match around the hole, and inside it be borne out by another and by most of the others.

    So a passer-by or the object's own shadow, which only some frames have, is outvoted, and water agrees with nothing.
    """

    def __init__(self, scene: Scene, wanted: Tensor) -> None:
        self.scene, self.voters = scene, list[_Voter]()
        self._hole = F.avg_pool2d((wanted & ~scene.visible).float(), 2)
        self._everyone, self._strongest = torch.zeros_like(self._hole), torch.zeros_like(self._hole)

    def _spread(self, view: View, values: Tensor) -> Tensor:
        return values.new_zeros(len(self._hole), *values.shape[1:]).index_copy_(0, view.targets, values)

    def add(self, view: View) -> None:
        error, rows = mismatch(self.scene, view), view.targets
        seen = usable(self.scene, view)
        whole = F.avg_pool2d(view.visible.float(), 2) == 1
        say = F.avg_pool2d(seen, 2) * whole * (1 - ramp(error, MISMATCH, 2 * MISMATCH))
        matches, rgb, support = (
            1 - ramp(error, 0.7 * MISMATCH, 1.2 * MISMATCH),
            F.avg_pool2d(view.rgb, 2),
            torch.zeros_like(say),
        )
        for other in self.voters:
            theirs = other.say[rows]
            squares = (rgb - other.rgb[rows]).square_().sum(1).mul_((theirs * say).sign_())
            agrees = 1 - ramp(blurred(squares), 3 * (0.6 * DISAGREEMENT) ** 2, 3 * DISAGREEMENT**2)
            support.addcmul_(agrees, theirs)
            other.support.index_add_(0, rows, agrees.mul_(say))
        self.voters.append(_Voter(view, seen, *(self._spread(view, x) for x in (matches, say, rgb, support))))
        self._everyone += self.voters[-1].say
        self._strongest = self._strongest.maximum(self.voters[-1].support * self.voters[-1].say)

    def unsettled(self) -> list[int]:
        """The targets for which more views could still help."""
        open_part = (self._hole * (self._strongest < SETTLED)).sum((1, 2))
        return (open_part > 0).nonzero()[:, 0].tolist()

    def trusts(self) -> list[Tensor]:
        """From 0 to 1, for each view."""
        result = []
        for voter in self.voters:
            share = (voter.support + voter.say) / self._everyone.clamp_min(1e-3)
            vote = voter.matches * ramp(voter.support, 0.1, 0.6) * ramp(share, MAJORITY - 0.15, MAJORITY + 0.1)
            result.append(voter.seen * doubled(vote[voter.view.targets]))
        return result
