"""The little that a tracker remembers of its two streams."""

from bisect import bisect_left, bisect_right

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.trajectory import Trajectory

MAX_DISORDER_US = 200_000
_ODOMETRY_KEPT_US = 5_000_000
_NEVER = int(np.iinfo(np.int64).min // 2)


class StreamClock:
    """The latest time that a stream has shown."""

    def __init__(self, name: str) -> None:
        self._name, self._latest_us = name, _NEVER
        self.may_restart = False

    def readings(self, t_us: Array) -> Array:
        """The clock after each of these times. Refuses a jump back, and changes nothing."""
        if t_us[0] >= self._latest_us and (t_us[1:] >= t_us[:-1]).all():
            return t_us
        readings = np.maximum.accumulate(t_us)
        if not self.restarts(int(t_us[0])):
            np.maximum(readings, self._latest_us, out=readings)
        worst = np.argmax(readings - t_us)
        if readings[worst] - t_us[worst] > MAX_DISORDER_US:
            raise InputError(
                f"The clock of the {self._name} jumped back, from {readings[worst] / 1e6:.6f} s to "
                f"{t_us[worst] / 1e6:.6f} s. If it has restarted, call reset() with a guess on the new clock."
            )
        return readings

    def restarts(self, t_us: int) -> bool:
        return self.may_restart and t_us < self._latest_us - MAX_DISORDER_US

    def move_to(self, t_us: int) -> None:
        self._latest_us, self.may_restart = t_us, False


class EventBuffer:
    """The events that windows to come will need."""

    def __init__(self) -> None:
        self._packets: list[Events] = []

    def add(self, events: Events, next_end_us: int) -> None:
        needed = events.t_us >= next_end_us - WINDOW_US
        if needed.any():
            # Either way copies, which matters: drivers fill the same arrays again.
            self._packets.append(Events.concatenate([events]) if needed.all() else events[needed])

    def window(self, end_us: int) -> Events:
        held = (self._packets[0] if len(self._packets) == 1 else Events.concatenate(self._packets)).in_order()
        self._packets = [held]
        return held.between(end_us - WINDOW_US, end_us)

    def trim(self, next_end_us: int) -> None:
        packets, self._packets = self._packets, []
        for packet in packets:
            self.add(packet, next_end_us)


class OdometryBuffer:
    def __init__(self) -> None:
        self._t_us: list[int] = []
        self._poses: list[Array] = []

    def add(self, t_us: int, T_odom_camera: Array) -> None:
        place = bisect_right(self._t_us, t_us)
        self._t_us.insert(place, t_us)
        self._poses.insert(place, T_odom_camera)

    def around(self, previous_us: int, t_us: int) -> Trajectory:
        """The poses that a step needs. Some older ones stay, for odometry that arrives later than the events."""
        old = max(bisect_left(self._t_us, previous_us - _ODOMETRY_KEPT_US) - 1, 0)
        del self._t_us[:old], self._poses[:old]
        end = bisect_left(self._t_us, t_us) + 1
        return Trajectory(np.array(self._t_us[:end], np.int64), np.array(self._poses[:end]).reshape(-1, 4, 4))
