"""A tracker that outlasts what a robot does to its inputs: silence, pauses, replays and new starts."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.poses import invert
from celloc.localizer import Estimate, Localizer
from celloc.tracking.search_plan import UPRIGHT
from celloc.tracking.tracker import Tracker

# A camera that has sent nothing for this long is taken to have seen nothing.
_SILENCE_US = 100_000
# The tracker takes no events that are later than this.
_MOST_LATENESS_US = 200_000
# More than this between two calls is a jump of the clock or a stall of the process, and not silence.
_LONGEST_WAIT_US = 250_000
_ODOMETRY_KEPT = 1000
_SAME_UP_COSINE = 0.999


@dataclass(frozen=True, eq=False)
class Start:
    guess: Array | None = None
    """`T_map_camera`, a position (x, y), or None for anywhere."""
    init_error: tuple[float, float] | None = None


class LiveTrack:
    def __init__(self, localizer: Localizer, start: Start, rate: float, clock_us: Callable[[], int]) -> None:
        self.localizer = localizer
        self.tracker: Tracker | None = None
        self.latest: Estimate | None = None
        self._start = start
        self._resumed: Start | None = None
        self._rate = rate
        self._clock_us = clock_us
        self._T_imu_camera: Array | None = None
        self._up_camera: ArrayLike = UPRIGHT
        self._odometry: deque[tuple[int, Array]] = deque(maxlen=_ODOMETRY_KEPT)
        self.last_event_us = 0
        self._reached_us = 0
        self._counted_us = 0
        self._silent_us = 0

    def push(self, events: Events, up_camera: ArrayLike = UPRIGHT) -> list[Estimate]:
        """A packet that is not empty, in order of time."""
        first_us = int(events.t_us[0])
        events.check_fits(self.localizer.camera.width, self.localizer.camera.height)
        if first_us < self.last_event_us - _MOST_LATENESS_US:  # A bag that loops, or a simulation that restarts.
            self._drop_tracker(resume=False)
        elif first_us < self._reached_us - _MOST_LATENESS_US:  # What seemed to be silence was a pause.
            self._drop_tracker(resume=True)
        if np.dot(up_camera, self._up_camera) < _SAME_UP_COSINE:
            self._up_camera = up_camera
            self._drop_tracker(resume=True)
        if self.tracker is None:
            start = self._resumed or self._start
            self.tracker = Tracker(
                self.localizer,
                start.guess,
                first_us + WINDOW_US,
                start.init_error,
                self._rate,
                live=True,
                T_imu_camera=self._T_imu_camera,
                up_camera=self._up_camera,
                clock_us=self._clock_us,
            )
        self.last_event_us = self._reached_us = int(events.t_us[-1])
        estimates = self.tracker.push(events)
        self._silent_us = 0
        self._counted_us = self._clock_us()
        return self._noted(estimates)

    def wait(self) -> list[Estimate]:
        """Call it several times a second: it carries the track on while no events come."""
        clock_us = self._clock_us()
        self._silent_us += min(max(clock_us - self._counted_us, 0), _LONGEST_WAIT_US)
        self._counted_us = clock_us
        now_us = self.last_event_us + self._silent_us - _SILENCE_US
        if self.tracker is None or now_us <= self._reached_us:
            return []
        self._reached_us = now_us
        return self._noted(self.tracker.advance(now_us))

    def push_imu(self, t_us: int, gyro: ArrayLike, accel: ArrayLike, T_imu_camera: Array) -> None:
        if self._T_imu_camera is None or not np.array_equal(T_imu_camera, self._T_imu_camera):
            self._T_imu_camera = T_imu_camera
            self._drop_tracker(resume=True)
        if self.tracker:
            self.tracker.push_imu(t_us, gyro, accel)

    def push_odometry(self, t_us: int, T_odom_camera: Array) -> None:
        if self.tracker:
            self.tracker.push_odometry(t_us, T_odom_camera)
            self._odometry.append((t_us, T_odom_camera))

    def restart(self, start: Start) -> None:
        self._start = start
        self._resumed = self.latest = None
        if self.tracker:
            self.tracker.reset(start.guess, self._reached_us, start.init_error)

    def correction(self) -> tuple[int, Array] | None:
        """The time of the newest odometry that the track has passed, and `T_map_odom` then, if new and trusted."""
        passed = None
        while self.latest and self._odometry and self._odometry[0][0] <= self.latest.t_us:
            passed = self._odometry.popleft()
        if not (passed and self.tracker and self.latest and self.latest.trusted):
            return None
        t_us, T_odom_camera = passed
        try:
            estimate = self.tracker.pose_at(t_us)
        except InputError:  # It is from before the track's start, or from longer ago than that remembers.
            return None
        return (t_us, estimate.T_map_camera @ invert(T_odom_camera)) if estimate.trusted else None

    def close(self) -> None:
        self._drop_tracker(resume=False)

    def _noted(self, estimates: list[Estimate]) -> list[Estimate]:
        for estimate in estimates:
            self.latest = estimate
            if estimate.trusted and estimate.t_us <= self.last_event_us:
                self._resumed = Start(estimate.T_map_camera)
        return estimates

    def _drop_tracker(self, resume: bool) -> None:
        """The next packet starts a new one: with `resume`, from the last trusted pose."""
        if self.tracker:
            self.tracker.close()
        self.tracker = self.latest = None
        self._odometry.clear()
        if not resume:
            self._resumed = None
