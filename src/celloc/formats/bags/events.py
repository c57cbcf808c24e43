"""A topic of events, read lazily through the bag's index."""

import bisect
from collections.abc import Iterator
from functools import lru_cache

from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.bags import clock
from celloc.formats.bags.packets import ARRAY, Packet, decode, parse
from celloc.formats.bags.storage import FOREVER_NS, Bag
from celloc.formats.parts import decoding
from celloc.formats.recording import DISORDER_US, NO_EVENTS, EventRecording

_BLOCK_NS = 50_000_000
_BLOCKS_A_SECOND = 10**9 // _BLOCK_NS
_READINGS_A_SECOND = 30
_OTHER_CLOCK_US = 1_000_000
_EVT3_MEMORY_BYTES = 1 << 16
_EVT3_MEMORY_BLOCKS = (1, 4, 20, 100)


class BagRecording(EventRecording):
    """A block is what the recorder received in 50 ms. Its events come out the same whatever was read before it."""

    def __init__(self, bag: Bag, topic: str) -> None:
        self.path, self.name, self._bag = bag.path, topic, bag
        self._start_ns, end_ns = bag.span_ns(topic)
        self._count = (end_ns - self._start_ns) // _BLOCK_NS + 1
        self._packets, self._events = lru_cache(4)(self._read_packets), lru_cache(6)(self._read_events)
        self._next, self._reading = lru_cache(4096)(self._find_next), lru_cache(64)(self._read_clock)
        with decoding("bag"):
            first = parse(bag, topic, bag.messages(topic, most=1)[0])
            self.size, self._is_array, self._on_ros_clock = first.size, first.encoding == ARRAY, False
            self._on_ros_clock = self._is_array and self._array_is_on_ros_clock()
            self._next.cache_clear()

    def _span(self) -> tuple[int, int]:
        with decoding("bag"):
            first = next(filter(len, map(self._events, self._filled(0))), None)
            if first is None:
                raise InputError(NO_EVENTS)
            end = self._count
            while True:
                end = bisect.bisect_left(range(end), end, key=lambda block: self._next(block)[0]) - 1
                if len(last := self._events(end)):
                    return int(first.t_us[0]), int(last.t_us[-1])

    def _blocks(self, start_us: int, end_us: int) -> Iterator[Events]:
        # Stamps are searched for, as they need not be near the recorder's times: a bag may be a recorded replay.
        with decoding("bag"):
            later = bisect.bisect_left(range(self._count), start_us - DISORDER_US, key=lambda at: self._next(at)[1])
            for events in filter(len, map(self._events, self._filled(max(later - 1, 0)))):
                if events.t_us[0] >= end_us + DISORDER_US:
                    return
                yield events
                if events.t_us[-1] >= end_us + DISORDER_US:
                    return

    def _filled(self, block: int) -> Iterator[int]:
        """The blocks that have messages, from this one on."""
        while (block := self._next(block)[0]) < self._count:
            yield block
            block += 1

    def _find_next(self, block: int) -> tuple[int, int]:
        """The first block from this one on that has a message, and about when that message's events begin."""
        for received_ns, data in self._bag.messages(self.name, self._start_ns + block * _BLOCK_NS, most=1):
            packet = parse(self._bag, self.name, (received_ns, data))
            time_us = packet.stamp_us or packet.received_us
            if self._on_ros_clock and packet.data:
                time_us = int(decode([packet], [], self._bag.is_ros1)[0].t_us[0])
            return (received_ns - self._start_ns) // _BLOCK_NS, time_us
        return self._count, FOREVER_NS

    def _read_packets(self, first: int, end: int) -> list[Packet]:
        messages = self._bag.messages(self.name, self._start_ns + first * _BLOCK_NS, self._start_ns + end * _BLOCK_NS)
        return [parse(self._bag, self.name, message) for message in messages]

    def _on_sensor_clock(self, block: int) -> tuple[list[Packet], list[Events]]:
        packets, earlier = self._packets(block, block + 1), list[Packet]()
        if packets[0].encoding == "evt3":
            runs = (self._packets(max(block - back, 0), block) for back in _EVT3_MEMORY_BLOCKS)
            for packet in reversed(next(filter(None, runs), [])):
                if sum(len(each.data) for each in earlier) >= _EVT3_MEMORY_BYTES:
                    break
                earlier.insert(0, packet)
        return packets, decode(packets, earlier, self._bag.is_ros1)

    def _read_events(self, block: int) -> Events:
        packets, decoded = self._on_sensor_clock(block)
        events = Events.concatenate(decoded)
        if len(events) and not self._on_ros_clock:
            second = block // _BLOCKS_A_SECOND
            around = [reading for near in range(max(second - 1, 0), second + 2) if (reading := self._reading(near))]
            events.t_us = clock.ros_times(events.t_us, clock.least_delayed(clock.readings(packets, decoded)), around)
        return events.in_order()

    def _read_clock(self, second: int) -> clock.Reading | None:
        # The last moments of a topic have too few packets to tell a delay from the clock.
        if second and self._next(second * _BLOCKS_A_SECOND + _BLOCKS_A_SECOND // 2)[0] == self._count:
            return None
        found: list[clock.Reading] = []
        for block in self._filled(second * _BLOCKS_A_SECOND):
            if block >= (second + 1) * _BLOCKS_A_SECOND or len(found) >= _READINGS_A_SECOND:
                break
            found += clock.readings(*self._on_sensor_clock(block))
        return clock.least_delayed(found) if found else None

    def _array_is_on_ros_clock(self) -> bool:
        """Most drivers stamp each event with ROS time, but some leave the sensor's."""
        for block in self._filled(0):
            for packet, events in zip(*self._on_sensor_clock(block), strict=True):
                if len(events):
                    early, late = events.t_us[0] - _OTHER_CLOCK_US, events.t_us[-1] + _OTHER_CLOCK_US
                    return not packet.stamp_us or early < packet.stamp_us < late
        raise InputError(NO_EVENTS)
