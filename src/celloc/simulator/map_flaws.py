"""What happens to a cloud before a user hands it over: noise, thinning, stray points, and lost intensity."""

import numpy as np

from celloc.arrays import Array
from celloc.maps.point_map import PointMap
from celloc.maps.voxel_grid import VoxelGrid

_NOISY_CHANCE = 0.22
_COARSE_CHANCE = 0.27
_TURNED_GRID_CHANCE = 0.3
_LEAST_ROUND_VOXEL = 0.06
_STRAYS_CHANCE = 0.12
_INTENSITY_CHANCE = 0.6
# A map must have a point; this one is under the ground.
_BURIED_POINT = [0, 0, -500, 1]


def saved_map(points: Array, indoors: bool, rng: np.random.Generator, voxel: float = 0.0) -> PointMap:
    """From (N, 4) points with intensity. `voxel` is what they are thinned to, unless a much coarser one is drawn."""
    size = 0.35 if indoors else 1.0
    if rng.random() < _NOISY_CHANCE:
        noise = size * rng.uniform(0.02, 0.1) * rng.standard_normal((len(points), 3), np.float32)
        points = np.column_stack([points[:, :3] + noise, points[:, 3]])
    if rng.random() < _COARSE_CHANCE:
        voxel = size * rng.uniform(0.12, 0.48)
    if voxel:
        points = thinned(points, voxel, rng)
    if rng.random() < _STRAYS_CHANCE and len(points):
        low, high = np.percentile(points[::10], [2, 98], axis=0)
        points = np.vstack([points, rng.uniform(low, high, (int(0.02 * rng.random() * len(points)), 4))])
    points = np.vstack([points, _BURIED_POINT])
    return PointMap(points[:, :3], points[:, 3] if rng.random() < _INTENSITY_CHANCE else None)


def thinned(points: Array, voxel: float, rng: np.random.Generator) -> Array:
    """Each voxel's mean, on a grid along the map's axes, or on one that is turned, as if the map had been since."""
    is_turned = voxel < _LEAST_ROUND_VOXEL or rng.random() < _TURNED_GRID_CHANCE
    voxel = voxel if is_turned else round(voxel, 2)
    angle = is_turned * rng.uniform(0, np.pi)
    turn = np.eye(4)
    turn[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    lift = [0, 0, voxel * rng.random(), 0]
    grid = VoxelGrid(max(voxel, 0.002), np.zeros(3))
    grid.add(points @ turn + lift)
    return (grid.points() - lift) @ turn.T if len(points) else points
