"""A small street, scanned from a car that follows a van."""

from functools import cache

import numpy as np

from celloc import Trajectory
from celloc.geometry.poses import offset_pose
from celloc.simulator.raycast import Tracer
from celloc.simulator.solids import CYLINDER, LIDAR, Builder

START_US = 1_700_000_000_000_000
SCANS = 14
T_US = START_US + 100_000 * np.arange(SCANS)
SPEED = 9.0
POSTS = [(x, 4.0 * (-1) ** index) for index, x in enumerate(range(-6, 24, 3))]
PARKED = (8.0, -6.0)
END_WALL_X = 30.0


def lidar_pose(t_us):
    s = (np.asarray(t_us) - START_US) / 1e6
    wave = np.sin(2 * s)
    return offset_pose(np.stack([SPEED * s, 0.3 * wave, 1.7 + 0 * s, 0.01 * wave, 0 * s, 0.08 * wave], axis=-1))


def lidar_poses():
    t_us = np.arange(START_US - 100_000, T_US[-1] + 200_000, 20_000)
    return Trajectory(t_us, lidar_pose(t_us))


def _tracer(seconds, bare):
    b = Builder(0)
    paint = b.material()
    b.block((0, 0, -1), (400, 400, 1), paint)
    if bare:
        for side in (-1, 1):
            b.block((0, 5 * side, 0), (400, 1, 12), paint)
        return Tracer(b.solids())
    for x in (-20, END_WALL_X):
        b.block((x + 0.5, 0, 0), (1, 40, 12), paint)
    for index, x in enumerate(range(-20, 30, 4)):
        for side in (-1, 1):
            b.block((x, side * (10 + (index * 7 + side) % 3), 0), (4, 3, 12), paint)
    for x, y in POSTS:
        b.block((x, y, 0), (0.14, 0.14, 2.5), paint, CYLINDER)
    b.block((*PARKED, 0.2), (4, 1.8, 1.3), paint)
    b.block((9 + SPEED * seconds, 0, 0.3), (3, 1.8, 2), paint)
    return Tracer(b.solids())


@cache
def sweep(index, skewed=True, bare=False):
    """Points, their seconds from the stamp, and their intensity: ten times their height. It turns clockwise."""
    offsets, elevation = (
        grid.ravel() for grid in np.meshgrid(np.linspace(-0.05, 0.05, 600), np.radians(range(-20, 12)))
    )
    azimuth = -2 * np.pi * offsets / 0.1
    rays = np.column_stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    )
    poses = lidar_pose(T_US[index] + 1e6 * offsets * skewed)
    directions = np.einsum("nij,nj->ni", poses[:, :3, :3], rays)
    ranges, hits = _tracer(0.1 * index, bare).cast(poses[:, :3, 3], directions, LIDAR)
    heights = poses[:, 2, 3] + directions[:, 2] * ranges
    points = np.where(hits[:, None] >= 0, rays * ranges[:, None], np.nan)
    return points.astype(np.float32), offsets, (10 * heights).astype(np.float32)


def end_wall_error(points):
    """The spread of the two walls across the street, which motion smears."""
    ahead = (points[:, 0] > END_WALL_X - 2) & (np.abs(points[:, 1]) < 7) & (points[:, 2] > 1)
    behind = (points[:, 0] < -17) & (np.abs(points[:, 1]) < 7) & (points[:, 2] > 1)
    assert ahead.sum() > 100 and behind.sum() > 100
    return max(np.abs(points[ahead, 0] - END_WALL_X).max(), np.abs(points[behind, 0] + 19).max())


def count_near(points, x, y, half_x, half_y):
    return np.count_nonzero((np.abs(points[:, :2] - [x, y]) < [half_x, half_y]).all(axis=1) & (points[:, 2] > 0.4))
