"""In a map that was thinned to voxels, the patch of surface that each point stands for.

A point is the mean of what its voxel held. So that reached as far to one side as to the other, and no further than
the voxel's nearer wall. This places an outline to a part of a voxel.
"""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.maps.thinning import Grid
from celloc.maps.tiles import TILE_METRES, TileIndex, Tiles

MOST_POINTS_OF_A_PATCH = 32
# These are in pitches.
_PLANE_REACH = 1.8
_SIDE_STEP = 0.5 / 127
_MOST_NEIGHBOURS = 48
# Any number of the first of these fill a cube evenly (Roberts' sequence). Opposite pairs keep a patch centred.
_SEQUENCE = np.arange(1, MOST_POINTS_OF_A_PATCH // 2 + 1)[:, None] * 1.2207440846 ** -np.arange(1.0, 4.0) % 1
_PLACES = np.hstack([2 * _SEQUENCE - 1, 1 - 2 * _SEQUENCE], dtype=np.float32).reshape(-1, 3)


class Patches:
    """A tile's are fitted when it is first drawn, so they cost a large map no time to load."""

    def __init__(self, tiles: Tiles, index: TileIndex, grid: Grid) -> None:
        self.pitch, self._corner = grid
        self._tiles = tiles
        self._index = index
        self._half_sides = np.zeros((len(tiles.rows), 3, 3), np.int8)
        """Each patch is the sum of three vectors, each times a number from -1 to 1."""
        self._is_fitted = np.zeros(len(tiles.origins), bool)

    def points(self, tiles: Array, counts: Array) -> tuple[Array, Array, Array]:
        """For each point of each tile, that many on its patch, from the tile's origin. With them: the row in the map
        that each stands for, and (tiles, 2) spans."""
        self._fit(tiles[~self._is_fitted[tiles]])
        starts = self._tiles.starts
        sizes = (starts[tiles + 1] - starts[tiles]) * counts
        ends = sizes.cumsum()
        points = np.empty((sizes.sum(), 3), np.float32)
        sources = np.empty(len(points), np.int64)
        step = np.float32(_SIDE_STEP * self.pitch)
        _cover(points, sources, tiles, counts, starts, self._tiles.rows, self._half_sides, step)
        return points, sources, np.column_stack([ends - sizes, ends])

    def _fit(self, tiles: Array) -> None:
        """Two threads may fit one tile at once. They write the same values."""
        origins, starts, rows, _ = self._tiles
        around = self._index.around(tiles)
        _fit_tiles(self._half_sides, tiles, around, origins, starts, rows, self.pitch, self._corner)
        self._is_fitted[tiles] = True


@compiled
def _cover(
    points: Array,
    sources: Array,
    tiles: Array,
    counts: Array,
    starts: Array,
    rows: Array,
    half_sides: Array,
    step: np.float32,
) -> None:
    filled = 0
    for number, tile in enumerate(tiles):
        for row in range(starts[tile], starts[tile + 1]):
            for k in range(counts[number]):
                for axis in range(3):
                    offset = np.float32(0)
                    for side in range(3):
                        offset += _PLACES[k, side] * half_sides[row, side, axis]
                    points[filled, axis] = rows[row, axis] + step * offset
                sources[filled] = row
                filled += 1


@compiled
def _fit_tiles(
    half_sides: Array,
    tiles: Array,
    around: Array,
    origins: Array,
    starts: Array,
    rows: Array,
    pitch: float,
    corner: Array,
) -> None:
    """The points in and near a tile are chained by cell, so that each point's neighbours are found among few."""
    cells = max(int(TILE_METRES / (_PLANE_REACH * pitch)), 1)
    cell_pitches = TILE_METRES / cells / pitch
    offsets = np.empty((_MOST_NEIGHBOURS, 3))
    axes = np.empty((3, 3))
    scatter = np.empty((3, 3))
    for number, tile in enumerate(tiles):
        most = 0
        for other in around[number]:
            most += starts[other + 1] - starts[other] if other >= 0 else 0
        nearby = np.empty((most, 3))
        latest = np.full((cells + 2, cells + 2, cells + 2), -1, np.int32)
        earlier = np.empty(most, np.int32)
        count = 0
        for other in around[number]:
            for row in range(starts[other], starts[other + 1] if other >= 0 else 0):
                for axis in range(3):
                    nearby[count, axis] = (origins[other, axis] - origins[tile, axis] + rows[row, axis]) / pitch
                i, j, k = _cell(nearby[count, 0], nearby[count, 1], nearby[count, 2], cell_pitches)
                if min(i, j, k) >= 0 and max(i, j, k) <= cells + 1:
                    earlier[count] = latest[i, j, k]
                    latest[i, j, k] = count
                    count += 1
        from_corner = origins[tile] - corner
        for row in range(starts[tile], starts[tile + 1]):
            x, y, z = rows[row, 0] / pitch, rows[row, 1] / pitch, rows[row, 2] / pitch
            found = _gather_neighbours(offsets, nearby, latest, earlier, x, y, z, cell_pitches)
            _principal_axes(axes, scatter, offsets[:found])
            _fill_voxel(half_sides[row], axes[2], from_corner, rows[row], pitch)


@compiled
def _cell(x: float, y: float, z: float, side: float) -> tuple[int, int, int]:
    return int(np.floor(x / side)) + 1, int(np.floor(y / side)) + 1, int(np.floor(z / side)) + 1


@compiled
def _gather_neighbours(
    offsets: Array, nearby: Array, latest: Array, earlier: Array, x: float, y: float, z: float, cell_pitches: float
) -> int:
    """Write the way to each, and give their number. The point itself is one."""
    count = 0
    i, j, k = _cell(x, y, z, cell_pitches)
    for last in latest[i - 1 : i + 2, j - 1 : j + 2, k - 1 : k + 2].flat:
        other = last
        while other >= 0 and count < len(offsets):
            dx, dy, dz = nearby[other, 0] - x, nearby[other, 1] - y, nearby[other, 2] - z
            offsets[count] = dx, dy, dz
            count += dx * dx + dy * dy + dz * dz < _PLANE_REACH**2
            other = earlier[other]
    return count


@compiled
def _fill_voxel(half_sides: Array, normal: Array, origin: Array, point: Array, pitch: float) -> None:
    """The largest box around the point that fits in its voxel, flattened along the normal."""
    for side in range(3):
        within = (origin[side] + point[side]) / pitch % 1
        length = min(within, 1 - within)
        for i in range(3):
            half_sides[side, i] = round(length * ((i == side) - normal[i] * normal[side]) / _SIDE_STEP)


@compiled
def _principal_axes(axes: Array, scatter: Array, offsets: Array) -> None:
    """Write them as rows, the widest first, by Jacobi's rotations. Numba's own eigenvectors would import SciPy."""
    _weighted_scatter(scatter, offsets)
    axes[:] = 0
    np.fill_diagonal(axes, 1)
    for _ in range(3):
        for p, q in ((0, 1), (0, 2), (1, 2)):
            # This one of the two angles also sorts the pair.
            angle = 0.5 * np.arctan2(2 * scatter[p, q], scatter[p, p] - scatter[q, q])
            cosine, sine = np.cos(angle), np.sin(angle)
            _rotate_rows(axes, p, q, cosine, sine)
            _rotate_rows(scatter, p, q, cosine, sine)
            _rotate_rows(scatter.T, p, q, cosine, sine)


@compiled
def _weighted_scatter(scatter: Array, offsets: Array) -> None:
    scatter[:] = 0
    total = sum_x = sum_y = sum_z = 0.0
    for offset in offsets:
        x, y, z = offset
        weight = np.exp(-0.5 * (x * x + y * y + z * z))
        total += weight
        sum_x += weight * x
        sum_y += weight * y
        sum_z += weight * z
        for i in range(3):
            for j in range(3):
                scatter[i, j] += weight * offset[i] * offset[j]
    sums = sum_x, sum_y, sum_z
    for i in range(3):
        for j in range(3):
            scatter[i, j] -= sums[i] * sums[j] / total


@compiled
def _rotate_rows(matrix: Array, p: int, q: int, cosine: float, sine: float) -> None:
    for k in range(3):
        first, second = matrix[p, k], matrix[q, k]
        matrix[p, k] = cosine * first + sine * second
        matrix[q, k] = cosine * second - sine * first
