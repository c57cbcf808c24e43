"""A point cloud cut into tiles, so that a view costs the same in a map of any size."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array, compiled
from celloc.errors import InputError
from celloc.maps.denoising import denoised, surface_noise
from celloc.maps.patches import Patches
from celloc.maps.thinning import LEAST_PITCH_METRES, voxel_grid_of
from celloc.maps.tiles import TILE_METRES, TileIndex, Tiles, scatter, tiled

_COARSEST_BITS = 2
_FINEST_BITS = 9
LEVEL_VOXELS = TILE_METRES / 2.0 ** np.arange(_COARSEST_BITS, _FINEST_BITS + 1)
_LEVELS = len(LEVEL_VOXELS)
_MAX_SPACING_METRES = 0.6
# A tile that holds a pole or a few strays only seems sparse, so none counts as much sparser than those around it.
_SPARSER_THAN_AROUND = 1.8
_INTENSITY_SAMPLE = 200_000
_INTENSITY_PERCENTILES = (0.5, 99.5)


class PointMap:
    """Points in metres, from one (N, 3) array or from an iterator of them. Points that are not finite are left out.

    `intensity` is each point's echo strength or brightness, in any unit. The chunks of an iterator may hold it as a
    fourth column. It is kept as bytes from dark to bright, or as None where it is missing or constant.

    Where noise has thickened the surfaces, the points are moved back toward them, unless `denoise` is off.
    `noise_removed` is its standard deviation in metres, or 0 if no point was moved.

    Each tile has a float64 origin and float32 points, so georeferenced maps keep their millimetres. A tile's points
    are ordered from coarse to fine: those before `level_ends[tile, k]` fill every voxel of size `LEVEL_VOXELS[k]`.
    """

    def __init__(
        self, points: ArrayLike | Iterator[Array], intensity: ArrayLike | None = None, *, denoise: bool = True
    ) -> None:
        tiles = tiled(_chunks(points, intensity))
        self.noise_removed = surface_noise(tiles) if denoise else 0.0
        if self.noise_removed:
            tiles = tiled(denoised(tiles, self.noise_removed))
        self.origins, self.starts, rows, self.bounds = tiles
        self.level_ends = _order_coarse_to_fine(rows, self.starts)
        self.intensity = _shades(rows[:, 3]) if rows.shape[1] > 3 else None
        self.local = np.ascontiguousarray(rows[:, :3])
        self._index = TileIndex(self.origins)
        self.spacing = self._evened(_point_spacing(self.level_ends - self.starts[:-1, None]))

    def __len__(self) -> int:
        return len(self.local)

    @cached_property
    def patches(self) -> Patches | None:
        """What its points stand for, if they are the means of coarse voxels."""
        if self.noise_removed or self.typical_spacing() < LEAST_PITCH_METRES:
            return None
        tiles = Tiles(self.origins, self.starts, self.local, self.bounds)
        grid = voxel_grid_of(tiles)
        return None if grid is None else Patches(tiles, self._index, grid)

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
        bottom = self.bounds[0, 2] // TILE_METRES * TILE_METRES
        firsts, lasts = (
            self._index.first_from(np.column_stack(np.broadcast_arrays(rows, y, bottom)))
            for y in (low[1], high[1] + TILE_METRES)
        )
        return _ranges(firsts, lasts)

    def spacing_at(self, points: Array) -> Array:
        """That of the tile of each of these (N, 3) points, which must lie on the map or very near it."""
        tiles = self._index.first_from(points // TILE_METRES * TILE_METRES)
        return self.spacing[np.minimum(tiles, len(self.spacing) - 1)]

    def typical_spacing(self, tiles: Array | slice = np.s_[:]) -> float:
        """The geometric mean over the points of these tiles."""
        return float(np.exp(np.average(np.log(self.spacing[tiles]), weights=np.diff(self.starts)[tiles])))

    def _evened(self, spacing: Array) -> Array:
        around = self._index.around()
        counts = np.diff(self.starts)[around] * (around >= 0)
        typical = np.exp(np.average(np.log(spacing)[around], axis=1, weights=counts))
        return np.minimum(spacing, _SPARSER_THAN_AROUND * typical)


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
        scatter(local, ends, levels[:count], copy)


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
