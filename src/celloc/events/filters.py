"""Noise filters on bursts: runs of one pixel's events that share a polarity and follow each other closely."""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import Events

BURST_GAP_US = 10_000


def contrast_filter(events: Events, width: int, height: int) -> Events:
    """Keep only the second event of each burst: lone events are noise, and later ones are an edge's trail."""
    return _keep_place(events, width, height, 2)


def trail_filter(events: Events, width: int, height: int) -> Events:
    """Keep only the first event of each burst."""
    return _keep_place(events, width, height, 1)


def _keep_place(events: Events, width: int, height: int, place: int) -> Events:
    events.check_fits(width, height)
    events = events.in_order()
    kept = np.empty(len(events), np.int64)
    latest = np.zeros((height, width), np.int64)
    count = _find_place(kept, latest, events.t_us, events.x, events.y, events.on, place)
    return events[kept[:count]]


@compiled
def _find_place(kept: Array, latest: Array, t_us: Array, x: Array, y: Array, on: Array, place: int) -> int:
    """`latest` packs a pixel's last event into one number, to miss the cache once: time, polarity, place (0 to 3)."""
    count = 0
    for i in range(len(t_us)):
        now, polarity, before = t_us[i] - t_us[0], np.int64(on[i]), latest[y[i], x[i]]
        continues = ((before >> 2 & 1) == polarity) & (now - (before >> 3) <= BURST_GAP_US)
        here = min((before & 3) * continues + 1, 3)
        latest[y[i], x[i]] = now << 3 | polarity << 2 | here
        kept[count] = i
        count += here == place
    return count
