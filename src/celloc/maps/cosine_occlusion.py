"""The paper's occlusion filter, which looks at the cone of free space between a point and the camera."""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera

_REACH = 5
_HIDDEN_SUM = 3.0


def without_occluded(depth: Array, view: Camera) -> Array:
    """Drop each pixel whose neighbours, in all four quadrants, lie nearly on its line of sight to the camera.

    A quadrant scores its largest cosine between the direction to the camera and the direction to a neighbour within
    5 pixels, or -1 if it is empty. A pixel is dropped if the four scores sum to 3 or more.
    """
    filled = depth > 0
    index = np.flatnonzero(filled)
    rows, columns = np.divmod(index, view.width)
    z = depth.ravel()[index]
    points = np.column_stack([(columns - view.cx) / view.fx * z, (rows - view.cy) / view.fy * z, z])
    filled_before = np.concatenate([[0], filled.cumsum()])
    visible = depth.copy()
    _drop_hidden(visible, points.astype(np.float32), rows, columns, filled_before)
    return visible


@compiled
def _drop_hidden(depth: Array, points: Array, rows: Array, columns: Array, filled_before: Array) -> None:
    height, width = depth.shape
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        shortfall = 0.0
        # Opposite quadrants come first: on any smooth surface those two already settle it.
        for up, left in ((1, 1), (0, 0), (1, 0), (0, 1)):
            top, first = rows[i] - up * _REACH, columns[i] - left * _REACH
            start, stop = max(first, 0), min(first + _REACH + 1, width)
            best = np.float32(0)
            for row in range(max(top, 0), min(top + _REACH + 1, height)):
                for j in range(filled_before[row * width + start], filled_before[row * width + stop]):
                    a, b, c = x - points[j, 0], y - points[j, 1], z - points[j, 2]
                    along = a * x + b * y + c * z
                    best = max(best, along * abs(along) / (a * a + b * b + c * c + np.float32(1e-20)))
            shortfall += 1 - np.sqrt(best / (x * x + y * y + z * z)) if best > 0 else np.inf
            if shortfall > 4 - _HIDDEN_SUM:
                break
        else:
            depth[rows[i], columns[i]] = 0
