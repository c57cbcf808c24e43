"""A cheap stand-in for a model: it measures from known true poses, wherever its prior reaches them."""

import numpy as np

import celloc
from celloc.geometry.poses import change_between, level_camera, moved, pose_distance
from celloc.methods.base import Matches, Method, Solution
from celloc.methods.judge import Check, Judge

CAMERA = celloc.Camera(64, 48, 50.0, 50.0, 31.5, 23.5)
POINTS = np.random.default_rng(0).uniform(-20, 20, (500, 3))
START_US = 1_700_000_000_000_000
SIGMAS = np.repeat([0.02, np.radians(0.1)], 3)


def at(seconds):
    return START_US + round(seconds * 1e6)


def drive(seconds, speed=10.0):
    """A car that weaves along a bend."""
    seconds = np.asarray(seconds, float)
    heading, radius = speed * seconds / 80, 80 + 0.3 * np.sin(1.5 * seconds)
    position = np.stack([radius * np.sin(heading), 80 - radius * np.cos(heading), 1.5 + 0 * seconds], axis=-1)
    return level_camera(position, heading + 0.05 * np.sin(2 * seconds))


def rough(pose):
    return moved(pose, np.array([0.3, -0.3, 0.2, 0.03, -0.05, 0.04]))


def edges(first, last):
    """A bar that sweeps over the sensor, between two times in seconds."""
    t_us = np.arange(at(first), at(last), 250)
    return celloc.Events(t_us, t_us // 12_000 % CAMERA.width, t_us // 250 % CAMERA.height, t_us % 500 == 0)


def noise(first, last):
    t_us, rng = np.arange(at(first), at(last), 500), np.random.default_rng(0)
    x, y = (rng.integers(0, side, len(t_us)) for side in (CAMERA.width, CAMERA.height))
    return celloc.Events(t_us, x, y, x % 2)


class Oracle(Method):
    """`truth(seconds)` is a pose, or None where nothing fits. Most of its error changes only slowly."""

    judge = Judge((Check({"fits": 1}, 1, "the map does not fit the events"),))

    def __init__(self, truth=drive):
        self.truth, self.priors, self.windows = truth, [], []

    def error(self, t_us):
        slow = np.sqrt(2) * np.sin((t_us - START_US) / 3e6 + np.arange(6))
        return SIGMAS * (0.9 * slow + 0.4 * np.random.default_rng(t_us).normal(size=6))

    def seen(self, seconds, prior):
        return self.truth(seconds)

    def reaches(self, prior, pose):
        return (np.abs(change_between(prior.T_map_camera, pose)) < 3 * np.sqrt(np.diag(prior.covariance))).all()

    def estimate(self, events, point_map, camera, prior, rng):
        self.priors.append(prior)
        self.windows.append(hash(events.t_us.tobytes() + events.x.tobytes()))
        pose, fits = self.seen((events.end_us - START_US) / 1e6, prior), False
        if pose is not None:
            pose = moved(pose, self.error(events.end_us))
            fits = self.reaches(prior, pose)
        pose = pose if fits else prior.T_map_camera
        points = pose[:3, 3] + 15 * pose[:3, 2] + POINTS[:20] / 10
        matches = Matches(points, np.full((20, 2), 20.0), np.ones(20), camera, 1.0)
        return Solution(pose, np.diag(SIGMAS**2), {"fits": float(fits)}, matches)


def seconds_of(estimate):
    return (estimate.t_us - START_US) / 1e6


def between(estimates, first, last=np.inf):
    chosen = [estimate for estimate in estimates if first <= seconds_of(estimate) <= last]
    assert chosen
    return chosen


def errors(estimates, truth):
    return np.array([pose_distance(each.T_map_camera, truth(seconds_of(each)))[0] for each in estimates])


def assert_trusted_and_right(estimates, truth):
    assert [each.status for each in estimates] == ["ok"] * len(estimates)
    assert errors(estimates, truth).max() < 0.1
