"""A small walled yard, and a method that finds the true pose exactly when its inputs are right."""

from dataclasses import dataclass

import numpy as np
import torch

import celloc
from celloc.geometry.poses import invert, level_camera, moved, offset_pose, pose_distance, random_offsets, transform
from celloc.methods.judge import Check, Judge
from celloc.methods.method import Matches, Method, Solution
from celloc.runs.review import Review

CAMERA = celloc.Camera(160, 120, 110.0, 110.0, 79.5, 59.5)
START_US = 1_700_000_000_000_000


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
    rng = np.random.default_rng(2)
    x, y = rng.integers(0, CAMERA.width, count), rng.integers(0, CAMERA.height, count)
    return celloc.Events(end_us - rng.integers(1, 100_000, count), x, y, x % 2, int(end_us))


@dataclass(eq=False)
class Reviewed:
    findings: object
    extra_solves: int


class Knowing(Method):
    judge = Judge((Check({"fits": 1}, 1, "the map does not fit the events"),))
    prepare = loss = optimizer = None

    def __init__(self, noise=0.0):
        super().__init__(None)
        self.unused, self.noise, self.solves = torch.nn.Parameter(torch.zeros(1)), noise, 0

    def estimate(self, events, point_map, camera, prior, rng):
        self.solves += 1
        truth = true_pose(events.end_us)
        reach = 3 * np.sqrt(np.diag(prior.covariance)[[0, 3]])
        fits = (
            (pose_distance(truth, prior.T_map_camera) < reach).all()
            and np.allclose(camera.intrinsics, CAMERA.intrinsics, rtol=0.02)
            and np.allclose(point_map.bounds, MAP.bounds, atol=0.1)
        )
        error = (
            self.noise * np.random.default_rng([events.end_us, self.solves]).normal(size=6) * [1, 1, 1, 0.1, 0.1, 0.1]
        )
        points = POINTS[:600]
        pixels = camera.project(transform(invert(truth), points))
        matches = Matches(points, pixels, rng.random(len(points)), camera, 1.0)
        covariance = np.diag([1e-2, 1e-3, 1e-3, 1e-5, 1e-5, 1e-5])
        return Solution(moved(truth, error) if fits else prior.T_map_camera, covariance, {"fits": float(fits)}, matches)


def review(path, t_us, poses, point_map=MAP, camera=CAMERA, noise=0.0, facts=None, tracking=False, **options):
    """Localize from each pose, as a run over files does."""
    localizer = celloc.Localizer(point_map, camera, Knowing(noise))
    watcher = Review(localizer, guesses=None if tracking else celloc.Trajectory(t_us, poses), **options)
    for end_us, guess in zip(t_us, poses, strict=True):
        watcher.add(localizer.localize(window(end_us), guess), window(end_us), guess)
    findings = watcher.finish(path, "celloc localize", facts or {})
    return Reviewed(findings, localizer.method.solves - len(t_us))
