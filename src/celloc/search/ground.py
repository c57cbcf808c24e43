"""Where in a map a camera can stand: on the ground and on every floor, more densely where things are near."""

from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.maps.point_map import PointMap
from celloc.maps.tiles import TILE_METRES

Block = tuple[int, int]

COLUMN_METRES = 0.75
BLOCK_METRES = 24.0
EYE_METRES = 1.4
"""The map is rendered from this far above the floor."""

_LAYER_METRES = 0.25
_BLOCK_COLUMNS = round(BLOCK_METRES / COLUMN_METRES)
_MARGIN_COLUMNS = 16
_LAYERS_IN_A_TILE = round(TILE_METRES / _LAYER_METRES)
_POINT_SPACING_METRES = 0.25
# Layers above a surface that must be empty for it to be a floor. The first is left out, for rough ground.
_HEADROOM_LAYERS = range(2, 7)
_EYE_LAYER = round(EYE_METRES / _LAYER_METRES)
_STOREY_LAYERS = 8
_THICKEST_FLOOR_LAYERS = 3
# A floor's voxel holds this many points; or in a coarser map, this share of what its fuller voxels hold.
_LEAST_POINTS_IN_A_FLOOR_VOXEL = 5
_LEAST_SHARE_OF_A_FULL_VOXEL = 0.45
_FULL_VOXEL_QUANTILE = 0.95
_DENSITY_COLUMNS = 9
_DENSITY_SPACING_METRES = 0.125
# Of the 5x5 columns around a piece of floor, this many must be floor too: table tops and car roofs are smaller.
_PATCH_COLUMNS = 5
_LEAST_FLOOR_IN_A_PATCH = 12
# A LiDAR does not see the ground at its own feet, which is just where a camera on the same route will be.
_BLIND_COLUMNS = 10
_SAMPLED_BLOCKS = 4
_SIGHT_RAYS = 16
# Places are one, two or four columns apart, where most lines of sight are shorter than these metres, or neither.
_SIGHT_LIMITS_METRES = (3.0, 7.0)


