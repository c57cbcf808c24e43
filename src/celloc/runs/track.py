"""`celloc track` in Python: step by step from the first guess."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from celloc.errors import InputError
from celloc.events.packet import WINDOW_US
from celloc.formats.read import read_imu
from celloc.formats.read_times import read_times
from celloc.geometry.imu import Imu
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate, Localizer
from celloc.runs.inputs import Inputs
from celloc.runs.job import Frame, Job
from celloc.runs.pipeline import OnFrame, Outcome, run_job
from celloc.runs.settings import TrackSettings
from celloc.runs.start import read_guesses
from celloc.tracking.schedule import Schedule, Timetable
from celloc.tracking.tracker import Tracker

# A camera that stands still may record nothing, but after this long the clocks more likely disagree.
_MAX_WAIT_US = 600_000_000
_MAX_STEPS = 10_000_000


def track_files(settings: TrackSettings, on_frame: OnFrame | None = None) -> Outcome:
    """Answer from the first guess until the events end."""
    return run_job(FromFirstGuess, settings, on_frame)


class FromFirstGuess(Job):
    command = "track"
    guesses: Trajectory

    def __init__(self, settings: TrackSettings) -> None:
        super().__init__(inputs := Inputs(settings))
        if settings.init is None:
            raise InputError("Give --init: a file of rough poses, or a typed one.")
        guesses = read_guesses(settings.init, inputs)
        t_us = guesses.t_us
        wait_us = inputs.first_us - int(t_us[0])
        if len(t_us) > 1 and t_us[-1] < inputs.first_us:
            raise inputs.outside(settings.init, t_us)
        if t_us[0] > inputs.end_us or wait_us > _MAX_WAIT_US:
            raise inputs.outside(settings.init, t_us[:1])
        self.guesses = Trajectory(t_us[:1], guesses.poses[:1])
        self._settings, self._start_us = settings, int(t_us[0])
        self._odometry = inputs.poses_during(settings.odometry)
        self._imu = _imu_during(settings, inputs)
        self._times_us = None
        if settings.times is None:
            self.count = Schedule(self._start_us, settings.rate).count_until(inputs.end_us)
        else:
            self._times_us = read_times(settings.times) + inputs.time_offset_us
            self.count = Timetable(self._start_us, self._times_us).count_until(inputs.end_us)
            if not self.count:
                raise inputs.outside(settings.times, self._times_us)
            if left_out := len(self._times_us) - self.count:
                self.notes.append(
                    f"{left_out} of the times in {settings.times} lie outside the track, and have no pose."
                )
        if self.count > _MAX_STEPS:
            raise InputError(
                f"{settings.events}: it lasts {(inputs.end_us - inputs.first_us) / 3.6e9:,.1f} hours, which makes more "
                f"than {_MAX_STEPS:,} steps. Check the unit of its times with celloc inspect, or lower --rate."
            )
        if wait_us > 1_000_000:
            self.notes.append(
                f"The first guess is {wait_us / 1e6:.1f} s before the first event. "
                "If the camera moved then, start later."
            )

    def frames(self, localizer: Localizer) -> Iterator[Frame]:
        settings, inputs = self._settings, self.inputs
        self._tracker = tracker = Tracker(
            localizer,
            self.guesses.poses[0],
            self._start_us,
            self.init_error,
            settings.rate,
            T_imu_camera=None if self._imu is None else self._imu.T_imu_camera,
            times_us=self._times_us,
            smoothing=not settings.causal,
        )
        sensors = SensorFeed(tracker, self._odometry, self._imu)
        for end_us in range(self._start_us, inputs.end_us + WINDOW_US, WINDOW_US):
            window, read_ms = self.timed_window(end_us)
            sensors.feed_until(end_us)
            for estimate in tracker.push(window) + tracker.advance(min(end_us, inputs.end_us)):
                yield Frame(estimate, None, window if estimate.t_us == end_us else None, read_ms)
                read_ms = 0.0
        self.notes += tracker.notes

    def revised(self, estimates: list[Estimate]) -> list[Estimate]:
        if self._settings.causal:
            return estimates
        return [
            replace(smoothed, solve_ms=causal.solve_ms)
            for causal, smoothed in zip(estimates, self._tracker.smoothed(), strict=True)
        ]


class SensorFeed:
    """Gives a tracker the samples of a recording's other sensors as its events reach them."""

    def __init__(self, tracker: Tracker, odometry: Trajectory | None, imu: Imu | None) -> None:
        self._tracker, self._odometry, self._imu = tracker, odometry, imu
        self._poses_given = self._readings_given = 0

    def feed_until(self, t_us: int) -> None:
        """And one sample more, to interpolate to."""
        if (odometry := self._odometry) is not None:
            due = slice(self._poses_given, int(np.searchsorted(odometry.t_us, t_us)) + 1)
            for sample_us, pose in zip(odometry.t_us[due].tolist(), odometry.poses[due], strict=True):
                self._tracker.push_odometry(sample_us, pose)
            self._poses_given = due.stop
        if (imu := self._imu) is not None:
            due = slice(self._readings_given, int(np.searchsorted(imu.t_us, t_us)) + 1)
            self._tracker.push_imu(imu.t_us[due], imu.gyro[due], imu.accel[due])
            self._readings_given = due.stop


def _imu_during(settings: TrackSettings, inputs: Inputs) -> Imu | None:
    if settings.imu is None:
        if settings.imu_extrinsic is not None:
            raise InputError("--imu-extrinsic was given without --imu. Give the IMU's samples too.")
        return None
    imu = read_imu(settings.imu, inputs.events, settings.imu_extrinsic, settings.camera)
    if imu.t_us[-1] <= inputs.first_us or imu.t_us[0] > inputs.end_us:
        raise InputError(
            f"{settings.imu}: its times ({imu.t_us[0] / 1e6:.3f} to {imu.t_us[-1] / 1e6:.3f} s) are outside those of "
            f"the events ({inputs.first_us / 1e6:.3f} to {inputs.end_us / 1e6:.3f} s). Put both on one clock."
        )
    return imu
