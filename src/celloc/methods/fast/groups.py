"""Points that err together. A grouping is a (groups, N) matrix of ones and zeros."""

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera

_REGION_GRID = np.array([6, 4])
_OBJECTS = 32
# An object is at most as long as a lorry, and fills at most about 40 degrees of the view.
_OBJECT_RADIUS_METRES = 5.0
_OBJECT_RADIUS_IN_DISTANCES = 0.35


def image_regions(pixels: Array, view: Camera) -> Array:
    column, row = np.clip(pixels / [view.width, view.height] * _REGION_GRID, 0, _REGION_GRID - 1).astype(int).T
    return (row * _REGION_GRID[0] + column == np.arange(_REGION_GRID.prod())[:, None]).astype(np.float64)


def possible_objects(points: Array, rng: np.random.Generator) -> Array:
    """Overlapping balls around random ones of the (N, 3) points, each of which might be one thing that has moved."""
    centres = points[rng.integers(len(points), size=_OBJECTS)]
    centre_squares = np.square(centres).sum(axis=1, keepdims=True)
    radii = np.minimum(_OBJECT_RADIUS_IN_DISTANCES * np.sqrt(centre_squares), _OBJECT_RADIUS_METRES)
    squares = centre_squares + np.square(points).sum(axis=1) - 2 * centres @ points.T
    return (squares < radii**2).astype(np.float64)
