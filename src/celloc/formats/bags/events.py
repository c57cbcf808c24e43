"""A topic of events, read lazily through the bag's index."""

import bisect
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.bags import clock
from celloc.formats.bags.files import FOREVER_NS, Message
from celloc.formats.bags.packets import EventDecoder, EventMessage
from celloc.formats.bags.storage import Bag, release
from celloc.formats.parts import decoding
from celloc.formats.recording import NO_EVENTS, EventRecording, jump_back
from celloc.formats.strays import DISORDER_US, FAR_US, MOST_STRAYS, find_strays
from celloc.formats.times import from_nanoseconds

_BLOCK_NS = 50_000_000
_BLOCKS_A_SECOND = 10**9 // _BLOCK_NS
_READINGS_A_SECOND = 30
_MESSAGES_TO_TELL_THE_CLOCK = 9
_EVT3_MEMORY_BYTES = 1 << 16
_EVT3_MEMORY_BLOCKS = (1, 4, 20, 100)


class _Next(NamedTuple):
    """The first block with a message, from some block on, and about the time of that message's events."""

    block: int
    t_us: int


class _Decoded(NamedTuple):
    """A block's events as the sensor timed them, and what its messages say of the clocks."""

    events: Events
    readings: list[clock.Reading]


class BagRecording(EventRecording):
    """A block is what the recorder received in 50 ms. Its events come out the same whatever was read before it."""

    def __init__(self, bag: Bag, topic: str) -> None:
        super().__init__(bag.path, None)
        self.name = topic
        self._bag = bag
        self._start_ns, end_ns = bag.span_ns(topic)
        self._count = (end_ns - self._start_ns) // _BLOCK_NS + 1
        self._messages = lru_cache(4)(self._read_messages)
        self._decoded = lru_cache(2)(self._decode)
        self._events = lru_cache(6)(self._read_events)
        self._next = lru_cache(4096)(self._find_next)
        self._reading = lru_cache(64)(self._read_clock)
        self.resources.callback(self._let_go)
        with decoding("bag"):
            first = first_event_message(bag, topic)
            self.size = first.size
            self._on_ros_clock = first.is_array and self._arrays_are_on_ros_clock()
            # These drivers time their IMU by the sensor's clock too.
            self._may_time_an_imu = first.is_array or first.encoding.startswith("libcaer")

    def imu_times(self, stamps_us: Array, received_us: Array) -> Array:
        """The stamps of the camera's own IMU, moved as the events' times are if they are on the same clock."""
        if self._on_ros_clock or not self._may_time_an_imu:
            return stamps_us
        with decoding("bag"):
            seconds = (received_us - self._start_ns // 1000) // 10**6
            known = {
                second: each for second in np.unique(seconds[seconds >= 0]).tolist() if (each := self._reading(second))
            }
        if not known:
            return stamps_us
        sensor_us, offsets_us = np.array([(each.sensor_us, each.offset_us) for each in known.values()]).T
        apart = stamps_us[np.searchsorted(seconds, list(known))] - sensor_us
        if np.median(np.abs(apart)) > 2 * clock.OTHER_CLOCK_US or (np.diff(sensor_us) <= 0).any():
            return stamps_us
        drift = np.interp(stamps_us, sensor_us, offsets_us - offsets_us[0])
        return stamps_us + offsets_us[0] + np.rint(drift).astype(np.int64)

    def _let_go(self) -> None:
        for cache in (self._messages, self._decoded, self._events):
            cache.cache_clear()
        release(self._bag)
        del self._bag

    def _span(self) -> tuple[int, int]:
        with decoding("bag"):
            first = next(filter(len, map(self._events, self._filled(0))), None)
            if first is None:
                raise InputError(NO_EVENTS)
            end = self._count
            while True:
                end = bisect.bisect_left(range(end), end, key=lambda block: self._next(block).block) - 1
                if len(last := self._events(end)):
                    break
        if last.t_us[-1] < first.t_us[0]:
            raise jump_back(int(first.t_us[0] - last.t_us[-1]), int(last.t_us[-1]))
        return int(first.t_us[0]), int(last.t_us[-1])

    def _blocks(self, start_us: int, end_us: int) -> Iterator[Events]:
        # Stamps are searched for, as they need not be near the recorder's times: a bag may be a recorded replay.
        with decoding("bag"):
            later = bisect.bisect_left(range(self._count), start_us - DISORDER_US, key=lambda at: self._next(at).t_us)
            latest_us = -FOREVER_NS
            for events in filter(len, map(self._events, self._filled(max(later - 1, 0)))):
                if events.t_us[0] >= end_us + DISORDER_US:
                    return
                if len(events) > MOST_STRAYS and events.t_us[-1] < latest_us - clock.OTHER_CLOCK_US:
                    raise jump_back(latest_us - int(events.t_us[0]), int(events.t_us[0]))
                yield events
                latest_us = int(events.t_us[-1])
                if latest_us >= end_us + DISORDER_US:
                    return

    def _filled(self, block: int) -> Iterator[int]:
        """The blocks that have messages, from this one on."""
        while (block := self._next(block).block) < self._count:
            yield block
            block += 1

    def _find_next(self, block: int) -> _Next:
        for stored in self._bag.messages(self.name, self._start_ns + block * _BLOCK_NS, most=1):
            message = _parse(self._bag, self.name, stored)
            t_us = message.stamp_us or message.received_us
            if self._on_ros_clock and message.data:
                # The middle one, since the first may be a stray.
                times = EventDecoder().decode(message).t_us
                t_us = int(np.median(times[:: len(times) // MOST_STRAYS + 1]))
            return _Next((stored[0] - self._start_ns) // _BLOCK_NS, t_us)
        return _Next(self._count, FOREVER_NS)

    def _read_messages(self, first: int, end: int) -> list[EventMessage]:
        stored = self._bag.messages(self.name, self._start_ns + first * _BLOCK_NS, self._start_ns + end * _BLOCK_NS)
        return [_parse(self._bag, self.name, each) for each in stored]

    def _decoder_for(self, block: int) -> EventDecoder:
        """One that has seen enough of what came before."""
        earlier: list[EventMessage] = []
        if self._messages(block, block + 1)[0].encoding == "evt3":
            runs = (self._messages(max(block - back, 0), block) for back in _EVT3_MEMORY_BLOCKS)
            seen_bytes = 0
            for message in reversed(next(filter(None, runs), [])):
                earlier.insert(0, message)
                seen_bytes += len(message.data)
                if seen_bytes >= _EVT3_MEMORY_BYTES:
                    break
        decoder = EventDecoder()
        for message in earlier:
            decoder.skip(message)
        return decoder

    def _decode(self, block: int) -> _Decoded:
        messages = self._messages(block, block + 1)
        pieces = list(map(self._decoder_for(block).decode, messages))
        events = Events.concatenate(pieces) if len(pieces) > 1 else pieces[0]
        strays = self._find_strays(block, events.t_us)
        if strays is not None:
            self._count_strays(block, int(strays.sum()))
            events = events[~strays]
            own_strays = np.split(strays, np.cumsum([len(piece) for piece in pieces[:-1]], dtype=int))
            pieces = [piece[~own] for piece, own in zip(pieces, own_strays, strict=True)]
        timed = [] if self._on_ros_clock else zip(messages, pieces, strict=True)
        return _Decoded(events, [clock.Reading.of(message, piece) for message, piece in timed if len(piece)])

    def _find_strays(self, block: int, t_us: Array) -> Array | None:
        """At a block's ends, or where they are its majority, strays show only against the blocks beside it."""
        if not len(t_us):
            return None
        strays = self._far_ahead(block, t_us) | self._far_behind(block, t_us)
        if not strays.any():
            return find_strays(t_us)
        if (others := find_strays(t_us[~strays])) is not None:
            strays[~strays] = others
        return strays

    def _far_ahead(self, block: int, t_us: Array) -> Array:
        """Of the next two blocks, as either may be astray itself. Those left from the last run may be many."""
        none = np.zeros(len(t_us), bool)
        following = self._next(block + 1)
        if not self._on_ros_clock or int(t_us.max()) - FAR_US <= following.t_us:
            return none
        ahead = t_us - FAR_US > max(following.t_us, self._next(following.block + 1).t_us)
        return ahead if block < _BLOCKS_A_SECOND or np.count_nonzero(ahead) <= MOST_STRAYS else none

    def _far_behind(self, block: int, t_us: Array) -> Array:
        """The first few events, if a leap follows them that the previous block does not account for."""
        behind = np.zeros(len(t_us), bool)
        opening = t_us[: min(MOST_STRAYS, len(t_us) - 1) + 1]
        leaps = np.flatnonzero(np.diff(opening) > FAR_US)
        if not len(leaps) or opening[leaps[0] + 1] > t_us[-1]:
            return behind
        count = leaps[0] + 1
        previous = self._next(max(block - 1, 0))
        if block == self._next(0).block:
            behind[:count] = opening[count] - opening[count - 1] > clock.OTHER_CLOCK_US
        elif self._on_ros_clock and previous.block < block:
            behind[:count] = opening[:count] < previous.t_us - DISORDER_US
        return behind

    def _read_events(self, block: int) -> Events:
        events, readings = self._decoded(block)
        if readings:
            second = block // _BLOCKS_A_SECOND
            around = [reading for near in range(max(second - 1, 0), second + 2) if (reading := self._reading(near))]
            t_us = clock.ros_times(events.t_us, clock.least_delayed(readings), around)
            events = Events(t_us, events.x, events.y, events.on)
        return events.in_order()

    def _read_clock(self, second: int) -> clock.Reading | None:
        # The last moments of a topic have too few messages to tell a delay from the clock.
        if second and self._next(second * _BLOCKS_A_SECOND + _BLOCKS_A_SECOND // 2).block == self._count:
            return None
        found: list[clock.Reading] = []
        for block in self._filled(second * _BLOCKS_A_SECOND):
            if block >= (second + 1) * _BLOCKS_A_SECOND or len(found) >= _READINGS_A_SECOND:
                break
            found += self._decoded(block).readings
        return clock.least_delayed(found) if found else None

    def _arrays_are_on_ros_clock(self) -> bool:
        messages = (_parse(self._bag, self.name, stored) for stored in self._bag.stream(self.name))
        filled = islice((message for message in messages if message.data), _MESSAGES_TO_TELL_THE_CLOCK)
        votes = [clock.is_on_ros_clock(message, EventDecoder().decode(message)) for message in filled]
        if not votes:
            raise InputError(NO_EVENTS)
        return votes.count(True) >= votes.count(False)


def first_event_message(bag: Bag, topic: str) -> EventMessage:
    with decoding("bag"):
        return _parse(bag, topic, bag.messages(topic, most=1)[0])


def _parse(bag: Bag, topic: str, stored: Message) -> EventMessage:
    received_ns, data = stored
    return EventMessage.parse(data, bag.topics[topic], from_nanoseconds(received_ns), bag.is_ros1)
