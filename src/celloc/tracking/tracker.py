"""Tracking from a stream of packets."""

import numpy as np
from numpy.typing import ArrayLike

from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.poses import checked_pose
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.localizer import Estimate, Localizer
from celloc.tracking.buffers import EventBuffer, OdometryBuffer, StreamClock
from celloc.tracking.follower import Follower
from celloc.tracking.schedule import DEFAULT_RATE, Pace, Schedule

LATENESS_US = 5_000
MAX_SILENCE_US = 3_600_000_000


class Tracker:
    """Follows a camera from one guess, and answers at `start_us` and every 1/rate seconds after it.

    A step is made when an event arrives that is 5 ms past its time, so the poses do not depend on how the stream is
    cut. With `live`, overdue steps are skipped. Call it from one thread at a time.
    """

    def __init__(
        self,
        localizer: Localizer,
        T_map_camera_guess: ArrayLike,
        start_us: int,
        init_error: tuple[float, float] = DEFAULT_INIT_ERROR,
        rate: float = DEFAULT_RATE,
        live: bool = False,
    ) -> None:
        self._localizer, self._init_error, self._rate, self._live = localizer, init_error, rate, live
        self._events, self._event_clock = EventBuffer(), StreamClock("events")
        self._odometry, self._odometry_clock = OdometryBuffer(), StreamClock("odometry")
        self.skipped_steps = 0
        self.latency_ms = 0.0
        """When live: how old the latest estimate was as it was made, beyond the driver's least delay."""
        self.reset(T_map_camera_guess, start_us)

    def reset(self, T_map_camera_guess: ArrayLike, t_us: int, init_error: tuple[float, float] | None = None) -> None:
        """Start again from a new guess. The next step is at `t_us`, and the streams' clocks may start again too."""
        t_us = _microseconds(t_us)
        self._follower = Follower(self._localizer, T_map_camera_guess, t_us, init_error or self._init_error)
        self._schedule, self._step, self._previous_us, self._pace = Schedule(t_us, self._rate), 0, t_us, Pace()
        self._event_clock.may_restart = self._odometry_clock.may_restart = True

    def push(self, events: Events) -> list[Estimate]:
        """Take a packet of any size, and give the steps that it completes. A packet that is refused changes nothing."""
        if not len(events):
            return []
        events.check_fits(self._localizer.camera.width, self._localizer.camera.height)
        readings = self._event_clock.readings(events.t_us)
        self._observe(int(readings[-1]))
        if self._event_clock.restarts(int(events.t_us[0])):
            self._events = EventBuffer()
        self._event_clock.move_to(int(readings[-1]))

        estimates, taken = [], 0
        while self._is_due(int(readings[-1]) - LATENESS_US):
            arrived = int(np.searchsorted(readings, self._next_us + LATENESS_US))
            self._events.add(events[taken:arrived], self._next_us)
            taken = arrived
            estimates.append(self._make_step())
        self._events.add(events[taken:], self._next_us)
        return estimates

    def push_odometry(self, t_us: int, T_odom_camera: ArrayLike) -> None:
        """Take the camera's pose in any fixed frame, on the events' clock. Only its changes are used."""
        t_us, pose = _microseconds(t_us), checked_pose(T_odom_camera, "The odometry's pose")
        reading = self._odometry_clock.readings(np.array([t_us]))[0]
        if self._odometry_clock.restarts(t_us):
            self._odometry = OdometryBuffer()
        self._odometry_clock.move_to(int(reading))
        self._odometry.add(t_us, pose)

    def advance(self, now_us: int) -> list[Estimate]:
        """Make the steps up to this time without waiting for more events: when none come, or the stream has ended."""
        now_us, estimates = _microseconds(now_us), []
        self._observe(now_us)
        while self._is_due(now_us):
            estimates.append(self._make_step())
        return estimates

    @property
    def _next_us(self) -> int:
        return self._schedule.time_of(self._step)

    def _observe(self, now_us: int) -> None:
        if not self._live and now_us - self._next_us > MAX_SILENCE_US:
            raise InputError(
                f"The time has jumped from {self._next_us / 1e6:.6f} s to {now_us / 1e6:.6f} s, more than an hour. "
                "Give all times in microseconds on the events' clock; after a real gap, call reset()."
            )
        self._pace.observe(now_us)

    def _is_due(self, now_us: int) -> bool:
        """Whether the next step can be made. When live, this first passes over the steps that newer ones outdate."""
        if self._live and self._next_us <= now_us:
            newest = self._schedule.count_until(now_us) - 1
            newest += self._pace.should_skip(self._schedule.time_of(newest), round(1e6 / self._rate) + LATENESS_US)
            if newest > self._step:
                self.skipped_steps += newest - self._step
                self._step = newest
                self._events.trim(self._next_us)
        return self._next_us <= now_us

    def _make_step(self) -> Estimate:
        t_us = self._next_us
        estimate = self._follower.step(self._events.window(t_us), self._odometry.around(self._previous_us, t_us))
        self._step, self._previous_us = self._step + 1, t_us
        self._events.trim(self._next_us)
        if self._live:
            self.latency_ms = self._pace.lag_us(t_us) / 1000
        return estimate


def _microseconds(t_us: int) -> int:
    if not (abs(t_us) < 2**62 and t_us == int(t_us)):
        raise InputError(f"The time {t_us} must be a whole number of microseconds.")
    return int(t_us)
