"""How much noise has thickened a map's surfaces, and the points moved back toward them.

A z-buffer shows only the front of a thick surface, so all things would seem nearer and fatter than they are.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from celloc.arrays import Array, compiled
from celloc.maps.tiles import CHUNK_POINTS, TILE_METRES, TileIndex, Tiles

Vector = tuple[float, float, float]

# Of a set of points: their count, their sum, and the six sums of products.
_MOMENTS = 10
_PRODUCTS = np.array([[4, 5, 6], [5, 7, 8], [6, 8, 9]])

_PROBES = 128
_PROBED_POINTS_OF_A_TILE = 10_000
_RADII = 0.04 * 2 ** (np.arange(9) / 2)
_POINTS_OF_A_BALL = 20
# Of the thickness of a ball's points, over their width.
_FLAT = 0.45
# Foliage and clutter are thick without any noise, so the thinner places tell.
_THIN_QUANTILE = 0.1
_LEAST_NOISE_METRES = 0.01
# With less, a point has no neighbours near enough to correct it.
_LEAST_NOISE_IN_SPACINGS = 0.25

_CELL_IN_SIGMAS = 3.5
# Along a direction in which its neighbours have this many times the noise's variance, a point goes half way.
_HALF_WAY_VARIANCES = 1.9


def surface_noise(tiles: Tiles) -> float:
    """The standard deviation in metres; 0 if it is slight, or if the points are too sparse to show it."""
    rows, homes = tiles.probes(_PROBES)
    places = tiles.origins[homes] + tiles.rows[rows, :3]
    strides = np.diff(tiles.starts)[homes] // _PROBED_POINTS_OF_A_TILE + 1
    shells = np.zeros((_PROBES, len(_RADII), _MOMENTS))
    _sum_shells(
        shells, places, strides, TileIndex(tiles.origins).around(homes), tiles.origins, tiles.starts, tiles.rows
    )

    balls = shells.cumsum(axis=1)
    counts = balls[..., 0]
    balls = balls / np.maximum(counts, 1)[..., None]
    means = balls[..., 1:4]
    variances = np.linalg.eigvalsh(balls[..., _PRODUCTS] - means[..., None] * means[..., None, :])
    thickness, width, _ = np.moveaxis(np.sqrt(variances.clip(0)), -1, 0)
    is_flat = (counts >= _POINTS_OF_A_BALL) & (thickness <= _FLAT * width)
    probes = np.flatnonzero(is_flat.any(axis=1))
    if len(probes) <= _THIN_QUANTILE * _PROBES:
        return 0.0
    smallest = is_flat[probes].argmax(axis=1)
    noise = float(np.sort(thickness[probes, smallest])[int(_THIN_QUANTILE * _PROBES)])
    spacing = np.median(_RADII[smallest] * np.sqrt(np.pi / (counts[probes, smallest] * strides[probes])))
    return noise if noise >= max(_LEAST_NOISE_METRES, _LEAST_NOISE_IN_SPACINGS * spacing) else 0.0


def denoised(tiles: Tiles, noise: float) -> Iterator[Array]:
    """Chunks of all the points, with their intensity. Each moves toward a wall or a pole's axis, not along it."""
    cells = int(TILE_METRES / (_CELL_IN_SIGMAS * noise))
    grid = np.zeros((cells + 2, cells + 2, cells + 2, _MOMENTS))
    index = TileIndex(tiles.origins)
    firsts = np.unique(tiles.starts[:-1] // CHUNK_POINTS, return_index=True)[1]
    for first, last in pairwise([*firsts, len(tiles.origins)]):
        chunk = tiles.rows[tiles.starts[first] : tiles.starts[last]].astype(np.float64)
        around = index.around(np.s_[first:last])
        _denoise_tiles(chunk, grid, first, around, tiles.origins, tiles.starts, tiles.rows, noise)
        yield chunk


@compiled
def _add(moments: Array, x: float, y: float, z: float) -> None:
    terms = 1.0, x, y, z, x * x, x * y, x * z, y * y, y * z, z * z
    for k in range(_MOMENTS):
        moments[k] += terms[k]


@compiled
def _sum_shells(
    shells: Array, places: Array, strides: Array, around: Array, origins: Array, starts: Array, rows: Array
) -> None:
    """The moments, about each place, of the points between each two radii."""
    reach = _RADII[-1]
    for probe in range(len(places)):
        for tile in around[probe]:
            px = places[probe, 0] - origins[tile, 0]
            py = places[probe, 1] - origins[tile, 1]
            pz = places[probe, 2] - origins[tile, 2]
            if tile < 0 or min(px, py, pz) < -reach or max(px, py, pz) > TILE_METRES + reach:
                continue
            for i in range(starts[tile], starts[tile + 1], strides[probe]):
                x, y, z = rows[i, 0] - px, rows[i, 1] - py, rows[i, 2] - pz
                square = x * x + y * y + z * z
                if square < reach * reach:
                    shell = 0
                    while square > _RADII[shell] ** 2:
                        shell += 1
                    _add(shells[probe, shell], x, y, z)


@compiled
def _denoise_tiles(
    chunk: Array, grid: Array, first: int, around: Array, origins: Array, starts: Array, rows: Array, noise: float
) -> None:
    """The grid covers one tile and a cell more on each side. It is left as empty as it came."""
    side = len(grid)
    per_metre = (side - 2) / TILE_METRES
    variance = _HALF_WAY_VARIANCES * (noise * per_metre) ** 2
    cells = grid.reshape(-1, _MOMENTS)
    filled = np.empty(len(cells), np.int32)
    moments = np.empty(_MOMENTS)
    for tile in range(first, first + len(around)):
        count = 0
        for other in around[tile - first]:
            if other < 0:
                continue
            left = (origins[other, 0] - origins[tile, 0]) * per_metre + 1
            front = (origins[other, 1] - origins[tile, 1]) * per_metre + 1
            bottom = (origins[other, 2] - origins[tile, 2]) * per_metre + 1
            for i in range(starts[other], starts[other + 1]):
                x, y, z = rows[i, 0] * per_metre + left, rows[i, 1] * per_metre + front, rows[i, 2] * per_metre + bottom
                if min(x, y, z) >= 0 and max(x, y, z) < side:
                    cell = (int(x) * side + int(y)) * side + int(z)
                    if not cells[cell, 0]:
                        filled[count] = cell
                        count += 1
                    _add(cells[cell], x, y, z)
        for point in chunk[starts[tile] - starts[first] : starts[tile + 1] - starts[first]]:
            x, y, z = point[0] * per_metre + 1, point[1] * per_metre + 1, point[2] * per_metre + 1
            _interpolate(moments, grid, x, y, z)
            step = _step_to_surface(moments, x, y, z, variance)
            for axis in range(3):
                point[axis] += origins[tile, axis] + step[axis] / per_metre
        for cell in filled[:count]:
            cells[cell] = 0


@compiled
def _interpolate(moments: Array, grid: Array, x: float, y: float, z: float) -> None:
    moments[:] = 0
    i, j, k = int(x - 0.5), int(y - 0.5), int(z - 0.5)
    for a in range(i, i + 2):
        for b in range(j, j + 2):
            for c in range(k, k + 2):
                weight = (1 - abs(x - 0.5 - a)) * (1 - abs(y - 0.5 - b)) * (1 - abs(z - 0.5 - c))
                for term in range(_MOMENTS):
                    moments[term] += weight * grid[a, b, c, term]


@compiled
def _step_to_surface(moments: Array, x: float, y: float, z: float, variance: float) -> Vector:
    """(I + C²)⁻¹ times the way to the neighbours' mean, where C is their covariance in units of `variance`.

    That is near Tweedie's formula for the expected true place, but never passes the middle of a thin thing.
    """
    count = moments[0]
    mx, my, mz = moments[1] / count, moments[2] / count, moments[3] / count
    xx = (moments[4] / count - mx * mx) / variance
    xy = (moments[5] / count - mx * my) / variance
    xz = (moments[6] / count - mx * mz) / variance
    yy = (moments[7] / count - my * my) / variance
    yz = (moments[8] / count - my * mz) / variance
    zz = (moments[9] / count - mz * mz) / variance
    u, v, w = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
    uv, uw, vw = _dot(u, v), _dot(u, w), _dot(v, w)
    return _solved(
        (1 + _dot(u, u), uv, uw), (uv, 1 + _dot(v, v), vw), (uw, vw, 1 + _dot(w, w)), (mx - x, my - y, mz - z)
    )


@compiled
def _solved(a: Vector, b: Vector, c: Vector, right: Vector) -> Vector:
    """By Cramer's rule, for a matrix with these columns. Numba's own solver would import SciPy."""
    bc, ca, ab = _cross(b, c), _cross(c, a), _cross(a, b)
    determinant = _dot(a, bc)
    return _dot(right, bc) / determinant, _dot(right, ca) / determinant, _dot(right, ab) / determinant


@compiled
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
