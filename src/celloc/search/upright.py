"""Which way is up in a map. Only the six directions of its axes are told apart."""

from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.maps.point_map import PointMap

_SAMPLE_REACH_METRES = 60.0
_POINT_SPACING_METRES = 0.25
_COLUMN_METRES = 2.0
_LEAST_SPAN_METRES = 1.0
# Along the true vertical, the leans of the simulated scenes are 0.03 to 0.14; a bare motorway's is 0.01.
_CLEAR_LEAN = 0.025
# Pipes and lamps under a ceiling lean a hall the wrong way, so to call z upside down takes more.
_CLEAR_LEAN_UPSIDE_DOWN = 0.04
# A narrow corridor is higher than it is wide, but not this many times.
_MOST_HEIGHT_IN_WIDTHS = 4.0
_Z = 2


class Up(NamedTuple):
    axis: int = _Z
    sign: int = 1

    @property
    def is_z(self) -> bool:
        return self == Up()

    @property
    def level(self) -> Array:
        """The rotation from the map's axes to axes whose z is up."""
        cycled = np.roll(np.eye(3), _Z - self.axis, axis=0)
        return cycled * np.array([[1], [self.sign], [self.sign]])

    def __str__(self) -> str:
        return f"{'-' if self.sign < 0 else '+'}{'xyz'[self.axis]}"

    def require_z(self) -> None:
        """For a start that has no meaning in any other map."""
        if not self.is_z:
            raise InputError(
                f"The map's z is not up: its {self} seems to be. A position alone, or with a yaw, needs a z-up map. "
                'Give the whole pose, as "x y z qx qy qz qw", or none at all; or turn the map.'
            )


def find_up(point_map: PointMap) -> Up:
    """A map is thinnest along the vertical, and most of it lies low. Unless that is clear of another axis, z is up."""
    busiest = point_map.origins[np.diff(point_map.starts).argmax()]
    near = np.abs(point_map.origins - busiest).max(axis=1) < _SAMPLE_REACH_METRES
    points = point_map.points(_POINT_SPACING_METRES, np.flatnonzero(near)) - busiest
    spans, leans = np.transpose([_span_and_lean(points, axis) for axis in range(3)])
    thinnest = int(spans.argmin())
    z_could_be_up = leans[_Z] > 0 and spans[_Z] < _MOST_HEIGHT_IN_WIDTHS * spans[thinnest]
    if z_could_be_up and leans[_Z] > abs(leans[thinnest]) / 3:
        return Up()
    if abs(leans[thinnest]) < (_CLEAR_LEAN_UPSIDE_DOWN if thinnest == _Z else _CLEAR_LEAN):
        return Up()
    return Up(thinnest, 1 if leans[thinnest] > 0 else -1)


def _span_and_lean(points: Array, axis: int) -> tuple[float, float]:
    """In columns along an axis: their usual length, and how far down the points lie from their middles, in lengths."""
    cells = np.floor(np.delete(points, axis, axis=1) / _COLUMN_METRES).astype(np.int64)
    cells -= cells.min(axis=0)
    columns = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    heights = points[:, axis]
    lowest = np.full(columns.max() + 1, np.inf)
    highest = -lowest
    np.minimum.at(lowest, columns, heights)
    np.maximum.at(highest, columns, heights)
    spans = (highest - lowest)[columns]
    long = spans > _LEAST_SPAN_METRES
    leans = 0.5 - (heights - lowest[columns])[long] / spans[long]
    return float(np.median(spans)), float(leans.mean()) if len(leans) else 0.0
