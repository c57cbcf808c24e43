"""The trail that a camera is in: what a person or vehicle left in a z-up map by moving along the same route.

What stands still hides the ground under it, and has no camera inside it. So a long band that is filled to the height
of a body, over smooth ground that was scanned all the same, is left out of the view of a camera that is near it.
Any other space that is filled with points is left out only if the camera is right inside it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from weakref import WeakKeyDictionary, proxy

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.maps.height_grid import GROUND_ROUGHNESS_METRES, HeightGrid
from celloc.maps.point_map import PointMap

# A guess that is this near to a trail may be of a camera in it.
_REACH_METRES = 0.65
_BELOW_METRES = 0.9
# Trails are found once for all cameras in a square, as far as they might see them.
_SQUARE_METRES = 16.0
_SURROUNDINGS_METRES = 64.0
_SQUARES_KEPT = 32
_MASKS_KEPT = 2
_CELL_SPACINGS = 2.0
_CELL_METRES = (0.1, 0.5)
_BODY_METRES = (0.3, 1.8)
_LEAST_LENGTH_WIDTHS = 5.0
_OPEN_SHARE = 0.5
# Filled space is found once for all cameras in a block, in this many cells around it.
_BLOCK_METRES = np.array([2.0, 2.0, 0.25])
_SPACE_CELLS = np.array([80, 80, 8])
_FILLED_SHARE_OF_LAYERS = 0.5
_SPACE_BELOW_METRES = 1.6
_SPACE_ABOVE_METRES = 0.8


@dataclass(frozen=True)
class _Mover:
    """The kind of band that something leaves, in metres."""

    least_width: float
    """Narrower bands may be fences, or walls in a noisy map."""
    least_length: float
    greatest_height: float
    stride: float
    """How far it may get between two sweeps."""
    least_layers: int


_MOVERS = (
    _Mover(least_width=1.0, least_length=12.0, greatest_height=4.2, stride=1.6, least_layers=1),
    _Mover(least_width=0.35, least_length=3.0, greatest_height=2.25, stride=0.25, least_layers=3),
)


@dataclass(frozen=True, eq=False)
class _Trail:
    point_map: PointMap
    corner: Array
    cell_metres: float
    ground: Array
    """Its height in each cell of a grid from that corner."""
    footprint: Array
    """Whether each of those cells is under the trail."""
    height: float
    reach_metres: float

    def holds(self, position: Array) -> bool:
        cell = ((position[:2] - self.corner) // self.cell_metres).astype(int)
        reach = round(self.reach_metres / self.cell_metres)
        near = tuple(map(slice, np.maximum(cell - reach, 0), np.maximum(cell + reach + 1, 0)))
        ground = self.ground[tuple(np.clip(cell, 0, np.subtract(self.ground.shape, 1)))]
        return bool(self.footprint[near].any()) and position[2] - ground < self.height + _BELOW_METRES

    def points(self) -> Array:
        """Whether each point of the map belongs to it."""
        point_map = self.point_map
        tiles = point_map.tiles_over(self.corner, self.corner + np.multiply(self.footprint.shape, self.cell_metres))
        origins = point_map.origins[tiles] - np.append(self.corner, 0)
        spans = np.column_stack([point_map.starts[tiles], point_map.starts[tiles + 1]])
        belongs = np.zeros(len(point_map), bool)
        _mark(belongs, point_map.local, origins, spans, self.cell_metres, self.ground, self.footprint, self.height)
        return belongs


class _Trails:
    """Those of one map, found as they are asked for."""

    def __init__(self, point_map: PointMap) -> None:
        self.near = lru_cache(_SQUARES_KEPT)(partial(_trails_near, proxy(point_map)))
        self.filled = lru_cache(_SQUARES_KEPT)(partial(_filled_spaces, proxy(point_map)))
        self.points_of = lru_cache(_MASKS_KEPT)(_Trail.points)


_FOUND: WeakKeyDictionary = WeakKeyDictionary()


def trail_around(point_map: PointMap, position: Array) -> Array | None:
    """Whether each point of the map belongs to the trail that a camera here is in; None if it is in none."""
    beside = _offsets_of_points_beside(point_map, position)
    if not len(beside):
        return None
    if point_map not in _FOUND:
        _FOUND[point_map] = _Trails(point_map)
    trails = _FOUND[point_map]
    trail = _holding(position, trails.near(*(position[:2] // _SQUARE_METRES)))
    if trail is None and _surround(beside):
        trail = _holding(position, trails.filled(*(position // _BLOCK_METRES)))
    return None if trail is None else trails.points_of(trail)


def _holding(position: Array, trails: list[_Trail]) -> _Trail | None:
    return next((trail for trail in trails if trail.holds(position)), None)


def _offsets_of_points_beside(point_map: PointMap, position: Array) -> Array:
    reach = _REACH_METRES + _MOVERS[0].stride / 2
    tiles = point_map.tiles_over(position[:2] - reach, position[:2] + reach)
    offsets = point_map.points(0.25, tiles) - position
    return offsets[(np.abs(offsets) < [reach, reach, _BELOW_METRES]).all(axis=1)]


def _surround(offsets: Array) -> bool:
    """Whether some are near enough for the camera to be among them."""
    return bool((np.abs(offsets) < _CELL_METRES[1]).all(axis=1).any())


def _cell_metres(point_map: PointMap, tiles: Array) -> float:
    return float(np.clip(_CELL_SPACINGS * point_map.typical_spacing(tiles), *_CELL_METRES))


def _filled_spaces(point_map: PointMap, *block: float) -> list[_Trail]:
    """What is filled with points at the height of this block, and is thicker than a wall."""
    centre = (np.array(block) + 0.5) * _BLOCK_METRES
    reach = _SPACE_CELLS[:2] / 2 * _CELL_METRES[0]
    tiles = point_map.tiles_over(centre[:2] - reach, centre[:2] + reach)
    cell_metres = _cell_metres(point_map, tiles)
    corner = centre - _SPACE_CELLS / 2 * cell_metres
    cells = np.floor((point_map.points(cell_metres / 2, tiles) - corner) / cell_metres).astype(int)
    occupied = np.zeros(_SPACE_CELLS, bool)
    occupied[*cells[((cells >= 0) & (cells < _SPACE_CELLS)).all(axis=1)].T] = True

    filled = (occupied.mean(axis=2) >= _FILLED_SHARE_OF_LAYERS).view(np.uint8)
    three_cells = np.ones((3, 3), np.uint8)
    count, labels = cv2.connectedComponents(cv2.morphologyEx(filled, cv2.MORPH_OPEN, three_cells))
    bottom = np.full(filled.shape, centre[2] - _SPACE_BELOW_METRES)
    height = _SPACE_BELOW_METRES + _SPACE_ABOVE_METRES
    footprints = (cv2.dilate((labels == label).view(np.uint8), three_cells).view(bool) for label in range(1, count))
    return [_Trail(point_map, corner[:2], cell_metres, bottom, each, height, reach_metres=0) for each in footprints]


def _trails_near(point_map: PointMap, column: float, row: float) -> list[_Trail]:
    centre = (np.array([column, row]) + 0.5) * _SQUARE_METRES
    tiles = point_map.tiles_over(centre - _SURROUNDINGS_METRES, centre + _SURROUNDINGS_METRES)
    cell_metres = _cell_metres(point_map, tiles)
    grid = HeightGrid(point_map, tiles, cell_metres)
    trails = []
    for mover in _MOVERS:
        for box, footprint in _footprints(grid, mover):
            corner = grid.corner + cell_metres * np.array([side.start for side in box])
            ground = grid.ground[box].copy()
            trails.append(
                _Trail(point_map, corner, cell_metres, ground, footprint, mover.greatest_height, _REACH_METRES)
            )
    return trails


def _footprints(grid: HeightGrid, mover: _Mover) -> Iterator[tuple[tuple[slice, slice], Array]]:
    """For each trail, a box of the grid, and which of its cells are under the trail."""
    filled = grid.filled_layers(*_BODY_METRES)
    is_open = grid.is_ground & (filled == 0)
    # A wall fills all three layers at that height; a ceiling fills two at most.
    is_taller = grid.filled_layers(mover.greatest_height - 0.15, mover.greatest_height + 0.3) == 3
    passed = grid.is_ground & (filled >= mover.least_layers)
    bands = cv2.morphologyEx(passed.view(np.uint8), cv2.MORPH_CLOSE, grid.square(mover.stride))
    bands = cv2.morphologyEx(bands, cv2.MORPH_OPEN, grid.disc(mover.least_width))
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(bands)
    margin = round(2 * mover.least_width / grid.cell_metres)
    for label in range(1, count):
        left, top, width, height, _ = boxes[label]
        if np.hypot(width, height) * grid.cell_metres < mover.least_length:
            continue
        box = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
        band = (labels[box] == label).view(np.uint8)
        fringed = cv2.dilate(band, grid.disc(mover.least_width))
        ring = cv2.dilate(fringed, grid.disc(mover.least_width)) > fringed
        stands_free = ring.any() and is_open[box][ring].mean() > _OPEN_SHARE
        if stands_free and is_taller[box][band > 0].mean() < 0.5 and _is_long(band, grid.cell_metres, mover):
            yield box, fringed.view(bool)


def _is_long(band: Array, cell_metres: float, mover: _Mover) -> bool:
    # Across a band, the distance to its edge averages a quarter of its width.
    width = 4 * cell_metres * (cv2.distanceTransform(band, cv2.DIST_L2, 3)[band > 0].mean() - 0.5)
    length = cell_metres**2 * np.count_nonzero(band) / width
    return length > max(mover.least_length, _LEAST_LENGTH_WIDTHS * width)


@compiled
def _mark(
    belongs: Array,
    local: Array,
    origins: Array,
    spans: Array,
    cell_metres: float,
    ground: Array,
    footprint: Array,
    height: float,
) -> None:
    for tile in range(len(spans)):
        for i in range(spans[tile, 0], spans[tile, 1]):
            x = (origins[tile, 0] + local[i, 0]) / cell_metres
            y = (origins[tile, 1] + local[i, 1]) / cell_metres
            if 0 <= x < footprint.shape[0] and 0 <= y < footprint.shape[1] and footprint[int(x), int(y)]:
                belongs[i] = GROUND_ROUGHNESS_METRES < origins[tile, 2] + local[i, 2] - ground[int(x), int(y)] < height
