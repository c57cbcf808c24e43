"""Filling in what came before the camera was found, by tracking the recording backwards from there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.imu import Imu
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate, Localizer
from celloc.runs.sensor_feed import SensorFeed
from celloc.tracking.tracker import Tracker

_GIVE_UP_US = 1_000_000


@dataclass(frozen=True, eq=False)
class Rewind:
    """Mirrored in time, with its polarities swapped, a recording is one of a camera that goes the other way."""

    localizer: Localizer
    window: Callable[[int], Events]
    """The recording's events of the window that ends at a time."""
    odometry: Trajectory | None = None
    imu: Imu | None = None

    def filled(self, estimates: list[Estimate]) -> list[Estimate]:
        """The same rows. Those of a loss that a trusted row follows are replaced, where the way back is trusted."""
        stretches = [list(rows) for _, rows in groupby(estimates, lambda estimate: estimate.trusted)]
        for before, after in zip(stretches, stretches[1:], strict=False):
            if any(estimate.status == "lost" for estimate in before):
                back = {each.t_us: each for each in self._from(after[0], [estimate.t_us for estimate in before])}
                before[:] = [_better(estimate, back.get(estimate.t_us)) for estimate in before]
        return [estimate for stretch in stretches for estimate in stretch]

    def _from(self, start: Estimate, times_us: list[int]) -> list[Estimate]:
        """The estimates for these earlier times, as far back as the track holds."""
        assert start.T_map_camera is not None
        mirror_us = 2 * start.t_us
        tracker = Tracker(
            self.localizer,
            start.T_map_camera,
            start.t_us,
            T_imu_camera=None if self.imu is None else self.imu.T_imu_camera,
            times_us=mirror_us - np.array(times_us[::-1]),
            smoothing=True,
            recover=False,
        )
        sensors = SensorFeed(tracker, *self._mirrored_sensors(mirror_us, times_us[0]))
        held_us = start.t_us
        for end_us in range(start.t_us, mirror_us - times_us[0] + WINDOW_US, WINDOW_US):
            sensors.feed_until(end_us)
            tracker.push(_mirrored_events(self.window(mirror_us - end_us + WINDOW_US), mirror_us))
            tracker.advance(end_us)
            if tracker.pose_at(end_us).status != "lost":
                held_us = end_us
            elif end_us - held_us > _GIVE_UP_US:
                break
        return [_mirrored_estimate(estimate, mirror_us) for estimate in tracker.smoothed()]

    def _mirrored_sensors(self, mirror_us: int, first_us: int) -> tuple[Trajectory | None, Imu | None]:
        def needed(t_us: Array) -> Array:
            reach_us = (first_us - _GIVE_UP_US, mirror_us // 2 + _GIVE_UP_US)
            return np.arange(*np.searchsorted(t_us, reach_us))[::-1]

        odometry = self.odometry
        imu = self.imu
        if odometry is not None:
            rows = needed(odometry.t_us)
            odometry = Trajectory(mirror_us - odometry.t_us[rows], odometry.poses[rows])
        if imu is not None:
            rows = needed(imu.t_us)
            # Played backwards, turns change their sign, and accelerations do not.
            imu = replace(imu, t_us=mirror_us - imu.t_us[rows], gyro=-imu.gyro[rows], accel=imu.accel[rows])
        return odometry, imu


def _mirrored_events(events: Events, mirror_us: int) -> Events:
    # A window holds its start and not its end, and so must its mirror image.
    t_us = mirror_us - 1 - events.t_us[::-1]
    return Events(t_us, events.x[::-1], events.y[::-1], ~events.on[::-1], mirror_us - events.end_us + WINDOW_US)


def _mirrored_estimate(estimate: Estimate, mirror_us: int) -> Estimate:
    velocity = None if estimate.velocity is None else -estimate.velocity
    return replace(estimate, t_us=mirror_us - estimate.t_us, velocity=velocity)


def _better(forwards: Estimate, backwards: Estimate | None) -> Estimate:
    if backwards is None or not (backwards.trusted or forwards.T_map_camera is None and backwards.status != "lost"):
        return forwards
    return backwards
