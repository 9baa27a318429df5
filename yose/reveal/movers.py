"""Things that move by themselves near a hole, followed through it. No other frame shows them where they are now."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from ..boxes import Box
from ..motion.flow import Grey
from ..motion.images import dilate, erode, local_mean, within

if TYPE_CHECKING:
    from .chain import Step

SLOWEST = 0.6  # pixels of a `Grey` a frame, against the background. Flow is not sure of less
PLAINLY = 8 / 255  # how wrong the background's motion must be on a thing, as a mean over 5x5 pixels
EXPLAINED = 0.6  # of that error, at the most, is left by the thing's own motion. Water and smoke have none that fits
SMALLEST = 30  # pixels of a `Grey`
SPACING = 2  # of them between a thing's points
LONGEST_HIDDEN = 24  # frames. By then, going straight on says little of where a thing is
MOST_POINTS = 20_000  # the newest are kept, so that a crowd costs no more time than this
BODY = 12  # pixels of a `Grey` each way over which a thing's velocity is averaged
DENSE = 0.3  # of 5x5 cells: a few stray points are not a thing
LEEWAY = 2  # cells around its way, since it does not go quite straight


class Points(NamedTuple):
    """Each is [n, 1, 2], or [n] for a plain number."""

    places: np.ndarray
    velocities: np.ndarray  # pixels a frame, beyond the motion of the background's plane
    areas: np.ndarray  # the picture's pixels that each stands for
    ages: np.ndarray  # frames since it was seen

    @classmethod
    def none(cls) -> "Points":
        return cls(*[np.zeros((0, 1, 2), np.float32)] * 2, *[np.zeros(0, np.float32)] * 2)

    def where(self, kept: np.ndarray | slice) -> "Points":
        return Points(*(values[kept] for values in self))

    def __add__(self, other: "Points") -> "Points":  # type: ignore[override]
        return Points(*map(np.concatenate, zip(self, other, strict=True)))


def moving_points(grey: Grey, following: Grey, plane: np.ndarray, measured: np.ndarray) -> Points:
    """The points whose own flow, `measured`, explains the next frame where the background's `plane` does not."""
    errors, known = [], erode(grey.visible, 2)
    for places in (plane, measured):
        values, shown = following.warped(places)
        known = known & shown
        errors.append(np.abs(values - grey.values))
    stiff, own = (local_mean(error, known, 2) for error in errors)
    velocity = measured - plane
    moving = known & (stiff > PLAINLY) & (own < EXPLAINED * stiff)
    moving &= cv2.magnitude(velocity[..., 0], velocity[..., 1]) > SLOWEST * grey.step
    # Only a thing's edges and markings differ from frame to frame, so close the gaps between them.
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(erode(dilate(moving, 3), 3).view(np.uint8))
    things = (labels > 0) & (statistics[:, cv2.CC_STAT_AREA].take(labels.astype(int)) >= SMALLEST)
    # A foot stands and swings in turn, so it goes on as the body around it does.
    velocity = np.dstack([local_mean(velocity[..., axis], moving, BODY) for axis in range(2)])
    chosen = things[::SPACING, ::SPACING]
    places, velocities = (values[::SPACING, ::SPACING][chosen][:, None] for values in (grey.places, velocity))
    areas = np.full(len(places), (SPACING * grey.step) ** 2, np.float32)
    return Points(places, velocities, areas, np.zeros_like(areas))


def _hidden_points(steps: Mapping[int, "Step"], way: int) -> Iterable[tuple[int, Points]]:
    """For each frame in turn, the points that have gone under the mask and not yet come out."""
    points = Points.none()
    for frame, step in sorted(steps.items())[::way]:
        if len(points.ages):
            if way < 0:
                places = cv2.perspectiveTransform(points.places - points.velocities, np.linalg.inv(step.homography))
                points = points._replace(places=places)
            staying = step.hides(points.places)[:, 0] & (points.ages < LONGEST_HIDDEN)
            # Parallax looks like a thing that moves, but the flow under the mask already follows that.
            off = np.linalg.norm(points.velocities - step.residual(points.places), axis=2)
            yield frame, points.where(staying & (off > np.linalg.norm(points.velocities, axis=2) / 2)[:, 0])
            points = points._replace(ages=points.ages + 1).where(staying)
        points = (points + step.movers).where(slice(-MOST_POINTS, None))
        if way > 0 and len(points.ages):
            places = cv2.perspectiveTransform(points.places, step.homography) + points.velocities
            points = points._replace(places=places)


class Movers:
    """A thing may be wholly hidden for a while, so it is followed in from the frames before and from those after."""

    def __init__(self, steps: Mapping[int, "Step"]) -> None:
        self._points = dict(_hidden_points(steps, 1))
        # Those in view count too: a thing at the mask's edge, such as a leg, goes on under it.
        for frame, points in [*_hidden_points(steps, -1), *((frame, step.movers) for frame, step in steps.items())]:
            self._points[frame] = self._points.get(frame, Points.none()) + points

    def crossing(self, frame: int, box: Box, cell: int) -> np.ndarray:
        """The cells of a box in which one may be."""
        density, points = np.zeros((box.height // cell, box.width // cell), np.float32), self._points.get(frame)
        if points is None or not len(points.ages):
            return density > 0
        columns, rows = within(points.places, box, cell)[:, 0].round().astype(int).T
        inside = (rows >= 0) & (rows < len(density)) & (columns >= 0) & (columns < density.shape[1])
        np.add.at(density, (rows[inside], columns[inside]), points.areas[inside] / cell**2)
        return dilate(cv2.blur(density, (5, 5)) > DENSE, LEEWAY)
