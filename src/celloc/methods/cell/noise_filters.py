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
    brief = len(events) == 0 or events.t_us[-1] - events.t_us[0] < 1 << 28
    places = np.empty(len(events), np.uint8)
    latest = np.zeros((height, width), np.int32 if brief else np.int64)
    _find_places(places, latest, events.t_us, events.x, events.y, events.on)
    return events[np.flatnonzero(places == place)]


@compiled
def _find_places(places: Array, latest: Array, t_us: Array, x: Array, y: Array, on: Array) -> None:
    """`latest` packs a pixel's last event into one number, to miss the cache once: time, polarity, place (0 to 3)."""
    for i in range(len(t_us)):
        now = t_us[i] - t_us[0]
        polarity = np.int64(on[i])
        before = latest[y[i], x[i]]
        continues = ((before >> 2 & 1) == polarity) & (now - (before >> 3) <= BURST_GAP_US)
        places[i] = min((before & 3) * continues + 1, 3)
        latest[y[i], x[i]] = now << 3 | polarity << 2 | places[i]
