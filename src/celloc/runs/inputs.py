"""Reading a run's files, and checking that they belong together. The map comes last, so that mistakes show at once."""

import math
import os
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US, Events
from celloc.formats.parts import Address, reading
from celloc.formats.read import read_camera, read_events, read_extrinsic, read_map, read_poses
from celloc.formats.times import seconds_text
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, level_camera
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Localizer, guess_covariance
from celloc.methods.checkpoint import load_model
from celloc.methods.device import checked_device
from celloc.runs.diagnosis import clock_advice
from celloc.runs.settings import RunSettings

# A window that runs further past the last event would be answered with the pose of an earlier moment.
_END_TOLERANCE_US = 5_000
_MAX_TIME_OFFSET_S = 1e12


class Inputs:
    """All poses are the camera's, and all times are on the events' clock."""

    def __init__(self, settings: RunSettings) -> None:
        guess_covariance(*settings.init_error)
        if not abs(settings.time_offset) < _MAX_TIME_OFFSET_S:
            raise InputError(f"--time-offset is {settings.time_offset}. Give a finite number of seconds.")
        self.settings, self.events = settings, read_events(settings.events)
        self.camera = read_camera(settings.camera, self.events)
        self._check_size()
        self.first_us, last_us = self.events.span_us
        self.end_us = last_us + _END_TOLERANCE_US
        self.T_body_camera = None if settings.extrinsic is None else read_extrinsic(settings.extrinsic, self.events)
        self.guesses = self._typed_guess() or self._poses(settings.init)
        self.truth = self.poses_during(settings.truth)

    def localizer(self) -> Localizer:
        settings = self.settings
        checked_device(settings.device)
        model = load_model(settings.model)
        return Localizer(read_map(settings.map), self.camera, model, settings.device, settings.seed)

    def records(self, t_us: Array | int) -> Array:
        return np.logical_and(self.first_us < t_us, t_us <= self.end_us)

    def window(self, end_us: int) -> Events:
        events = self.events.window(end_us)
        with reading(self.settings.camera or self.events.path):
            events.check_fits(self.camera.width, self.camera.height)
        return events

    def poses_during(self, path: Path | None) -> Trajectory | None:
        """The poses of an optional file, which must share some time with the recording."""
        if path is None:
            return None
        poses = self._poses(path)
        if poses.t_us[-1] <= self.first_us or poses.t_us[0] > self.end_us:
            raise self.outside(path, poses.t_us)
        return poses

    def outside(self, path: str | Path, t_us: Array) -> InputError:
        """The error for poses whose times miss the recording."""
        span, recorded = (int(t_us[0]), int(t_us[-1])), self.events.span_us
        offset_us = round(self.settings.time_offset * 1e6)
        times, event_times = (" to ".join(dict.fromkeys(map(seconds_text, ends))) for ends in (span, recorded))
        advice = clock_advice((span[0] - offset_us, span[1] - offset_us), recorded)
        return InputError(
            f"{path}: its times ({times} s{', with --time-offset' if offset_us else ''}) are outside those of "
            f"{self.events.path} ({event_times} s). {advice}"
        )

    def _poses(self, path: str | Path) -> Trajectory:
        written = read_poses(path)
        poses = written.poses if self.T_body_camera is None else written.poses @ self.T_body_camera
        return Trajectory(written.t_us + round(self.settings.time_offset * 1e6), poses)

    def _typed_guess(self) -> Trajectory | None:
        text = os.fspath(self.settings.init)
        try:
            numbers = [float(word) for word in text.replace(",", " ").split()]
        except ValueError:
            return None
        if text and Address.parse(text).path.exists():
            return None
        if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
            raise InputError(f'--init {text!r} is neither a file nor a pose. Type four numbers: "x y z yaw_degrees".')
        if self.first_us + WINDOW_US > self.end_us:
            raise InputError(f"{self.events.path}: it is shorter than one window of 100 ms. Give a longer recording.")
        pose = level_camera(numbers[:3], math.radians(numbers[3]))
        if self.T_body_camera is not None:
            pose = pose @ invert(T_BODY_FORWARD_CAMERA) @ self.T_body_camera
        return Trajectory(np.array([self.first_us + WINDOW_US]), pose[None])

    def _check_size(self) -> None:
        size = (self.camera.width, self.camera.height)
        if self.events.size not in (None, size):
            stated, calibrated = ("x".join(map(str, sides or ())) for sides in (self.events.size, size))
            raise InputError(
                f"{self.settings.camera or self.events.path}: the calibration is for a {calibrated} sensor, but "
                f"{self.events.path} is from a {stated} one. Use the calibration of this camera, at this resolution."
            )
