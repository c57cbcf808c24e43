"""`celloc track` in Python: step by step from the first guess, or from where a search finds the camera."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US
from celloc.formats.read import read_imu
from celloc.formats.read_times import read_times
from celloc.geometry.imu import Imu
from celloc.geometry.trajectory import Trajectory
from celloc.limits import DEFAULT_POSITION_ERROR
from celloc.localizer import Estimate, Localizer
from celloc.runs.backwards import Rewind
from celloc.runs.inputs import Inputs
from celloc.runs.job import Frame, Job
from celloc.runs.pipeline import OnFrame, Outcome, run_job
from celloc.runs.sensor_feed import SensorFeed
from celloc.runs.settings import TrackSettings
from celloc.runs.start import first_window_us, is_position, read_guesses, typed_start
from celloc.tracking.schedule import Schedule, Timetable
from celloc.tracking.search_plan import UPRIGHT
from celloc.tracking.tracker import Tracker

# A camera that stands still may record nothing, but after this long the clocks more likely disagree.
_MAX_WAIT_US = 600_000_000
_MAX_STEPS = 10_000_000


def track_files(settings: TrackSettings, on_frame: OnFrame | None = None) -> Outcome:
    """Answer from the first guess until the events end."""
    return run_job(FromFirstGuess, settings, on_frame)


class FromFirstGuess(Job):
    command = "track"

    def __init__(self, settings: TrackSettings) -> None:
        super().__init__(inputs := Inputs(settings))
        self._settings = settings
        self._guess: Array | None = None
        if settings.init is None or is_position(settings.init):
            self._guess = None if settings.init is None else typed_start(os.fspath(settings.init))
            self._start_us = first_window_us(inputs)
            self.init_error = settings.init_error or DEFAULT_POSITION_ERROR
        else:
            self.guesses = _first_guess(settings.init, inputs)
            self._guess = self.guesses.poses[0]
            self._start_us = int(self.guesses.t_us[0])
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
        if (wait_us := inputs.first_us - self._start_us) > 1_000_000:
            self.notes.append(
                f"The first guess is {wait_us / 1e6:.1f} s before the first event. "
                "If the camera moved then, start later."
            )

    def frames(self, localizer: Localizer) -> Iterator[Frame]:
        settings, inputs = self._settings, self.inputs
        self._tracker = tracker = Tracker(
            localizer,
            self._guess,
            self._start_us,
            self.init_error,
            settings.rate,
            T_imu_camera=None if self._imu is None else self._imu.T_imu_camera,
            times_us=self._times_us,
            smoothing=not settings.causal,
            up_camera=UPRIGHT if inputs.T_body_camera is None else inputs.T_body_camera[2, :3],
            recover=settings.recover,
        )
        self._rewind = Rewind(localizer, inputs.window, self._odometry, self._imu)
        sensors = SensorFeed(tracker, self._odometry, self._imu)
        for end_us in range(self._start_us, inputs.end_us + WINDOW_US, WINDOW_US):
            window, read_ms = self.timed_window(end_us)
            sensors.feed_until(end_us)
            for estimate in tracker.push(window) + tracker.advance(min(end_us, inputs.end_us)):
                yield Frame(estimate, None, window if estimate.t_us == end_us else None, read_ms)
                read_ms = 0.0
        self.notes += tracker.notes

    def matches(self, estimates: list[Estimate]) -> list[Estimate]:
        return list(self._tracker.intrinsics.matches)

    def revised(self, estimates: list[Estimate]) -> list[Estimate]:
        if self._settings.causal:
            return estimates
        return [
            replace(smoothed, solve_ms=causal.solve_ms)
            for causal, smoothed in zip(estimates, self._rewind.filled(self._tracker.smoothed()), strict=True)
        ]


def _first_guess(init: str | Path, inputs: Inputs) -> Trajectory:
    guesses = read_guesses(init, inputs)
    t_us = guesses.t_us
    if len(t_us) > 1 and t_us[-1] < inputs.first_us:
        raise inputs.outside(init, t_us)
    if t_us[0] > inputs.end_us or inputs.first_us - t_us[0] > _MAX_WAIT_US:
        raise inputs.outside(init, t_us[:1])
    return Trajectory(t_us[:1], guesses.poses[:1])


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
