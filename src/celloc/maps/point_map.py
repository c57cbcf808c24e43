"""A point cloud cut into tiles, so that a view costs the same in a map of any size."""

from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array, compiled
from celloc.errors import InputError

TILE_METRES = 4.0
_COARSEST_BITS = 2
_FINEST_BITS = 9
LEVEL_VOXELS = TILE_METRES / 2.0 ** np.arange(_COARSEST_BITS, _FINEST_BITS + 1)
_LEVELS = len(LEVEL_VOXELS)
_KEY_SHAPE = (1 << 22, 1 << 22, 1 << 18)
_KEY_STEPS = np.array([_KEY_SHAPE[1] * _KEY_SHAPE[2], _KEY_SHAPE[2], 1])
# Tiling takes about 170 bytes for each point of a chunk.
_CHUNK_POINTS = 1 << 17
_MAX_SPACING_METRES = 0.6
# A tile that holds a pole or a few strays only seems sparse, so none counts as much sparser than those around it.
_SPARSER_THAN_AROUND = 1.8
_INTENSITY_SAMPLE = 200_000
_INTENSITY_PERCENTILES = (0.5, 99.5)


class PointMap:
    """Points in metres, from one (N, 3) array or from an iterator of them. Points that are not finite are left out.

    `intensity` is each point's echo strength or brightness, in any unit. The chunks of an iterator may hold it as a
    fourth column. It is kept as bytes from dark to bright, or as None where it is missing or constant.

    Each tile has a float64 origin and float32 points, so georeferenced maps keep their millimetres. A tile's points
    are ordered from coarse to fine: those before `level_ends[tile, k]` fill every voxel of size `LEVEL_VOXELS[k]`.
    """

    def __init__(self, points: ArrayLike | Iterator[Array], intensity: ArrayLike | None = None) -> None:
        self.origins, self.starts, rows, self.bounds = _tiled(_finite_chunks(_chunks(points, intensity)))
        self.level_ends = _order_coarse_to_fine(rows, self.starts)
        self.intensity = _shades(rows[:, 3]) if rows.shape[1] > 3 else None
        self.local = np.ascontiguousarray(rows[:, :3])
        self._corner = self.origins.min(axis=0) - TILE_METRES
        self._keys = self._tile_keys(self.origins)
        self.spacing = self._evened(_point_spacing(self.level_ends - self.starts[:-1, None]))

    def __len__(self) -> int:
        return len(self.local)

    def points(self, voxel_metres: float = 0.0, tiles: Array | slice = np.s_[:]) -> Array:
        """(N, 3) float64 points of these tiles: all, or about one for each voxel of the given size, up to a metre."""
        starts = self.starts[:-1][tiles]
        ends = self.level_ends[tiles, np.count_nonzero(voxel_metres < LEVEL_VOXELS)]
        points = np.empty(((ends - starts).sum(), 3))
        _gather(points, self.local, self.origins[tiles], np.column_stack([starts, ends]))
        return points

    def thinned(self, most_points: int) -> Array:
        """The points of the finest voxels that give no more than this, or else of the coarsest."""
        counts = (self.level_ends[:, :-1] - self.starts[:-1, None]).sum(axis=0)
        return self.points(LEVEL_VOXELS[counts <= most_points].min(initial=LEVEL_VOXELS[0]))

    def tiles_over(self, low: Array, high: Array) -> Array:
        """The tiles that reach into this rectangle of x and y, at any height. The rest of the map costs nothing."""
        low = np.maximum(low, self.bounds[0, :2]) // TILE_METRES * TILE_METRES
        high = np.minimum(high, self.bounds[1, :2]) // TILE_METRES * TILE_METRES
        if (low > high).any():
            return np.empty(0, np.int64)
        rows = np.arange(low[0], high[0] + 1, TILE_METRES)
        firsts, lasts = (
            self._tile_keys(np.column_stack(np.broadcast_arrays(rows, y, self._corner[2])))
            for y in (low[1], high[1] + TILE_METRES)
        )
        return _ranges(np.searchsorted(self._keys, firsts), np.searchsorted(self._keys, lasts))

    def spacing_at(self, points: Array) -> Array:
        """That of the tile of each of these (N, 3) points, which must lie on the map or very near it."""
        keys = self._tile_keys(points // TILE_METRES * TILE_METRES)
        return self.spacing[np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)]

    def _tile_keys(self, origins: Array) -> Array:
        """Numbers that rise with x, then y, then z, as the tiles are stored."""
        return ((origins - self._corner) / TILE_METRES).astype(np.int64) @ _KEY_STEPS

    def _evened(self, spacing: Array) -> Array:
        counts = np.diff(self.starts)
        weighted = counts * np.log(spacing)
        sums, weights = np.zeros((2, len(spacing)))
        for step in product((-1, 0, 1), repeat=3):
            wanted = self._keys + _KEY_STEPS @ step
            found = np.minimum(np.searchsorted(self._keys, wanted), len(wanted) - 1)
            exists = self._keys[found] == wanted
            sums[exists] += weighted[found[exists]]
            weights[exists] += counts[found[exists]]
        return np.minimum(spacing, _SPARSER_THAN_AROUND * np.exp(sums / weights))


@compiled
def _gather(points: Array, local: Array, origins: Array, spans: Array) -> None:
    count = 0
    for tile in range(len(spans)):
        for point in local[spans[tile, 0] : spans[tile, 1]]:
            for axis in range(3):
                points[count, axis] = origins[tile, axis] + point[axis]
            count += 1