@dataclass(frozen=True)
class Place:
    """A spot on a floor, in the levelled map. It stands for the square around it."""

    x: float
    y: float
    z: float
    spacing: float
    density: float = 0.0
    """The map's points on a square metre of the floor around it. They are densest where the LiDAR passed."""

    @property
    def block(self) -> Block:
        return int(self.x // BLOCK_METRES), int(self.y // BLOCK_METRES)

    @property
    def eye(self) -> Array:
        return np.array([self.x, self.y, self.z + EYE_METRES])


class Ground:
    """The places of a map, found one block at a time, so that a small search costs the same in a map of any size.

    `level` is the rotation from the map's axes to axes whose z is up.
    """

    def __init__(self, point_map: PointMap, level: Array) -> None:
        self._point_map = point_map
        self._level = level
        self._tile_centres = (point_map.origins + TILE_METRES / 2) @ level.T
        # One more above, for headroom. A tile of a map that had to be levelled may reach into the next on either side.
        self._slabs_of_a_tile = np.arange(2) if np.array_equal(level, np.eye(3)) else np.arange(-1, 3)
        self.known: dict[Block, list[Place]] = {}
        """The blocks whose places have been found. An index keeps them with its panoramas."""
        reach = _BLIND_COLUMNS * COLUMN_METRES
        corners = self._tile_centres[:, None, :2] + reach * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
        self.blocks = np.unique(np.floor(corners.reshape(-1, 2) / BLOCK_METRES).astype(np.int64), axis=0)
        """(N, 2): the blocks that may hold places."""

    def places(self, block: Block) -> list[Place]:
        if block not in self.known:
            self.known[block] = self._find_places(block)
        return self.known[block]

    def sample(self, count: int, rng: np.random.Generator) -> list[Place]:
        """Some places from a few blocks, which are drawn by their share of the map's points."""
        sizes = np.diff(self._point_map.starts)
        tiles = np.argsort(rng.standard_exponential(len(sizes)) / sizes)
        blocks = dict.fromkeys(map(tuple, np.floor(self._tile_centres[tiles, :2] / BLOCK_METRES).astype(int).tolist()))
        with_places = islice(filter(None, map(self.places, blocks)), _SAMPLED_BLOCKS)
        places = [place for found in with_places for place in found]
        return [places[n] for n in rng.integers(len(places), size=count)] if places else []

    def _find_places(self, block: Block) -> list[Place]:
        corner = np.array(block) * BLOCK_METRES - _MARGIN_COLUMNS * COLUMN_METRES
        counts, heights = self._voxel_counts(corner, _POINT_SPACING_METRES)
        occupied = counts > 0
        floor = _seen_floors(counts)
        layers = np.flatnonzero(floor.any(axis=(0, 1)))
        if not len(layers):
            return []
        near_floors = np.s_[..., layers[0] : layers[-1] + _EYE_LAYER + 1]
        floor[near_floors] = _carried_on(floor[near_floors], occupied[near_floors])
        inner = np.s_[_MARGIN_COLUMNS:-_MARGIN_COLUMNS]
        spots = np.argwhere(floor[inner, inner]) + np.array([_MARGIN_COLUMNS, _MARGIN_COLUMNS, 0])
        sight = np.empty((len(spots), _SIGHT_RAYS))
        _lines_of_sight(sight, spots, occupied)
        spacings = 2 ** np.searchsorted(_SIGHT_LIMITS_METRES, COLUMN_METRES * np.quantile(sight, 0.7, axis=1))
        densities = self._floor_densities(corner, floor)
        places = []
        for (i, j, layer), columns in _thinned(spots, spacings):
            x, y = corner + (np.array([i, j]) + 0.5) * COLUMN_METRES
            z = float(heights[layer])
            places.append(Place(float(x), float(y), z, columns * COLUMN_METRES, float(densities[i, j])))
        return places

    def _floor_densities(self, corner: Array, floor: Array) -> Array:
        """For each column, the mean over the floors around it."""
        counts, _ = self._voxel_counts(corner, _DENSITY_SPACING_METRES)
        on_floors = counts * (floor | np.roll(floor, 1, axis=2) | np.roll(floor, -1, axis=2))
        points, columns = (
            cv2.blur(each.sum(axis=2).astype(np.float32), (_DENSITY_COLUMNS,) * 2) for each in (on_floors, floor)
        )
        return points / np.maximum(columns, 1e-3) / COLUMN_METRES**2

    def _voxel_counts(self, corner: Array, point_spacing: float) -> tuple[Array, Array]:
        """The points in each (x, y, layer) voxel, and each layer's height. Empty spans of height are cut short."""
        side = _BLOCK_COLUMNS + 2 * _MARGIN_COLUMNS
        half = side * COLUMN_METRES / 2
        near = (np.abs(self._tile_centres[:, :2] - corner - half) < half + TILE_METRES / 2).all(axis=1)
        points = self._point_map.points(point_spacing, np.flatnonzero(near)) @ self._level.T
        columns = np.floor((points[:, :2] - corner) / COLUMN_METRES).astype(np.int64)
        inside = ((columns >= 0) & (columns < side)).all(axis=1)
        slabs, layers = np.divmod(np.floor(points[inside, 2] / _LAYER_METRES).astype(np.int64), _LAYERS_IN_A_TILE)
        used = np.unique(np.floor(self._tile_centres[near, 2] / TILE_METRES).astype(np.int64))
        kept = np.unique(used[:, None] + self._slabs_of_a_tile)
        shape = (side, side, len(kept) * _LAYERS_IN_A_TILE)
        voxels = np.ravel_multi_index(
            (*columns[inside].T, np.searchsorted(kept, slabs) * _LAYERS_IN_A_TILE + layers), shape
        )
        counts = np.bincount(voxels, minlength=np.prod(shape)).reshape(shape)
        heights = kept[:, None] * TILE_METRES + (np.arange(_LAYERS_IN_A_TILE) + 0.5) * _LAYER_METRES
        return counts, heights.ravel()


def _seen_floors(counts: Array) -> Array:
    """The voxels that can be stood on: wide, thin, well-scanned surfaces with room above them."""
    occupied = counts > 0
    full = np.quantile(counts[occupied], _FULL_VOXEL_QUANTILE) if occupied.any() else 0
    tops = counts >= min(_LEAST_POINTS_IN_A_FLOOR_VOXEL, max(_LEAST_SHARE_OF_A_FULL_VOXEL * full, 2))
    for layers in _HEADROOM_LAYERS:
        tops[..., :-layers] &= ~occupied[..., layers:]
    # Crowns and hedges have tops too, but they are thick.
    tops[..., _THICKEST_FLOOR_LAYERS:] &= ~occupied[..., :-_THICKEST_FLOOR_LAYERS]
    roughly_level = tops | np.roll(tops, 1, axis=2) | np.roll(tops, -1, axis=2)
    support = np.zeros(tops.shape, np.uint8)
    for layer in np.flatnonzero(tops.any(axis=(0, 1))):
        patch = (_PATCH_COLUMNS, _PATCH_COLUMNS)
        support[..., layer] = cv2.boxFilter(roughly_level[..., layer].astype(np.uint8), -1, patch, normalize=False)
    floor = _lowest_of_each_storey(tops & (support >= _LEAST_FLOOR_IN_A_PATCH))
    # The outside of a ceiling is wide and flat too, but nothing stands on it.
    return floor & _anything_in_sight(occupied)


def _carried_on(floor: Array, occupied: Array) -> Array:
    """The floors, extended through the open space beside them."""
    open_at_eye_level = np.roll(~occupied, -_EYE_LAYER, axis=2)
    for _ in range(_BLIND_COLUMNS):
        beside = np.zeros_like(floor)
        beside[1:] |= floor[:-1]
        beside[:-1] |= floor[1:]
        beside[:, 1:] |= floor[:, :-1]
        beside[:, :-1] |= floor[:, 1:]
        floor = _lowest_of_each_storey(floor | (beside & open_at_eye_level & ~_within_a_storey_below(floor)))
    return floor


def _anything_in_sight(occupied: Array) -> Array:
    """For each layer, whether anything in the block or its margin rises above it."""
    filled = occupied.any(axis=(0, 1))
    return np.any([np.roll(filled, -layers) for layers in _HEADROOM_LAYERS], axis=0)


def _within_a_storey_below(floor: Array) -> Array:
    below = np.zeros_like(floor)
    for layers in range(1, 3):
        below[..., :-layers] |= floor[..., layers:]
    return below


def _lowest_of_each_storey(floor: Array) -> Array:
    lowest = floor.copy()
    for layers in range(1, _STOREY_LAYERS):
        lowest[..., layers:] &= ~floor[..., :-layers]
    return lowest


@compiled
def _lines_of_sight(sight: Array, spots: Array, occupied: Array) -> None:
    """How many columns each spot sees at eye level in each direction, up to the margin's width."""
    rays = sight.shape[1]
    for n in range(len(spots)):
        layer = min(spots[n, 2] + _EYE_LAYER, occupied.shape[2] - 1)
        for ray in range(rays):
            along_x = np.cos(2 * np.pi * ray / rays)
            along_y = np.sin(2 * np.pi * ray / rays)
            for step in range(1, _MARGIN_COLUMNS + 1):
                sight[n, ray] = step
                if occupied[spots[n, 0] + round(step * along_x), spots[n, 1] + round(step * along_y), layer]:
                    break


def _thinned(spots: Array, spacings: Array) -> list[tuple[Array, int]]:
    """On each storey, the most central spot of each square of the grid that its spacing belongs to."""
    squares, within = np.divmod(spots[:, :2], spacings[:, None])
    off_centre = np.linalg.norm(within - (spacings[:, None] - 1) / 2, axis=1)
    layers_taken: dict[tuple[int, ...], list[int]] = {}
    kept = []
    for n in np.argsort(off_centre, kind="stable").tolist():
        layer = int(spots[n, 2])
        taken = layers_taken.setdefault((int(spacings[n]), *squares[n].tolist()), [])
        if all(abs(layer - other) >= _STOREY_LAYERS for other in taken):
            taken.append(layer)
            kept.append((spots[n], int(spacings[n])))
    return kept
