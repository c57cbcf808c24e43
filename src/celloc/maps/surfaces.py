"""Surfaces from rendered points: each point is spread as far as its neighbours in the map lie."""

from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.maps.render import Rendering

SURFACE_STRIDE = 2
# Discs of this many gaps in radius add up to an even cover.
_RADIUS_GAPS = 1.25
_MAX_RADIUS = 28
_MIN_RADIUS = 1.6
_LEAST_COVER = 0.12


class Surfaces(NamedTuple):
    """Images with one pixel for each `SURFACE_STRIDE` of the rendering's. All are 0 far from any point."""

    cover: Array
    """About 1 or more on a surface; about 0.5 half a gap beyond its last points."""
    inverse_depth: Array
    gap_pixels: Array
    """How far apart the points are in the rendering."""
    intensity: Array
    """From 0 to 1."""


def surfaces_of(points: Rendering, focal: float) -> Surfaces:
    height, width = points.depth.shape
    sums = np.zeros((height // SURFACE_STRIDE, width // SURFACE_STRIDE, len(Surfaces._fields)), np.float32)
    shades = np.zeros((height, width), np.uint8) if points.intensity is None else points.intensity
    filled = np.flatnonzero(points.depth > 0).astype(np.uint32)
    _splat(sums, filled, points.depth.ravel(), points.spacing.ravel(), shades.ravel(), np.float32(focal))
    cover, *totals = cv2.split(cv2.GaussianBlur(sums, (3, 3), 0.65))
    covered = cover > _LEAST_COVER
    share = np.divide(1, cover, out=np.zeros_like(cover), where=covered)
    return Surfaces(cover * covered, *(total * share for total in totals))


@compiled
def _splat(sums: Array, filled: Array, depth: Array, spacing: Array, shades: Array, focal: np.float32) -> None:
    """Add each point's weight, and its weighted values, to the disc around it. A small disc is one pixel."""
    rows, columns, _ = sums.shape
    one = np.float32(1)
    for pixel in filled:
        v, u = divmod(pixel, np.uint32(columns * SURFACE_STRIDE))
        inverse = one / depth[pixel]
        gap = spacing[pixel] * focal * inverse
        values = one, inverse, gap, np.float32(shades[pixel]) * np.float32(1 / 255)
        radius = min(np.float32(_RADIUS_GAPS / SURFACE_STRIDE) * gap, np.float32(_MAX_RADIUS))
        if radius < _MIN_RADIUS:
            for k in range(4):
                sums[v // SURFACE_STRIDE, u // SURFACE_STRIDE, k] += values[k]
            continue
        centre_x = np.float32((u + 0.5) / SURFACE_STRIDE - 0.5)
        centre_y = np.float32((v + 0.5) / SURFACE_STRIDE - 0.5)
        falloff = one / (radius * radius)
        left, right = max(int(centre_x - radius + one), 0), min(int(centre_x + radius + one), columns)
        for y in range(max(int(centre_y - radius + one), 0), min(int(centre_y + radius + one), rows)):
            along_row = one - (np.float32(y) - centre_y) ** 2 * falloff
            line = sums[y, left:right]
            for x in range(len(line)):
                inside = max(along_row - (np.float32(left + x) - centre_x) ** 2 * falloff, np.float32(0))
                weight = inside * inside * inside
                for k in range(4):
                    line[x, k] += weight * values[k]
