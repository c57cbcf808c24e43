"""Motion correction: a sweep takes a tenth of a second, in which a car goes a metre or two."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum

import numpy as np

from celloc.arrays import Array, compiled
from celloc.formats.scans.scan import Scan
from celloc.geometry.poses import transform

_KNOTS = 11


class Timing(Enum):
    """When each point of a scan was measured. The values complete the sentence 'The scans were ...'."""

    OWN = "corrected for motion by their points' times"
    INSTANT = "taken as already corrected for motion"
    CLOCKWISE = "corrected for motion as the sweeps of a LiDAR that turns clockwise"
    ANTICLOCKWISE = "corrected for motion as the sweeps of a LiDAR that turns anticlockwise"

    def applied(self, scan: Scan, period_s: float) -> Scan:
        """A turn starts and ends behind the LiDAR, and is stamped as it faces forward, as in KITTI's raw data."""
        if self is Timing.OWN:
            return scan
        if self is Timing.INSTANT:
            return replace(scan, offsets_s=None)
        turns = np.arctan2(scan.points[:, 1], scan.points[:, 0]) / (2 * np.pi)
        return replace(scan, offsets_s=turns * (-period_s if self is Timing.CLOCKWISE else period_s))


def middle_s(scan: Scan) -> float:
    """The middle of a sweep, from its stamp."""
    if scan.offsets_s is None or not len(scan.offsets_s):
        return 0.0
    return float(scan.offsets_s.min() + scan.offsets_s.max()) / 2


def deskewed(scan: Scan, poses_at: Callable[[Array], Array]) -> Array:
    """Each point, moved by the LiDAR's pose at its own time. `poses_at` takes seconds from the stamp."""
    if scan.offsets_s is None or not len(scan.offsets_s):
        return transform(poses_at(np.zeros(1))[0], scan.points)
    first, last = scan.offsets_s.min(), scan.offsets_s.max()
    places = (scan.offsets_s - first) * (_KNOTS - 1) / max(last - first, 1e-9)
    moved = np.empty((len(places), 3))
    _move(moved, np.ascontiguousarray(scan.points), places, poses_at(np.linspace(first, last, _KNOTS)))
    return moved


@compiled
def _move(moved: Array, points: Array, places: Array, knots: Array) -> None:
    """Neighbouring knots are so alike that their matrices can be blended."""
    for n in range(len(points)):
        knot = min(int(places[n]), len(knots) - 2)
        share = places[n] - knot
        for axis in range(3):
            before = knots[knot, axis, 3]
            after = knots[knot + 1, axis, 3]
            for column in range(3):
                before += knots[knot, axis, column] * points[n, column]
                after += knots[knot + 1, axis, column] * points[n, column]
            moved[n, axis] = before + share * (after - before)
