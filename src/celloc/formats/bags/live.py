"""A live topic of events, decoded and put on the ROS clock as a bag's is."""

import numpy as np

from celloc.events.packet import Events
from celloc.formats.bags.clock import Reading, SensorClock, is_on_ros_clock
from celloc.formats.bags.packets import EventDecoder, EventMessage
from celloc.formats.strays import FAR_US, find_strays

_FARTHEST_FROM_STAMP_US = 2_000_000


class EventStream:
    """One camera's messages, in their order, to events on the clock of their stamps. Stray events are left out."""

    def __init__(self) -> None:
        self.clock = SensorClock()
        self.stray_count = 0
        self._decoder = EventDecoder()
        self._on_ros_clock = False
        self._latest_us: int | None = None

    def push(self, message: EventMessage) -> Events:
        events = decoded = self._decoder.decode(message)
        if len(events) and not self._on_ros_clock:
            self._on_ros_clock = is_on_ros_clock(message, events)
        if self._on_ros_clock and message.stamp_us:
            is_far = np.abs(events.t_us - message.stamp_us) > _FARTHEST_FROM_STAMP_US
            events = events[~is_far] if is_far.any() else events
        strays = find_strays(events.t_us)
        events = (events if strays is None else events[~strays]).in_order()
        # If all of a message is in the past, a clock was reset.
        if self._latest_us is not None and len(events) and events.t_us[-1] >= self._latest_us:
            events = events[int(np.searchsorted(events.t_us, self._latest_us - FAR_US)) :]
        if len(events):
            self._latest_us = int(events.t_us[-1])
        self.stray_count += len(decoded) - len(events)
        if self._on_ros_clock or not len(events):
            return events
        return self.clock.follow(events, Reading.of(message, events))
