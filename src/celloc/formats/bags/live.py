"""A live topic of events, decoded and put on the ROS clock as a bag's is."""

import numpy as np

from celloc.events.packet import Events
from celloc.formats.bags.clock import OTHER_CLOCK_US, Reading, SensorClock, is_on_ros_clock
from celloc.formats.bags.packets import EventDecoder, EventMessage
from celloc.formats.strays import find_strays


class EventStream:
    """One camera's messages, in their order, to events on the clock of their stamps. Stray events are left out."""

    def __init__(self) -> None:
        self.clock = SensorClock()
        self.stray_count = 0
        self._decoder = EventDecoder()
        self._on_ros_clock = False

    def push(self, message: EventMessage) -> Events:
        decoded = self._decoder.decode(message)
        strays = find_strays(decoded.t_us)
        events = (decoded if strays is None else decoded[~strays]).in_order()
        if len(events):
            self._on_ros_clock = self._on_ros_clock or is_on_ros_clock(message, events)
        if self._on_ros_clock and message.stamp_us:
            near = np.searchsorted(events.t_us, [message.stamp_us - OTHER_CLOCK_US, message.stamp_us + OTHER_CLOCK_US])
            events = events[slice(*near)]
        self.stray_count += len(decoded) - len(events)
        if self._on_ros_clock or not len(events):
            return events
        return self.clock.follow(events, Reading.of(message, events))
