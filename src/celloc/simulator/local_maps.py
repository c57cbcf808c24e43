"""Maps of just what one camera looks at, as three kinds of mapping would leave it."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.maps.voxel_grid import VoxelGrid
from celloc.simulator.lidar import Lidar
from celloc.simulator.raycast import Tracer

_RAYS = 44_000


def random_map(
    tracer: Tracer, view: Camera, T_map_camera: Array, distance: float, indoors: bool, rng: np.random.Generator
) -> Array:
    """(N, 3) points that cover a pinhole view, whose typical depth is `distance`."""
    shares = [0.15, 0.35, 0.5] if indoors else [0.47, 0.47, 0.06]
    if T_map_camera[2, 2] < -0.5 and not indoors:
        # A level LiDAR does not see what lies under it.
        shares = [0, 1, 0]
    make = (single_sweep, merged_scans, depth_scan)[rng.choice(3, p=shares)]
    points = make(tracer, Lidar.random(rng, indoors), view, T_map_camera, distance, rng)
    return points[np.isfinite(points[:, 0])]


def single_sweep(
    tracer: Tracer, lidar: Lidar, view: Camera, T_map_camera: Array, distance: float, rng: np.random.Generator
) -> Array:
    """One turn of a level LiDAR that is mounted near the camera."""
    forward = T_map_camera[:3, :3] @ view.rays(np.array([view.width, view.height]) / 2)
    heading, half_angle = np.arctan2(forward[1], forward[0]), np.arctan(0.52 * view.width / view.fx)
    tilt = Rotation.from_rotvec(rng.normal(0, 0.02, 3)).as_matrix()
    directions = lidar.directions(rng, (heading - half_angle, heading + half_angle)) @ tilt
    seen = directions @ T_map_camera[:3, :3]
    directions = directions[np.abs(view.project(seen)[:, 1] - view.height / 2) < 0.5 * view.height]
    origin = T_map_camera[:3, 3] + rng.normal(0, min(0.15, 0.02 * distance), 3)
    return origin + directions * lidar.measure(tracer, origin, directions, rng)[:, None]


def merged_scans(
    tracer: Tracer, lidar: Lidar, view: Camera, T_map_camera: Array, distance: float, rng: np.random.Generator
) -> Array:
    """Scans from several places, each thinned and a little out of place, as SLAM merges them."""
    scans, count = [], int(rng.integers(1, 6))
    if rng.random() < 0.35:
        lidar = replace(lidar, noise=0.014 * distance * rng.random())
    voxel, drift = distance * 0.002 * 9 ** rng.random(), distance * 0.002 * rng.random() ** 2
    rays_per_scan, steepest = int(_RAYS * 0.08 ** (rng.random() ** 1.5)) // count, rng.uniform(0.1, 1.2)
    for _ in range(count):
        targets = view.rays(rng.random((rays_per_scan, 2)) * [view.width, view.height]) * distance
        offset = rng.normal(0, 0.06 * distance, 3) * [1, 0.3, 2]
        directions = _unit((targets - offset) @ T_map_camera[:3, :3].T)
        directions = directions[directions[:, 2] < steepest]
        origin = T_map_camera[:3, 3] + T_map_camera[:3, :3] @ offset
        origin[2] = max(origin[2], 0.4)
        points = origin + directions * lidar.measure(tracer, origin, directions, rng)[:, None]
        scans.append(_thinned(points[np.isfinite(points[:, 0])], voxel) + rng.normal(0, drift, 3))
    points = np.concatenate(scans)
    # Some pipelines keep a voxel's centre in place of a measured point.
    return np.round(points / voxel) * voxel if rng.random() < 0.12 else points


def depth_scan(
    tracer: Tracer, lidar: Lidar, view: Camera, T_map_camera: Array, distance: float, rng: np.random.Generator
) -> Array:
    """One frame of a depth camera: ragged outlines, holes, and depth in steps that grow with the distance."""
    shrink = np.sqrt(_RAYS / (view.width * view.height))
    grid = view.resized(int(view.width * shrink), int(view.height * shrink))

    def blotches(pixels: float) -> Array:
        coarse = rng.standard_normal((int(grid.height / pixels) + 2, int(grid.width / pixels) + 2))
        return cv2.resize(coarse, (grid.width, grid.height), interpolation=cv2.INTER_CUBIC).ravel()

    pixels = grid.pixel_grid().reshape(-1, 2) + rng.uniform(-0.5, 0.5, (grid.width * grid.height, 2))
    ragged = pixels + np.column_stack([blotches(3), blotches(3)]) * rng.uniform(0, 0.9)
    origin = T_map_camera[:3, 3] + rng.normal(0, 0.008 * distance, 3)
    to_map = T_map_camera[:3, :3].T
    ranges = replace(lidar, noise=0.0).measure(tracer, origin, _unit(grid.rays(ragged) @ to_map), rng)
    step = 0.02 / distance * rng.random() ** 2 + 1e-6
    ranges = 1 / (np.round(1 / ranges / step + 0.4 * blotches(5)) * step).clip(1e-3)
    ranges[blotches(25) + 0.4 * blotches(5) > rng.uniform(0.9, 3)] = np.nan
    points = origin + _unit(grid.rays(pixels) @ to_map) * ranges[:, None]
    return _thinned(points[np.isfinite(ranges)], distance * 0.002 * 5 ** rng.random())


def _thinned(points: Array, voxel: float) -> Array:
    grid = VoxelGrid(max(voxel, 0.002), np.zeros(3))
    grid.add(points)
    return grid.points()


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
