"""Maps of just what one camera looks at, as three kinds of mapping would leave it."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.simulator.lidar import Lidar, echo_points
from celloc.simulator.map_flaws import thinned
from celloc.simulator.raycast import Tracer

_RAYS = 44_000


def local_points(
    tracer: Tracer, view: Camera, T_map_camera: Array, distance: float, indoors: bool, rng: np.random.Generator
) -> Array:
    """(N, 4) points with intensity that cover a pinhole view, whose typical depth is `distance`."""
    shares = [0.15, 0.3, 0.55] if indoors else [0.55, 0.25, 0.2]
    if T_map_camera[2, 2] < -0.5 and not indoors:
        # A level LiDAR does not see what lies under it.
        shares = [0, 1, 0]
    make = (single_sweep, merged_scans, depth_scan)[rng.choice(3, p=shares)]
    return make(tracer, Lidar.random(rng, indoors), view, T_map_camera, distance, rng)


def single_sweep(
    tracer: Tracer, lidar: Lidar, view: Camera, T_map_camera: Array, distance: float, rng: np.random.Generator
) -> Array:
    """One turn of a level LiDAR that is mounted near the camera."""
    forward = T_map_camera[:3, :3] @ view.rays(np.array([view.width, view.height]) / 2)
    heading = np.arctan2(forward[1], forward[0])
    half_angle = np.arctan(0.52 * view.width / view.fx)
    tilt = Rotation.from_rotvec(rng.normal(0, 0.02, 3)).as_matrix()
    directions = lidar.directions(rng, (heading - half_angle, heading + half_angle)) @ tilt
    seen = directions @ T_map_camera[:3, :3]
    directions = directions[np.abs(view.project(seen)[:, 1] - view.height / 2) < 0.5 * view.height]
    origin = T_map_camera[:3, 3] + rng.normal(0, min(0.15, 0.02 * distance), 3)
    return echo_points(origin, directions, lidar.measure(tracer, origin, directions, rng))


def merged_scans(
    tracer: Tracer, lidar: Lidar, view: Camera, T_map_camera: Array, distance: float, rng: np.random.Generator
) -> Array:
    """Scans from several places, each thinned and a little out of place, as SLAM merges them."""
    scans = []
    count = int(rng.integers(1, 6))
    if rng.random() < 0.35:
        lidar = replace(lidar, noise=0.014 * distance * rng.random())
    voxel = distance * 0.002 * 9 ** rng.random()
    drift = distance * 0.002 * rng.random() ** 2
    rays_per_scan = int(_RAYS * 0.15 ** (rng.random() ** 1.5)) // count
    steepest = rng.uniform(0.1, 1.2)
    for _ in range(count):
        targets = view.rays(rng.random((rays_per_scan, 2)) * [view.width, view.height]) * distance
        offset = rng.normal(0, 0.06 * distance, 3) * [1, 0.3, 2]
        directions = _unit((targets - offset) @ T_map_camera[:3, :3].T)
        directions = directions[directions[:, 2] < steepest]
        origin = T_map_camera[:3, 3] + T_map_camera[:3, :3] @ offset
        origin[2] = max(origin[2], 0.4)
        echoes = lidar.measure(tracer, origin, directions, rng)
        scans.append(thinned(echo_points(origin + rng.normal(0, drift, 3), directions, echoes), voxel, rng))
    points = np.concatenate(scans)
    # Some pipelines keep a voxel's centre in place of a measured point.
    if rng.random() < 0.12:
        points[:, :3] = np.round(points[:, :3] / voxel) * voxel
    return points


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
    echoes = replace(lidar, noise=0.0).measure(tracer, origin, _unit(grid.rays(ragged) @ to_map), rng)
    step = 0.02 / distance * rng.random() ** 2 + 1e-6
    echoes[:, 0] = 1 / (np.round(1 / echoes[:, 0] / step + 0.4 * blotches(5)) * step).clip(1e-3)
    echoes[blotches(25) + 0.4 * blotches(5) > rng.uniform(0.9, 3)] = np.nan
    points = echo_points(origin, _unit(grid.rays(pixels) @ to_map), echoes)
    return thinned(points, distance * 0.0015 * 6 ** rng.random(), rng)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
