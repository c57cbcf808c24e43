"""The paper's occlusion filter, which looks at the cone of free space between a point and the camera."""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera

_REACH = 5
_SIDE = 2 * _REACH + 1
_HIDDEN_SUM = 3.0
_EMPTY_METRES = 1e6


def without_occluded(depth: Array, view: Camera) -> Array:
    """Drop each pixel whose neighbours, in all four quadrants, lie nearly on its line of sight to the camera.

    A quadrant scores its largest cosine between the direction to the camera and the direction to a neighbour within
    5 pixels, or -1 if it is empty. A pixel is dropped if the four scores sum to 3 or more.
    """
    # An empty pixel stands far behind everything, where it hides nothing.
    z = np.pad(np.where(depth > 0, depth, np.float32(_EMPTY_METRES)), _REACH, constant_values=_EMPTY_METRES)
    rows, columns = (np.arange(-_REACH, side + _REACH) for side in depth.shape)
    right = (columns - view.cx) / view.fx
    down = (rows[:, None] - view.cy) / view.fy
    visible = np.zeros_like(depth)
    _keep_visible(visible, depth, z * right.astype(np.float32), z * down.astype(np.float32), z)
    return visible


@compiled
def _keep_visible(visible: Array, depth: Array, x: Array, y: Array, z: Array) -> None:
    """A row at a time, so that the loops run on vector instructions."""
    height, width = depth.shape
    to_left, to_right = np.empty((_SIDE, width), np.float32), np.empty((_SIDE, width), np.float32)
    for v in range(height):
        if not depth[v].any():
            continue
        xs = x[v + _REACH, _REACH:]
        ys = y[v + _REACH, _REACH:]
        zs = z[v + _REACH, _REACH:]
        for row in range(_SIDE):
            _best_in_row(to_left[row], xs, ys, zs, x[v + row], y[v + row], z[v + row])
            _best_in_row(to_right[row], xs, ys, zs, x[v + row, _REACH:], y[v + row, _REACH:], z[v + row, _REACH:])
        for u in range(width):
            up_left = up_right = down_left = down_right = np.float32(0)
            for row in range(_REACH + 1):
                up_left = max(up_left, to_left[row, u])
                down_left = max(down_left, to_left[row + _REACH, u])
                up_right = max(up_right, to_right[row, u])
                down_right = max(down_right, to_right[row + _REACH, u])
            total = np.sqrt(up_left) + np.sqrt(up_right) + np.sqrt(down_left) + np.sqrt(down_right)
            distance = np.sqrt(xs[u] * xs[u] + ys[u] * ys[u] + zs[u] * zs[u])
            visible[v, u] = depth[v, u] * np.float32(total <= np.float32(_HIDDEN_SUM) * distance)


@compiled
def _best_in_row(best: Array, xs: Array, ys: Array, zs: Array, x: Array, y: Array, z: Array) -> None:
    """The square of each point's distance times its largest cosine with the six neighbours that start at its index."""
    for u in range(len(best)):
        largest = np.float32(0)
        for step in range(_REACH + 1):
            a, b, c = xs[u] - x[u + step], ys[u] - y[u + step], zs[u] - z[u + step]
            along = a * xs[u] + b * ys[u] + c * zs[u]
            largest = max(largest, along * abs(along) / (a * a + b * b + c * c + np.float32(1e-20)))
        best[u] = largest
