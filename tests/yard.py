"""A small walled yard, and an oracle that finds the true pose only when all its inputs are right."""

from unittest.mock import patch

import numpy as np
from oracle import START_US, Oracle, at

import celloc
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.clouds.ply import write_ply
from celloc.formats.events.dsec import write_events
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import level_camera, offset_pose, random_offsets
from celloc.runs.inputs import Inputs
from celloc.runs.job import Job
from celloc.runs.pipeline import run_job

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
    """Two bars that cross off the centre."""
    x, y = np.arange(count) % CAMERA.width, np.arange(count) // CAMERA.width
    x, y = np.r_[x, y + 30], np.r_[y + 20, x % CAMERA.height]
    return celloc.Events(end_us - np.linspace(99_000, 1000, len(x)).astype(int), x, y, x % 2, int(end_us))


class Knowing(Oracle):
    def __init__(self, noise=0.0):
        super().__init__(lambda seconds: true_pose(at(seconds)) if self.right_inputs else None)
        self.noise = noise

    def error(self, t_us):
        return self.noise * np.random.default_rng(len(self.priors)).normal(size=6) * [1, 1, 1, 0.1, 0.1, 0.1]

    def estimate(self, events, point_map, camera, prior, rng):
        right_camera = np.allclose(camera.intrinsics, CAMERA.intrinsics, rtol=0.02)
        right_events = np.median(events.x) < 60 and np.median(events.y) < 45
        self.right_inputs = right_events and right_camera and np.allclose(point_map.bounds, MAP.bounds, atol=0.1)
        return super().estimate(events, point_map, camera, prior, rng)


def write_inputs(folder, t_us, poses, points=POINTS, camera=CAMERA, windows=window, truth=None, extrinsic=None):
    """Gives the settings that name the files. `poses` are the camera's, as the run will understand them."""
    write_ply(folder / "map.ply", points)
    write_events(folder / "events.h5", map(windows, t_us))
    write_camera(folder / "camera.yaml", camera)
    (folder / "model").touch()
    names = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml", "init": "init.tum", "model": "model"}
    if extrinsic is not None:
        np.savetxt(folder / names.setdefault("extrinsic", "rig.txt"), extrinsic)
        poses = poses @ np.linalg.inv(extrinsic)
    if truth is not None:
        write_tum(folder / names.setdefault("truth", "truth.tum"), celloc.Trajectory(truth, true_pose(truth)))
    write_tum(folder / "init.tum", celloc.Trajectory(t_us, poses))
    return {flag: folder / name for flag, name in names.items()} | {"out": folder / "run"}


def localize(folder, t_us, poses, method=None, on_frame=None, **inputs):
    settings = celloc.RunSettings(**write_inputs(folder, t_us, poses, **inputs))
    with patch("celloc.runs.inputs.load_model", return_value=method or Knowing()):
        return celloc.localize_files(settings, on_frame)


def scripted_track(folder, frames, revise=list, method=None, flags=None, **inputs):
    """A run of `track` whose frames are these, and which starts from the first one's guess."""
    t_us = np.array([frame.estimate.t_us for frame in frames])

    class Scripted(Job):
        command = "track"
        count = len(t_us)

        def __init__(self, settings):
            super().__init__(Inputs(settings))
            if frames[0].T_map_guess is not None:
                self.guesses = celloc.Trajectory(t_us[:1], frames[0].T_map_guess[None])

        def frames(self, localizer):
            yield from frames

        def revised(self, estimates):
            return revise(estimates)

    settings = celloc.TrackSettings(**write_inputs(folder, t_us, true_pose(t_us), **inputs) | (flags or {}))
    with patch("celloc.runs.inputs.load_model", return_value=method or Knowing()):
        return run_job(Scripted, settings, None)