def _ranges(starts: Array, ends: Array) -> Array:
    """All the indices from each start to its end."""
    counts = ends - starts
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)


def _chunks(points: ArrayLike | Iterator[Array], intensity: ArrayLike | None) -> Iterable[Array]:
    if isinstance(points, Iterator):
        if intensity is not None:
            raise InputError("Give the intensity of an iterator's points as a fourth column of each chunk.")
        return points
    points = np.asarray(points)
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"A map is an (N, 3) array of points, not one of shape {points.shape}.")
    if intensity is None:
        return [points]
    if np.shape(intensity) != (len(points),):
        raise InputError(f"The intensity has shape {np.shape(intensity)}. Give one for each of {len(points)} points.")
    return [np.column_stack([points, intensity])]


def _shades(intensity: Array) -> Array | None:
    """Bytes, scaled between percentiles, so that a few reflectors or unset values do not flatten the rest."""
    sample = intensity[:: max(1, len(intensity) // _INTENSITY_SAMPLE)]
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return None
    dark, bright = np.percentile(sample, _INTENSITY_PERCENTILES).astype(np.float32)
    if bright <= dark:
        return None
    scaled = (intensity - dark) * (255 / (bright - dark))
    return np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).astype(np.uint8)


def _finite_chunks(chunks: Iterable[Array]) -> Iterator[Array]:
    for chunk in chunks:
        if chunk.ndim != 2 or chunk.shape[1] not in (3, 4):
            raise InputError(f"A map's chunk is an (N, 3) or (N, 4) array, not one of shape {chunk.shape}.")
        for start in range(0, len(chunk), _CHUNK_POINTS):
            columns = np.ascontiguousarray(chunk[start : start + _CHUNK_POINTS].T, np.float64)
            finite = np.isfinite(columns[:3]).all(axis=0)
            if finite.any():
                yield columns if finite.all() else columns[:, finite]


def _tiled(chunks: Iterable[Array]) -> tuple[Array, Array, Array, Array]:
    """From chunks of columns: the tiles' origins and first indices, the points grouped by tile, and the bounds."""
    parts = []
    extremes = []
    corner = None
    for columns in chunks:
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
        _scatter(local, cursors, np.searchsorted(all_tiles, tiles)[members], np.ascontiguousarray(inside))
    origins = np.ascontiguousarray((np.array(np.unravel_index(all_tiles, _KEY_SHAPE)) + corner).T) * TILE_METRES
    return origins, starts, local, np.array([np.min(extremes, axis=0), np.max(extremes, axis=0)])


@compiled
def _scatter(out: Array, cursors: Array, groups: Array, columns: Array) -> None:
    for i in range(len(groups)):
        for axis in range(out.shape[1]):
            out[cursors[groups[i]], axis] = columns[axis, i]
        cursors[groups[i]] += 1


def _order_coarse_to_fine(local: Array, starts: Array) -> Array:
    """Sort each tile in place, and give the end of each level; the last level holds what is left."""
    largest = int(np.diff(starts).max())
    level_ends = np.zeros((len(starts) - 1, _LEVELS + 1), np.int64)
    taken = np.zeros(2 << (3 * _FINEST_BITS - 3), np.uint8)
    copy = np.empty((local.shape[1], largest), np.float32)
    _sort_tiles(local, starts, level_ends, taken, np.empty(largest, np.int64), copy)
    return level_ends


@compiled
def _sort_tiles(local: Array, starts: Array, level_ends: Array, taken: Array, levels: Array, copy: Array) -> None:
    for tile in range(len(starts) - 1):
        first = starts[tile]
        count = starts[tile + 1] - starts[tile]
        ends = level_ends[tile]
        for i in range(count):
            for axis in range(len(copy)):
                copy[axis, i] = local[first + i, axis]
            level = _LEVELS
            while level > 0:
                bit = _voxel_bit(copy[0, i], copy[1, i], copy[2, i], level - 1)
                if taken[bit >> 3] >> (bit & 7) & 1:
                    break
                taken[bit >> 3] |= 1 << (bit & 7)
                level -= 1
            levels[i] = level
            ends[level] += 1
        for i in range(count):
            for level in range(levels[i], _LEVELS):
                taken[_voxel_bit(copy[0, i], copy[1, i], copy[2, i], level) >> 3] = 0
        for level in range(_LEVELS + 1):
            ends[level], first = first, first + ends[level]
        _scatter(local, ends, levels[:count], copy)


@compiled
def _voxel_bit(x: float, y: float, z: float, level: int) -> int:
    """A number for the point's voxel that no other voxel has, on any level."""
    bits = level + _COARSEST_BITS
    scale = (1 << bits) / TILE_METRES
    last = (1 << bits) - 1
    return ((1 << bits | min(int(z * scale), last)) << bits | min(int(y * scale), last)) << bits | min(
        int(x * scale), last
    )


def _point_spacing(counts: Array) -> Array:
    """Metres between neighbouring points in each tile, from the area that its well-filled voxels cover."""
    total = counts[:, -1]
    level = np.maximum(np.count_nonzero(3 * counts[:, :-1] <= total[:, None], axis=1) - 1, 0)
    spacing = LEVEL_VOXELS[level] * np.sqrt(counts[np.arange(len(level)), level] / total)
    return np.minimum(spacing, _MAX_SPACING_METRES)
