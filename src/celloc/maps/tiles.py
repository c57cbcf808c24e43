"""Points grouped into cubes of the map, and which cubes lie next to which."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array, compiled
from celloc.errors import InputError

TILE_METRES = 4.0
# Tiling takes about 170 bytes for each point of a chunk.
CHUNK_POINTS = 1 << 17
_KEY_SHAPE = (1 << 22, 1 << 22, 1 << 18)
_KEY_STEPS = np.array([_KEY_SHAPE[1] * _KEY_SHAPE[2], _KEY_SHAPE[2], 1])
_STEPS_AROUND = np.array(list(product((-1, 0, 1), repeat=3))) @ _KEY_STEPS


class Tiles(NamedTuple):
    origins: Array
    """(tiles, 3) float64, rising with x, then y, then z."""
    starts: Array
    """Each tile's first row, and lastly the number of rows."""
    rows: Array
    """(N, 3 or 4) float32: each point from its tile's origin, and its intensity."""
    bounds: Array

    def rows_of(self, tile: int) -> Array:
        return self.rows[self.starts[tile] : self.starts[tile + 1]]

    def probes(self, count: int) -> tuple[Array, Array]:
        """This many rows, evenly over the map's points, and the tile of each."""
        rows = ((np.arange(count) + 0.5) * len(self.rows) / count).astype(np.int64)
        return rows, np.searchsorted(self.starts, rows, "right") - 1


class TileIndex:
    def __init__(self, origins: Array) -> None:
        self._corner = origins.min(axis=0) - TILE_METRES
        self._keys = self._keys_of(origins)

    def first_from(self, origins: Array) -> Array:
        """For each origin: its tile, or else the next that is stored, or else the number of tiles."""
        return np.searchsorted(self._keys, self._keys_of(origins))

    def around(self, tiles: Array | slice = np.s_[:]) -> Array:
        """(tiles, 27): each tile and those that touch it; -1 where there is none."""
        wanted = self._keys[tiles, None] + _STEPS_AROUND
        found = np.minimum(np.searchsorted(self._keys, wanted), len(self._keys) - 1)
        return np.where(self._keys[found] == wanted, found, -1)

    def _keys_of(self, origins: Array) -> Array:
        return ((origins - self._corner) / TILE_METRES).astype(np.int64) @ _KEY_STEPS


def tiled(chunks: Iterable[Array]) -> Tiles:
    """From (N, 3) or (N, 4) chunks. Points that are not finite are left out."""
    parts = []
    extremes = []
    corner = None
    for columns in _finite_columns(chunks):
        cells = np.floor(columns[:3] / TILE_METRES)
        if corner is None:
            corner = cells[:, :1] - np.array(_KEY_SHAPE)[:, None] // 2
        low, high = columns[:3].min(axis=1), columns[:3].max(axis=1)
        extremes += [low, high]
        reach = np.array([low, high]) / TILE_METRES - corner.T
        if (reach < 0).any() or (reach >= _KEY_SHAPE).any():
            raise InputError(
                "The map reaches more than 8,000 km across, or 500 km up, from its first point. "
                "Check that it is in metres, and remove stray points."
            )
        keys = np.ravel_multi_index(tuple((cells - corner).astype(np.int64)), _KEY_SHAPE)
        tiles, tile_of_point, counts = np.unique(keys, return_inverse=True, return_counts=True)
        inside = np.vstack([columns[:3] - cells * TILE_METRES, columns[3:]], dtype=np.float32)
        parts.append((tiles, counts, tile_of_point.astype(np.int32), inside))
    if corner is None:
        raise InputError("The map has no finite points. Give a point cloud with x, y and z in metres.")

    all_tiles = np.unique(np.concatenate([part[0] for part in parts]))
    starts = np.zeros(len(all_tiles) + 1, np.int64)
    for tiles, counts, _, _ in parts:
        starts[np.searchsorted(all_tiles, tiles) + 1] += counts
    starts = starts.cumsum()
    # Intensity is of no use unless every part of the map has it.
    width = min(len(part[3]) for part in parts)
    local = np.empty((starts[-1], width), np.float32)
    cursors = starts[:-1].copy()
    while parts:
        tiles, _, members, inside = parts.pop(0)
        scatter(local, cursors, np.searchsorted(all_tiles, tiles)[members], np.ascontiguousarray(inside))
    origins = np.ascontiguousarray((np.array(np.unravel_index(all_tiles, _KEY_SHAPE)) + corner).T) * TILE_METRES
    return Tiles(origins, starts, local, np.array([np.min(extremes, axis=0), np.max(extremes, axis=0)]))


def _finite_columns(chunks: Iterable[Array]) -> Iterator[Array]:
    for chunk in chunks:
        if chunk.ndim != 2 or chunk.shape[1] not in (3, 4):
            raise InputError(f"A map's chunk is an (N, 3) or (N, 4) array, not one of shape {chunk.shape}.")
        for start in range(0, len(chunk), CHUNK_POINTS):
            columns = np.ascontiguousarray(chunk[start : start + CHUNK_POINTS].T, np.float64)
            finite = np.isfinite(columns[:3]).all(axis=0)
            if finite.any():
                yield columns if finite.all() else columns[:, finite]


@compiled
def scatter(out: Array, cursors: Array, groups: Array, columns: Array) -> None:
    for i in range(len(groups)):
        for axis in range(out.shape[1]):
            out[cursors[groups[i]], axis] = columns[axis, i]
        cursors[groups[i]] += 1
