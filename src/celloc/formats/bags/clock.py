"""Putting a sensor's own time on the ROS clock.

A message's stamp says when it arrived, which is its first event's time plus a delay that is never negative. The least
delayed messages therefore show the offset between the two clocks. It is measured anew all along, to follow drift.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import Events
from celloc.formats.bags.packets import EventMessage
from celloc.formats.events.evt import EVT3_PERIOD_US
from celloc.formats.times import from_nanoseconds

OTHER_CLOCK_US = 1_000_000
MAX_DRIFT_US = 500_000
# Not the very least, which one wrong stamp could set.
_LEAST_DELAYED = 0.1
_SAME_CLOCK_US = 1000
_LIVE_MEMORY_US = 2_000_000
# Once there are a few readings, one in 10 ms is enough.
_FEW_READINGS = 20
_READING_STEP_US = 10_000


@dataclass(frozen=True)
class Reading:
    """At `ros_us`, the ROS clock was `offset_us` ahead of the sensor's."""

    ros_us: int
    offset_us: int

    @classmethod
    def of(cls, message: EventMessage, events: Events) -> "Reading":
        stamp_us = message.stamp_us or message.received_us
        first_us = int(events.t_us[0])
        last_us = int(events.t_us[-1])
        offset_us = stamp_us - (from_nanoseconds(message.time_base_ns) if message.encoding == "mono" else first_us)
        # libcaer hands over 10 ms of events at once, so its stamp is late by that. The time of arrival bounds the last
        # event more tightly, unless a converter has merely copied the stamp into it.
        recorded_live = message.received_us > stamp_us or abs(message.received_us - last_us) < _SAME_CLOCK_US
        if message.encoding.startswith("libcaer") and recorded_live:
            offset_us = min(offset_us, message.received_us - last_us)
        return cls(first_us + offset_us, offset_us)

    @property
    def sensor_us(self) -> int:
        return self.ros_us - self.offset_us


class SensorClock:
    """For a live stream, from the messages of the last two seconds. It starts afresh when either clock is reset."""

    def __init__(self) -> None:
        self._readings: deque[Reading] = deque()
        self._latest_us: int | None = None
        self.offset_us = 0
        """What was last added to the sensor's times. An IMU that shares the sensor's clock needs the same."""

    def to_host(self, events: Events, received_us: int) -> Events:
        """A driver's packet of events, moved to the clock on which it arrived at `received_us`."""
        if not len(events):
            return events
        return self.follow(events, Reading(int(received_us), int(received_us) - int(events.t_us[-1])))

    def follow(self, events: Events, reading: Reading) -> Events:
        self._remember(reading)
        self.offset_us = least_delayed([reading, *self._readings]).offset_us
        t_us = events.t_us + self.offset_us
        # A better offset must not put events before those that were handed out already.
        if self._latest_us is not None and 0 < self._latest_us - t_us[0] < MAX_DRIFT_US:
            np.maximum(t_us, self._latest_us, out=t_us)
        self._latest_us = int(t_us[-1])
        return Events(t_us, events.x, events.y, events.on)

    def _remember(self, reading: Reading) -> None:
        readings = self._readings
        if readings:
            sensor_step = reading.sensor_us - readings[-1].sensor_us
            if min(sensor_step, reading.ros_us - readings[-1].ros_us) < -MAX_DRIFT_US:
                readings.clear()
            elif len(readings) > _FEW_READINGS and sensor_step < _READING_STEP_US:
                return
        readings.append(reading)
        while reading.sensor_us - readings[0].sensor_us > _LIVE_MEMORY_US:
            readings.popleft()


def is_on_ros_clock(message: EventMessage, events: Events) -> bool:
    """Most drivers of arrays stamp each event with ROS time, but some leave the sensor's. Not all events need agree."""
    if not message.is_array:
        return False
    return not message.stamp_us or bool(np.abs(events.t_us - message.stamp_us).min() < OTHER_CLOCK_US)


def least_delayed(readings: Sequence[Reading]) -> Reading:
    """In the turn of an EVT 3 clock that the first of them is in."""
    offsets = _unwrapped(np.array([each.offset_us for each in readings]), readings[0])
    chosen = np.argsort(offsets, kind="stable")[int(_LEAST_DELAYED * len(readings))]
    return Reading(readings[chosen].ros_us, int(offsets[chosen]))


def ros_times(sensor_us: Array, own: Reading, around: Sequence[Reading]) -> Array:
    """`own` was read from these events' messages; `around` were read more carefully, before and after them."""
    corrections = {each.ros_us: _unwrapped(np.array(each.offset_us), own) - own.offset_us for each in around}
    # A reading that is far from theirs lies beyond a reset of one of the clocks.
    known = sorted((time - change, change) for time, change in corrections.items() if abs(change) < MAX_DRIFT_US)
    if not known:
        return sensor_us + own.offset_us
    times, changes = np.array(known).T
    ros_us = np.empty_like(sensor_us)
    _add_interpolated(ros_us, sensor_us, own.offset_us, np.ascontiguousarray(times), np.ascontiguousarray(changes))
    return ros_us


@compiled
def _add_interpolated(ros_us: Array, sensor_us: Array, offset_us: int, times: Array, changes: Array) -> None:
    """`np.interp` with its casts and sums takes as long as decoding the events."""
    slopes = np.zeros(len(times))
    for k in range(len(times) - 1):
        slopes[k] = (changes[k + 1] - changes[k]) / max(times[k + 1] - times[k], 1)
    for i in range(len(sensor_us)):
        roughly = sensor_us[i] + offset_us
        k = len(times) - 1
        while k and roughly < times[k]:
            k -= 1
        ros_us[i] = roughly + changes[k] + round(slopes[k] * max(roughly - times[k], 0))


def _unwrapped(offsets_us: Array, like: Reading) -> Array:
    """Without the whole turns of an EVT 3 clock by which they differ from the offset of `like`."""
    turns = np.rint((offsets_us - like.offset_us) / EVT3_PERIOD_US).astype(np.int64)
    return offsets_us - turns * EVT3_PERIOD_US
