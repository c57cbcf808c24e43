"""A recording with its calibration, its mount and its clock: what runs, training and calibration all load and check."""

from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.parts import FileName, reading
from celloc.formats.read import fitted_time_offset, moving_frame, read_camera, read_events, read_extrinsic, read_poses
from celloc.formats.times import seconds_text
from celloc.geometry.trajectory import Trajectory
from celloc.runs.clocks import clock_advice

# A window that runs further past the last event would be answered with the pose of an earlier moment.
_END_TOLERANCE_US = 5_000
# Larger offsets overflow int64 microseconds.
_MAX_TIME_OFFSET_S = 1e12


class CalibratedRecording:
    """The arguments are the flags of the same names. All poses come out as the camera's, on the events' clock.

    Where `extrinsic` holds several mounts, as a bag does, `T_body_camera` is that of the body in `body_poses`.
    """

    def __init__(
        self,
        events: FileName,
        camera: FileName | None = None,
        extrinsic: FileName | None = None,
        time_offset: float | None = None,
        body_poses: FileName | None = None,
    ) -> None:
        if not abs(time_offset or 0) < _MAX_TIME_OFFSET_S:
            raise InputError(f"--time-offset is {time_offset}. Give a finite number of seconds.")
        self.events = read_events(events)
        self.camera = read_camera(camera, self.events)
        self._camera_file = Path(camera or self.events.path)
        self._check_size()
        self.first_us, last_us = self.events.span_us
        self.end_us = last_us + _END_TOLERANCE_US
        self._extrinsic = extrinsic
        self.T_body_camera = None if extrinsic is None else read_extrinsic(extrinsic, self.events, body_poses)
        if time_offset is None:
            time_offset = 0.0 if extrinsic is None else fitted_time_offset(extrinsic, self.events, body_poses)
        self.time_offset_us = round(time_offset * 1e6)

    def records(self, t_us: Array | int) -> Array:
        return np.logical_and(self.first_us < t_us, t_us <= self.end_us)

    def window(self, end_us: int) -> Events:
        return self.checked(self.events.window(end_us))

    def checked(self, events: Events) -> Events:
        """The same events, if they lie on the calibration's sensor."""
        with reading(self._camera_file):
            events.check_fits(self.camera.width, self.camera.height)
        return events

    def poses(self, path: FileName) -> Trajectory:
        written = read_poses(path)
        poses = written.poses
        if self.T_body_camera is not None and self._extrinsic is not None:
            # Poses from a bag say which frame they are of, and that may differ from one flag to the next.
            is_named = bool(moving_frame(path))
            poses = poses @ (read_extrinsic(self._extrinsic, self.events, path) if is_named else self.T_body_camera)
        return Trajectory(written.t_us + self.time_offset_us, poses, written.gaps)

    def poses_during(self, path: FileName | None) -> Trajectory | None:
        """The poses of an optional file, which must share some time with the recording."""
        if path is None:
            return None
        poses = self.poses(path)
        if poses.t_us[-1] <= self.first_us or poses.t_us[0] > self.end_us:
            raise self.outside(path, poses.t_us)
        return poses

    def outside(self, path: FileName, t_us: Array) -> InputError:
        """The error for poses whose times miss the recording."""
        first_us = int(t_us[0])
        last_us = int(t_us[-1])
        as_written = (first_us - self.time_offset_us, last_us - self.time_offset_us)
        advice = clock_advice(as_written, self.events.span_us, self.events.time_shift_us)
        shifted = ", with --time-offset" if self.time_offset_us else ""
        return InputError(
            f"{path}: its times ({_span_text(first_us, last_us)} s{shifted}) are outside those of {self.events.path} "
            f"({_span_text(*self.events.span_us)} s). {advice}"
        )

    def _check_size(self) -> None:
        stated = self.events.size
        if stated is not None and stated != (self.camera.width, self.camera.height):
            raise InputError(
                f"{self._camera_file}: the calibration is for a {self.camera.width}x{self.camera.height} sensor, but "
                f"{self.events.path} is from a {stated[0]}x{stated[1]} one. Use the calibration of this camera, at "
                "this resolution."
            )


def _span_text(first_us: int, last_us: int) -> str:
    return seconds_text(first_us) if first_us == last_us else f"{seconds_text(first_us)} to {seconds_text(last_us)}"
