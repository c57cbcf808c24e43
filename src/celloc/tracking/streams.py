"""The little that a tracker remembers of its events, its IMU and its odometry."""

from copy import copy

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.trajectory import Trajectory

MAX_DISORDER_US = 200_000
_NEVER = int(np.iinfo(np.int64).min // 2)


class StreamClock:
    """The latest time that a stream has shown."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.latest_us = _NEVER
        self.may_restart = False

    def readings(self, t_us: Array) -> Array:
        """The clock after each of these times. Refuses a jump back, and changes nothing."""
        if t_us[0] >= self.latest_us and (t_us[1:] >= t_us[:-1]).all():
            return t_us
        readings = np.maximum.accumulate(t_us)
        if not self.restarts(int(t_us[0])):
            np.maximum(readings, self.latest_us, out=readings)
        worst = np.argmax(readings - t_us)
        if readings[worst] - t_us[worst] > MAX_DISORDER_US:
            raise InputError(
                f"The clock of the {self._name} jumped back, from {readings[worst] / 1e6:.6f} s to "
                f"{t_us[worst] / 1e6:.6f} s. If it has restarted, call reset() with a guess on the new clock."
            )
        return readings

    def restarts(self, t_us: int) -> bool:
        return self.may_restart and t_us < self.latest_us - MAX_DISORDER_US

    def move_to(self, t_us: int) -> None:
        self.latest_us = t_us
        self.may_restart = False


class Timeline:
    """Columns in order of time, the first of which is the time. What is added is copied; what is read is a view."""

    def __init__(self, name: str, *empty_columns: Array) -> None:
        self.clock = StreamClock(name)
        self._storage = [np.zeros(0, np.int64), *empty_columns]
        self._start = self._stop = 0
        self._read_until_us = _NEVER

    def __len__(self) -> int:
        return self._stop - self._start

    @property
    def t_us(self) -> Array:
        return self._storage[0][self._start : self._stop]

    def admit(self, t_us: Array, latest_us: int) -> None:
        """Move the clock to the last of its `readings` of these times. If it has restarted, forget the old stream."""
        if self.clock.restarts(int(t_us[0])):
            self._start = self._stop
            self._read_until_us = _NEVER
        self.clock.move_to(latest_us)

    def extend(self, *columns: Array) -> None:
        count = len(columns[0])
        if not count:
            return
        if self._stop + count > len(self._storage[0]) or columns[0].min() < self._read_until_us:
            self._reallocate(count)
        first_changed = self._start + int(np.searchsorted(self.t_us, columns[0].min(), side="right"))
        for stored, column in zip(self._storage, columns, strict=True):
            stored[self._stop : self._stop + count] = column
        self._stop += count
        tail = slice(first_changed, self._stop)
        times = self._storage[0][tail]
        if (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
            for stored in self._storage:
                stored[tail] = stored[tail][order]

    def forget_before(self, t_us: int) -> None:
        """One earlier row stays, to interpolate from."""
        self._start += max(int(np.searchsorted(self.t_us, t_us)) - 1, 0)

    def between(self, start_us: int, end_us: int) -> list[Array]:
        """The rows in [start, end). They stay as they are, even if late ones are added among them."""
        self._read_until_us = max(self._read_until_us, end_us)
        return self._rows(*np.searchsorted(self.t_us, [start_us, end_us]))

    def around(self, start_us: int, end_us: int) -> list[Array]:
        """The rows from the last at or before the start to the first at or after the end, as far as there are any."""
        first = max(int(np.searchsorted(self.t_us, start_us, side="right")) - 1, 0)
        return self._rows(first, min(int(np.searchsorted(self.t_us, end_us)) + 1, len(self)))

    def _rows(self, first: int, stop: int) -> list[Array]:
        return [stored[self._start + first : self._start + stop] for stored in self._storage]

    def _reallocate(self, room: int) -> None:
        """Into new arrays, so that the views that a match is working on stay as they are."""
        held = self._rows(0, len(self))
        capacity = 3 * (len(self) + room) // 2
        self._start, self._stop = 0, len(self)
        self._storage = []
        # Each old column is let go of before the next is copied.
        while held:
            self._storage.append(np.empty((capacity, *held[0].shape[1:]), held[0].dtype))
            self._storage[-1][: self._stop] = held.pop(0)


class Streams:
    """What tracks read. Any number of them may share it."""

    def __init__(self, T_imu_camera: Array | None = None) -> None:
        self.events = Timeline("events", np.zeros(0, np.uint16), np.zeros(0, np.uint16), np.zeros(0, bool))
        self.imu = Timeline("IMU", np.zeros((0, 6)))
        """The gyro's readings, then the accelerometer's, in the IMU's axes."""
        self.odometry = Timeline("odometry", np.zeros((0, 4, 4)))
        self.T_imu_camera = np.eye(4) if T_imu_camera is None else T_imu_camera

    def snapshot(self) -> "Streams":
        """What they hold now, for another thread to read while these go on. No rows are copied."""
        frozen = copy(self)
        frozen.events, frozen.imu, frozen.odometry = map(copy, (self.events, self.imu, self.odometry))
        return frozen

    def follow(self, other: "Streams") -> None:
        """Show the other's rows from now on."""
        self.events = other.events
        self.imu = other.imu
        self.odometry = other.odometry

    def events_between(self, start_us: int, end_us: int) -> Events:
        t_us, x, y, on = self.events.between(start_us, end_us)
        return Events(t_us, x, y, on, end_us)

    def odometry_around(self, start_us: int, end_us: int) -> Trajectory:
        t_us, poses = self.odometry.around(start_us, end_us)
        return Trajectory(t_us, poses)
