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


def refined_on_planes(points: Array, local_map: Array, T_map_lidar: Array, voxel_metres: float) -> Array:
    if len(local_map) < _MIN_PLANES * _NEIGHBOURS:
        return T_map_lidar
    tree = KDTree(local_map, balanced_tree=False, compact_nodes=False)
    for _ in range(_MATCHINGS):
        start = T_map_lidar
        rows, centres, normals, weights = _planes(tree, transform(start, points), voxel_metres)
        if len(rows) < _MIN_PLANES:
            break
        for scale in _ROBUST_SCALES:
            placed = transform(T_map_lidar, points[rows])
            distances = np.einsum("ni,ni->n", placed - centres, normals)
            jacobian = np.hstack([normals, np.cross(placed - T_map_lidar[:3, 3], normals)])
            weighted = jacobian.T * (weights / (1 + (distances / (scale * voxel_metres)) ** 2) ** 2)
            step = np.linalg.solve(weighted @ jacobian + _DAMPING * np.eye(6), -weighted @ distances)
            T_map_lidar = moved(T_map_lidar, step)
        if np.linalg.norm(T_map_lidar[:3, 3] - start[:3, 3]) < _SETTLED * voxel_metres:
            break
    return T_map_lidar


def _planes(tree: KDTree, points: Array, voxel_metres: float) -> tuple[Array, Array, Array, Array]:
    """Which points have a flat patch of the map near them; and each patch's centre, normal and weight."""
    distances, neighbours = tree.query(points, _NEIGHBOURS, distance_upper_bound=_REACH * voxel_metres)
    rows = np.flatnonzero(np.isfinite(distances[:, -1]))
    patches = tree.data[neighbours[rows]]
    centres = patches.mean(axis=1)
    patches -= centres[:, None]
    variances, axes = np.linalg.eigh(patches.mT @ patches / _NEIGHBOURS)
    thickness, width, length = np.sqrt(variances.clip(0)).T
    flat = (thickness < _MAX_THICKNESS * width) & (width > _MIN_WIDTH * length)
    weights = 1 / (1 + (thickness / (_NOISE * voxel_metres)) ** 2)
    return rows[flat], centres[flat], axes[flat, :, 0], weights[flat]
