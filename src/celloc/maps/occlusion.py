"""Removing the points that the camera would not see: strays, its trail, and what shows through a surface's gaps."""

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.maps.render import FAR_METRES, Rendering, render
from celloc.maps.trails import trail_around

_REACH_PIXELS = 4
_BLOCK_PIXELS = 4
_MAX_REACH_BLOCKS = 12
_NEARER = 1.15
# A point is part of a surface if this many others lie within a few spacings of it, across the image and in depth.
_NEIGHBOURS = 2
_NEIGHBOUR_SPACINGS = 3.0
_NEIGHBOUR_PIXELS = (6, 48)
_NEIGHBOUR_DEPTH_SHARE = 0.03
# A few points this near, in metres and against the view's median depth, would blank much of the view. They are more
# often what a passer-by left than a thing that is there, and a thing that is there but not drawn does little harm.
_TOO_NEAR_METRES = 1.0
_TOO_NEAR_SHARE = 0.13


def visible_points(
    point_map: PointMap, view: Camera, T_map_camera: Array, far: float = FAR_METRES, with_patches: bool = False
) -> Rendering:
    """Render, and drop each point that is alone, or that has much nearer ones in all four quadrants around it.

    No plane hides its own points under that rule, however steep it is. A point occludes as far as the gap to its
    neighbours in the map, so a near wall in a sparse map is as opaque as one in a dense map.
    """
    rendering = render(point_map, view, T_map_camera, far, trail_around(point_map, T_map_camera[:3, 3]), with_patches)
    depth = rendering.depth
    pixels = _far_enough(depth)
    inverse = np.zeros_like(depth)
    _invert_all_but_strays(inverse, pixels, depth, rendering.spacing, np.float32(view.fx))
    padded = cv2.copyMakeBorder(inverse, _REACH_PIXELS, 0, _REACH_PIXELS, 0, cv2.BORDER_CONSTANT)
    quadrant_nearest = cv2.dilate(padded, np.ones((_REACH_PIXELS + 1,) * 2, np.uint8), anchor=(0, 0))
    wide = np.zeros((4, view.height // _BLOCK_PIXELS + 1, view.width // _BLOCK_PIXELS + 1), np.float32)
    _spread_sparse_points(wide, pixels, inverse, rendering.spacing, float(view.fx))
    _drop_hidden(depth, pixels, inverse, quadrant_nearest, wide)
    return rendering


def visible_depth(point_map: PointMap, view: Camera, T_map_camera: Array, far: float = FAR_METRES) -> Array:
    return visible_points(point_map, view, T_map_camera, far).depth


def _far_enough(depth: Array) -> Array:
    """Drop the points that are too near, and give the (N, 2) rows and columns of the others."""
    sample = depth[::5, ::5]
    sample = sample[sample > 0]
    nearest = min(_TOO_NEAR_METRES, _TOO_NEAR_SHARE * np.median(sample)) if len(sample) else 0.0
    pixels = np.empty((depth.size + 1, 2), np.uint32)
    return pixels[: _list_beyond(pixels, depth, np.float32(nearest))]


@compiled
def _list_beyond(pixels: Array, depth: Array, nearest: np.float32) -> int:
    """Without branches, which a sparse image would mislead. The loops that take the list need none either."""
    count = np.uint64(0)
    for v in range(len(depth)):
        line = depth[v]
        for u in range(len(line)):
            line[u] = line[u] if line[u] >= nearest else np.float32(0)
        for u in range(len(line)):
            pixels[count, 0] = v
            pixels[count, 1] = u
            count += np.uint64(line[u] > 0)
    return int(count)


@compiled
def _invert_all_but_strays(inverse: Array, pixels: Array, depth: Array, spacing: Array, focal: np.float32) -> None:
    height, width = depth.shape
    for i in range(len(pixels)):
        v, u = pixels[i, 0], pixels[i, 1]
        z = depth[v, u]
        metres = np.float32(_NEIGHBOUR_SPACINGS) * spacing[v, u]
        tolerance = metres + np.float32(_NEIGHBOUR_DEPTH_SHARE) * z
        nearest, furthest = max(z - tolerance, np.float32(1e-3)), z + tolerance
        reach = min(max(int(metres * focal / z), _NEIGHBOUR_PIXELS[0]), _NEIGHBOUR_PIXELS[1])
        left, right = max(u - reach, 0), min(u + reach + 1, width)
        neighbours = -1
        # Rows are tried from the point's own outwards, so most points are settled by the first few.
        for step in range(2 * reach + 1):
            row = v + (step + 1) // 2 if step & 1 else v - step // 2
            if 0 <= row < height:
                for column in range(np.uint32(left), np.uint32(right)):
                    other = depth[np.uint32(row), column]
                    neighbours += 1 if (other > nearest) & (other < furthest) else 0
            if neighbours >= _NEIGHBOURS:
                inverse[v, u] = 1 / z
                break


@compiled
def _spread_sparse_points(wide: Array, pixels: Array, inverse: Array, spacing: Array, focal: float) -> None:
    """For each quadrant and block of pixels, the largest inverse depth among the points whose gap reaches that far."""
    _, rows, columns = wide.shape
    for i in range(len(pixels)):
        v, u = pixels[i, 0], pixels[i, 1]
        nearness = inverse[v, u]
        gap = spacing[v, u] * focal * nearness
        if gap < 0.75 * _BLOCK_PIXELS:
            continue
        reach = min(int(1.3 * gap / _BLOCK_PIXELS + 0.7), _MAX_REACH_BLOCKS)
        row, column = v // _BLOCK_PIXELS, u // _BLOCK_PIXELS
        for y in range(np.uint32(max(0, row - reach)), np.uint32(min(rows, row + reach + 1))):
            if y == row:
                continue
            quadrant = np.uint32(2 if y > row else 0)
            for x in range(np.uint32(max(0, column - reach)), np.uint32(column)):
                wide[quadrant, y, x] = max(wide[quadrant, y, x], nearness)
            for x in range(np.uint32(column + 1), np.uint32(min(columns, column + reach + 1))):
                wide[quadrant + 1, y, x] = max(wide[quadrant + 1, y, x], nearness)


@compiled
def _drop_hidden(depth: Array, pixels: Array, inverse: Array, quadrant_nearest: Array, wide: Array) -> None:
    for i in range(len(pixels)):
        v, u = pixels[i, 0], pixels[i, 1]
        around = np.float32(np.inf)
        for quadrant in range(4):
            row = v + _REACH_PIXELS * (1 - quadrant // 2)
            column = u + _REACH_PIXELS * (1 - quadrant % 2)
            far_around = wide[quadrant, v // _BLOCK_PIXELS, u // _BLOCK_PIXELS]
            around = min(around, max(quadrant_nearest[row, column], far_around))
        is_hidden = (inverse[v, u] == 0) | (around > _NEARER * inverse[v, u])
        depth[v, u] = np.float32(0) if is_hidden else depth[v, u]
