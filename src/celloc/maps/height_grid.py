"""A z-up cloud seen from above: the ground under each cell, and the heights at which something is over it."""

from collections.abc import Iterator

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.maps.point_map import PointMap
from celloc.maps.tiles import TILE_METRES

GROUND_ROUGHNESS_METRES = 0.06
_GROUND_STEP_METRES = 0.13
_PLATFORM_METRES = 3.0
_LAYER_METRES = 0.15
_LAYERS = 32
_MARGIN_METRES = 4.0
_VOXEL_CELLS = 0.7
_TILES_AT_ONCE = 64


class HeightGrid:
    """Images whose rows run along x, and columns along y. Of several floors, only the lowest is ground."""

    def __init__(self, point_map: PointMap, tiles: Array, cell_metres: float) -> None:
        self.cell_metres = cell_metres
        origins = point_map.origins[tiles]
        self.corner = origins[:, :2].min(axis=0) - _MARGIN_METRES
        extent = origins[:, :2].max(axis=0) + TILE_METRES + _MARGIN_METRES - self.corner
        self._shape = (extent / cell_metres).astype(int) + 1

        lowest = np.full(self._shape, np.inf, np.float32)
        for cells, heights in self._points_in_pieces(point_map, tiles):
            _lower(lowest, cells, heights)
        self.ground = cv2.medianBlur(np.minimum(lowest, float(origins[:, 2].max()) + TILE_METRES), 5)
        smooth = np.abs(lowest - self.ground) < GROUND_ROUGHNESS_METRES
        # An opening takes away shelves and platforms, and leaves slopes as they are.
        raised = self.ground - cv2.morphologyEx(self.ground, cv2.MORPH_OPEN, self.square(_PLATFORM_METRES))
        scanned = smooth & (raised < _GROUND_STEP_METRES)
        self.is_ground = cv2.medianBlur(scanned.view(np.uint8), 5).view(bool)
        """Whether the ground was scanned there, and is smooth."""

        self._layers = np.zeros(self._shape, np.uint32)
        for cells, heights in self._points_in_pieces(point_map, tiles):
            _fill(self._layers, cells, heights, self.ground)

    def filled_layers(self, low_metres: float, high_metres: float) -> Array:
        """For each cell, how many layers of 15 cm between these heights above the ground hold a point."""
        layers = range(round(low_metres / _LAYER_METRES), min(round(high_metres / _LAYER_METRES), _LAYERS))
        return np.bitwise_count(self._layers & np.uint32(sum(1 << layer for layer in layers)))

    def square(self, metres: float) -> Array:
        return np.ones((self._odd_cells(metres),) * 2, np.uint8)

    def disc(self, metres: float) -> Array:
        return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (self._odd_cells(metres),) * 2)

    def _points_in_pieces(self, point_map: PointMap, tiles: Array) -> Iterator[tuple[Array, Array]]:
        """Their (N, 2) rows and columns, and their heights."""
        for first in range(0, len(tiles), _TILES_AT_ONCE):
            points = point_map.points(_VOXEL_CELLS * self.cell_metres, tiles[first : first + _TILES_AT_ONCE])
            cells = np.empty((len(points), 2), np.int32)
            _place(cells, points, self.corner, self.cell_metres, self._shape)
            yield cells, points[:, 2].astype(np.float32)

    def _odd_cells(self, metres: float) -> int:
        return max(int(metres / self.cell_metres) | 1, 3)


@compiled
def _place(cells: Array, points: Array, corner: Array, cell_metres: float, shape: Array) -> None:
    for i in range(len(points)):
        for axis in range(2):
            cells[i, axis] = min(max((points[i, axis] - corner[axis]) / cell_metres, 0), shape[axis] - 1)


@compiled
def _lower(lowest: Array, cells: Array, heights: Array) -> None:
    for i in range(len(heights)):
        lowest[cells[i, 0], cells[i, 1]] = min(lowest[cells[i, 0], cells[i, 1]], heights[i])


@compiled
def _fill(layers: Array, cells: Array, heights: Array, ground: Array) -> None:
    """Set a bit for each layer above the ground that holds a point."""
    for i in range(len(heights)):
        layer = (heights[i] - ground[cells[i, 0], cells[i, 1]]) / _LAYER_METRES
        if 0 <= layer < _LAYERS:
            layers[cells[i, 0], cells[i, 1]] |= 1 << int(layer)
