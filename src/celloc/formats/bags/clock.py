"""Putting a sensor's own time on the ROS clock.

A packet's stamp says when it arrived, which is its first event's time plus a delay that is never negative. The least
delayed packets therefore show the offset between the two clocks. It is measured anew each second, to follow drift.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.formats.bags.packets import Packet
from celloc.formats.events.evt import EVT3_PERIOD_US

# Not the very least, which one wrong stamp could set.
_LEAST_DELAYED = 0.1
_MAX_DRIFT_US = 500_000
_SAME_CLOCK_US = 1000


@dataclass(frozen=True)
class Reading:
    """At `ros_us`, the ROS clock was `offset_us` ahead of the sensor's."""

    ros_us: int
    offset_us: int


def readings(packets: Sequence[Packet], decoded: Sequence[Events]) -> list[Reading]:
    return [_reading(packet, events) for packet, events in zip(packets, decoded, strict=True) if len(events)]


def least_delayed(found: Sequence[Reading]) -> Reading:
    ordered = sorted((Reading(each.ros_us, _unwrapped(each, found[0])) for each in found), key=lambda r: r.offset_us)
    return ordered[int(_LEAST_DELAYED * len(ordered))]


def ros_times(sensor_us: Array, own: Reading, around: Sequence[Reading]) -> Array:
    """`own` was read from these events' packets; `around` were read more carefully, before and after them."""
    offsets = {each.ros_us: _unwrapped(each, own) - own.offset_us for each in around}
    # A reading that is far from theirs lies beyond a reset of one of the clocks.
    known = sorted((time - offset, offset) for time, offset in offsets.items() if abs(offset) < _MAX_DRIFT_US)
    roughly = sensor_us + own.offset_us
    if not known:
        return roughly
    times, corrections = np.array(known).T
    return roughly + np.rint(np.interp(roughly, times, corrections)).astype(np.int64)


def _reading(packet: Packet, events: Events) -> Reading:
    stamp_us, first_us, last_us = packet.stamp_us or packet.received_us, int(events.t_us[0]), int(events.t_us[-1])
    offset_us = stamp_us - ((packet.base_ns + 500) // 1000 if packet.encoding == "mono" else first_us)
    # libcaer hands over 10 ms of events at once, so its stamp is late by that. The recorder's time bounds the last
    # event more tightly, unless a converter has merely copied the stamp into it.
    recorded_live = packet.received_us > stamp_us or abs(packet.received_us - last_us) < _SAME_CLOCK_US
    if packet.encoding.startswith("libcaer") and recorded_live:
        offset_us = min(offset_us, packet.received_us - last_us)
    return Reading(first_us + offset_us, offset_us)


def _unwrapped(reading: Reading, like: Reading) -> int:
    """Its offset, without the whole turns of an EVT 3 clock by which it differs from that of `like`."""
    return reading.offset_us - round((reading.offset_us - like.offset_us) / EVT3_PERIOD_US) * EVT3_PERIOD_US
