"""Removing the points that show through the gaps of a nearer surface."""

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.maps.render import FAR_METRES, render

_REACH = 4
_CELL = 4
_MAX_REACH_CELLS = 8
_NEARER = 1.15


def visible_depth(point_map: PointMap, view: Camera, T_map_camera: Array, far: float = FAR_METRES) -> Array:
    """Render depth, and drop each point that has much nearer ones in all four quadrants around it.

    No plane hides its own points under that rule, however steep it is. A point occludes as far as the gap to its
    neighbours in the map, so a near wall in a sparse map is as opaque as one in a dense map.
    """
    depth, spacing = render(point_map, view, T_map_camera, far)
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    padded = cv2.copyMakeBorder(inverse, _REACH, 0, _REACH, 0, cv2.BORDER_CONSTANT)
    quadrant_nearest = cv2.dilate(padded, np.ones((_REACH + 1, _REACH + 1), np.uint8), anchor=(0, 0))
    wide = np.zeros((view.height // _CELL + 1, view.width // _CELL + 1, 4), np.float32)
    _spread_sparse_points(wide, inverse, spacing, float(view.fx))
    _drop_hidden(depth, inverse, quadrant_nearest, wide)
    return depth


@compiled
def _spread_sparse_points(wide: Array, inverse: Array, spacing: Array, focal: float) -> None:
    """For each cell and quadrant, the largest inverse depth among the points whose gap reaches that far."""
    rows, columns, _ = wide.shape
    for v in range(inverse.shape[0]):
        for u in range(inverse.shape[1]):
            gap = spacing[v, u] * focal * inverse[v, u]
            if gap < 0.75 * _CELL:
                continue
            reach = min(int(1.3 * gap / _CELL + 0.7), _MAX_REACH_CELLS)
            row, column = v // _CELL, u // _CELL
            for y in range(max(0, row - reach), min(rows, row + reach + 1)):
                for x in range(max(0, column - reach), min(columns, column + reach + 1)):
                    if y != row and x != column:
                        quadrant = 2 * (y > row) + (x > column)
                        wide[y, x, quadrant] = max(wide[y, x, quadrant], inverse[v, u])


@compiled
def _drop_hidden(depth: Array, inverse: Array, quadrant_nearest: Array, wide: Array) -> None:
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            if inverse[v, u] > 0:
                around = np.float32(np.inf)
                for quadrant in range(4):
                    close = quadrant_nearest[v + _REACH * (1 - quadrant // 2), u + _REACH * (1 - quadrant % 2)]
                    around = min(around, max(close, wide[v // _CELL, u // _CELL, quadrant]))
                if around > _NEARER * inverse[v, u]:
                    depth[v, u] = 0
