"""When steps fall due, and when a live tracker is too late for one."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from celloc.errors import InputError

DEFAULT_RATE = 10.0
_MIN_RATE = 0.01
_MAX_RATE = 1000.0
_MAX_FRUITLESS_SKIPS = 3
_NEVER_US = 2**63 - 1

Overdue = Callable[[], bool]
"""Whether a live step has used its time, and should leave out what it can."""


def never_overdue() -> bool:
    return False


@dataclass(frozen=True)
class Schedule:
    """Step 0 is at the start. Times are rounded one by one, so that no error builds up."""

    start_us: int
    rate: float

    def __post_init__(self) -> None:
        if not _MIN_RATE <= self.rate <= _MAX_RATE:
            raise InputError(f"The rate is {self.rate:g}. Give one from {_MIN_RATE:g} to {_MAX_RATE:g} Hz.")

    def time_of(self, step: int) -> int:
        return self.start_us + round(step * 1e6 / self.rate)

    def count_until(self, t_us: int) -> int:
        """The number of steps at or before a time."""
        step = math.floor((t_us - self.start_us + 1) * self.rate / 1e6)
        return max(step + (self.time_of(step) <= t_us), 0)


class Timetable:
    """Like a `Schedule`, for the user's own times. Those before the start are left out."""

    def __init__(self, start_us: int, times_us: ArrayLike) -> None:
        times = np.unique(np.asarray(times_us, np.int64))
        self._times_us = times[times >= start_us]

    def time_of(self, step: int) -> int:
        return int(self._times_us[step]) if step < len(self._times_us) else _NEVER_US

    def count_until(self, t_us: int) -> int:
        return int(np.searchsorted(self._times_us, t_us, side="right"))


class Pace:
    """Tells the time on the sensor's clock now, even while newer packets wait in the driver's queue.

    The packet that arrived soonest after its own time ties the two clocks together.
    """

    def __init__(self, clock_us: Callable[[], float] | None = None) -> None:
        self._clock_us = clock_us or (lambda: time.monotonic() * 1e6)
        self._offset_us = self._skipped_lag_us = math.inf
        self._fruitless_skips = 0

    def observe(self, t_us: int) -> None:
        self._offset_us = min(self._offset_us, self._clock_us() - t_us)

    def lag_us(self, t_us: int) -> float:
        return self._clock_us() - self._offset_us - t_us

    def deadline(self, after_us: int) -> Overdue:
        due_us = self._clock_us() + after_us
        return lambda: self._clock_us() > due_us

    def should_skip(self, t_us: int, allowed_us: int) -> bool:
        lag_us = self.lag_us(t_us)
        self._fruitless_skips = self._fruitless_skips + 1 if lag_us > self._skipped_lag_us - allowed_us / 10 else 0
        if self._fruitless_skips >= _MAX_FRUITLESS_SKIPS:
            # Skipping gains nothing, so no queue is waiting: the stream itself has paused or its clock runs slow.
            self._offset_us = self._offset_us + lag_us
            lag_us = 0
        self._skipped_lag_us = lag_us if lag_us > allowed_us else math.inf
        return lag_us > allowed_us
