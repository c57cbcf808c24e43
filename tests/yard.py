"""A small walled yard, and an oracle that finds the true pose only when all its inputs are right."""

from typing import NamedTuple

import numpy as np
from oracle import START_US, Oracle, at

import celloc
from celloc.geometry.poses import level_camera, offset_pose, random_offsets
from celloc.runs.review import Review

CAMERA = celloc.Camera(160, 120, 110.0, 110.0, 79.5, 59.5)


def _points():
    rng = np.random.default_rng(0)
    walls = rng.uniform(0, 1, (30_000, 3))
    walls[np.arange(len(walls)), rng.integers(0, 3, len(walls))] = rng.integers(0, 2, len(walls))
    return walls * [20, 16, 4] + [5, 12, 0]


POINTS = _points()
MAP = celloc.PointMap(POINTS)


def true_pose(t_us):
    seconds = (np.asarray(t_us) - START_US) / 1e6
    position = np.stack([12 + 3 * np.sin(seconds), 19 + 2 * np.sin(1.7 * seconds), 1.5 + 0 * seconds], axis=-1)
    return level_camera(position, 0.6 + 0.5 * np.sin(2 * seconds))


def times(count, step_us=100_000):
    return START_US + step_us * np.arange(count)


def guesses(t_us, metres=0.5, degrees=5):
    return true_pose(t_us) @ offset_pose(random_offsets(np.random.default_rng(1), len(t_us), metres, degrees))


def window(end_us, count=3000):
    """Two crossing bars."""
    x, y = np.arange(count) % CAMERA.width, np.arange(count) // CAMERA.width
    x, y = np.r_[x, y + 70], np.r_[y + 50, x % CAMERA.height]
    return celloc.Events(np.full(len(x), end_us - 1000), x, y, x % 2, int(end_us))


class Reviewed(NamedTuple):
    findings: object
    extra_solves: int


class Knowing(Oracle):
    def __init__(self, noise=0.0):
        super().__init__(lambda seconds: true_pose(at(seconds)) if self.right_inputs else None)
        self.noise = noise

    def error(self, t_us):
        return self.noise * np.random.default_rng(len(self.priors)).normal(size=6) * [1, 1, 1, 0.1, 0.1, 0.1]

    def estimate(self, events, point_map, camera, prior, rng):
        right_camera = np.allclose(camera.intrinsics, CAMERA.intrinsics, rtol=0.02)
        self.right_inputs = right_camera and np.allclose(point_map.bounds, MAP.bounds, atol=0.1)
        return super().estimate(events, point_map, camera, prior, rng)


def review(path, t_us, poses, point_map=MAP, camera=CAMERA, noise=0.0, facts=None, tracking=False, **options):
    """Localize from each pose, as a run over files does."""
    localizer = celloc.Localizer(point_map, camera, Knowing(noise))
    watcher = Review(localizer, guesses=None if tracking else celloc.Trajectory(t_us, poses), **options)
    for end_us, guess in zip(t_us, poses, strict=True):
        watcher.add(localizer.localize(window(end_us), guess), window(end_us), guess)
    findings = watcher.finish(path, "celloc localize", facts or {})
    return Reviewed(findings, len(localizer.method.priors) - len(t_us))
