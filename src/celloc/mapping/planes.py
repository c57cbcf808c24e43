"""Point-to-plane refinement of a registration.

Point-to-point ICP is drawn to lay one scan's rings on another's. On bare ground that holds it back by decimetres.
"""

import numpy as np
from scipy.spatial import KDTree

from celloc.arrays import Array
from celloc.geometry.poses import moved, transform

_NEIGHBOURS = 8
_MATCHINGS = 3
_MIN_PLANES = 30
# A plane's thickness over its width; and its width over its length, which tells it from a single ring.
_MAX_THICKNESS = 0.2
_MIN_WIDTH = 0.15
# The rest are in voxels of the local map.
_REACH = 1.5
_NOISE = 0.02
_ROBUST_SCALES = (0.3, 0.1, 0.05)
_SETTLED = 0.05
# What the starting pose weighs, in points. It decides the directions that no plane fixes.
_DAMPING = 0.5


class Planes:
    """A local map, seen as flat patches."""

    def __init__(self, local_map: Array, voxel_metres: float) -> None:
        self._tree = KDTree(local_map, balanced_tree=False, compact_nodes=False)
        self._voxel_metres = voxel_metres
        self.least_support = 0.0
        """Of the last pose: how many points fix its position, in the direction that the fewest do."""

    def refined(self, points: Array, T_map_lidar: Array) -> Array:
        for _ in range(_MATCHINGS):
            start = T_map_lidar
            rows, centres, normals, weights = self._patches(transform(start, points))
            if len(rows) < _MIN_PLANES:
                break
            self.least_support = float(np.linalg.eigvalsh(normals.T * weights @ normals)[0])
            for scale in _ROBUST_SCALES:
                placed = transform(T_map_lidar, points[rows])
                distances = np.einsum("ni,ni->n", placed - centres, normals)
                jacobian = np.hstack([normals, np.cross(placed - T_map_lidar[:3, 3], normals)])
                weighted = jacobian.T * (weights / (1 + (distances / (scale * self._voxel_metres)) ** 2) ** 2)
                step = np.linalg.solve(weighted @ jacobian + _DAMPING * np.eye(6), -weighted @ distances)
                T_map_lidar = moved(T_map_lidar, step)
            if np.linalg.norm(T_map_lidar[:3, 3] - start[:3, 3]) < _SETTLED * self._voxel_metres:
                break
        return T_map_lidar

    def _patches(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """Which points have a flat patch near them; and each patch's centre, normal and weight."""
        distances, neighbours = self._tree.query(points, _NEIGHBOURS, distance_upper_bound=_REACH * self._voxel_metres)
        rows = np.flatnonzero(np.isfinite(distances[:, -1]))
        patches = self._tree.data[neighbours[rows]]
        centres = patches.mean(axis=1)
        patches -= centres[:, None]
        variances, axes = np.linalg.eigh(patches.mT @ patches / _NEIGHBOURS)
        thickness, width, length = np.sqrt(variances.clip(0)).T
        flat = (thickness < _MAX_THICKNESS * width) & (width > _MIN_WIDTH * length)
        weights = 1 / (1 + (thickness / (_NOISE * self._voxel_metres)) ** 2)
        return rows[flat], centres[flat], axes[flat, :, 0], weights[flat]
