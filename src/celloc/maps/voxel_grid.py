"""Thinning a stream of points to one for each voxel.

KISS-ICP's thinning is hardly faster (0.35 s against 0.43 s for two million points), needs the whole cloud at once, and
keeps neither the mean nor the intensity.
"""

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError

# Three indices below this fit one int64 key.
_SIDE = 2_000_000
_MIN_PENDING = 1 << 20
_GRID_TO_PENDING = 8


def check_voxel(metres: float) -> None:
    if not 0.001 <= metres <= 10:
        raise InputError(f"The voxel size is {metres} m. Give one from 0.001 to 10.")


class VoxelGrid:
    """Keeps each voxel's mean. Memory follows the number of occupied voxels, not the number of points added.

    The filters of Open3D and small_gicp take all points at once: as doubles, 29 MB for each second of KITTI's LiDAR.
    """

    def __init__(self, voxel_metres: float, centre: Array) -> None:
        check_voxel(voxel_metres)
        self._voxel = voxel_metres
        self._corner = np.floor(centre / voxel_metres) - _SIDE // 2
        self._keys = np.empty(0, np.int64)
        # For each key: the sums of its points' places within the voxel and of their further columns, then their number.
        self._sums = np.empty((0, 4), np.float32)
        self._pending: list[tuple[Array, Array]] = []
        self._pending_count = 0

    def add(self, points: Array) -> None:
        """Add (N, 3) finite points. Further columns, such as intensity, are averaged too: give the same each time."""
        scaled = points[:, :3] / self._voxel - self._corner
        cells = np.floor(scaled)
        if len(cells) and (cells.min() < 0 or cells.max() >= _SIDE):
            reach_km = self._voxel * _SIDE / 2 / 1000
            raise InputError(f"A point is over {reach_km:g} km from the map's centre. Use metres, or a larger voxel.")
        if not len(self._keys):
            self._sums = np.empty((0, points.shape[1] + 1), np.float32)
        keys = np.ravel_multi_index(tuple(cells.astype(np.int64).T), (_SIDE,) * 3)
        self._pending.append((keys, np.hstack([scaled - cells, points[:, 3:]], dtype=np.float32)))
        self._pending_count += len(keys)
        # A merge copies the whole grid, so merges get rarer as it grows.
        if self._pending_count > max(_MIN_PENDING, len(self._keys) // _GRID_TO_PENDING):
            self._merge()

    def points(self) -> Array:
        """One row for each voxel, with the columns that were added."""
        self._merge()
        points = np.empty((len(self._keys), self._sums.shape[1] - 1))
        for start in range(0, len(points), _MIN_PENDING):
            run = slice(start, start + _MIN_PENDING)
            cells = np.column_stack(np.unravel_index(self._keys[run], (_SIDE,) * 3))
            points[run] = self._sums[run, :-1] / self._sums[run, -1:]
            points[run, :3] = (self._corner + cells + points[run, :3]) * self._voxel
        return points

    def _merge(self) -> None:
        if not self._pending_count:
            return
        keys, values = map(np.concatenate, zip(*self._pending, strict=True))
        self._pending = []
        self._pending_count = 0
        keys, voxel_of_point, counts = np.unique(keys, return_inverse=True, return_counts=True)
        sums = np.column_stack([*(np.bincount(voxel_of_point, column) for column in values.T), counts])
        places = np.searchsorted(self._keys, keys)
        known = places < np.searchsorted(self._keys, keys, side="right")
        self._sums[places[known]] += sums[known]
        self._keys = np.insert(self._keys, places[~known], keys[~known])
        self._sums = np.insert(self._sums, places[~known], sums[~known], axis=0)
