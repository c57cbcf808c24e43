"""A window of events as an image."""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import WINDOW_US, Events

SURFACE_CHANNELS = 3
_RECENT_SHARE = 0.12
_SHORTEST_WINDOW_US = 15_000
_TIMED_EVENTS = 4096
# While events are added, a pixel is one 32-bit word, so that a large sensor stays in the processor's cache: its count
# in the lowest byte, its latest time in the next, and above those the sum of its events' recency.
_ONE_RECENT_EVENT = 256
_PIECE = 1024
_OUTSIDE = 256
_TIMES = np.arange(256)
_RECENCY = np.round(_ONE_RECENT_EVENT * np.exp((_TIMES - 255) / 255 / _RECENT_SHARE)).astype(np.int64)
_COUNT_SHADES = np.round(255 * _TIMES / (_TIMES + 2)).astype(np.uint8)
_SUMS = np.arange(1 << 16) / _ONE_RECENT_EVENT
_RECENCY_SHADES = np.round(255 * _SUMS / (_SUMS + 0.7)).astype(np.uint8)


def time_surfaces(
    events: Events, width: int, height: int, events_per_pixel: float | None = None, lead_us: int = 0
) -> Array:
    """(2, height, width, 3) uint8, ON first, from the window that ends `lead_us` before `events.end_us`.

    The channels are the latest event's time, the number of events, and the number of recent ones. Counts saturate,
    so a hot pixel weighs no more than a strong edge. The order of the events does not matter.

    Fast motion fires many events and smears them, so `events_per_pixel` shortens the window to about that many.
    """
    events.check_fits(width, height)
    words = np.zeros((2, height, width), np.uint32)
    window_us = WINDOW_US if events_per_pixel is None else _window_us(events, events_per_pixel * width * height)
    start_us = events.end_us - lead_us - window_us
    _accumulate(words, events.t_us, events.x, events.y, events.on, start_us, window_us, _RECENCY)
    surfaces = np.empty((*words.shape, SURFACE_CHANNELS), np.uint8)
    _unpack(surfaces.ravel(), words.ravel(), _COUNT_SHADES, _RECENCY_SHADES)
    return surfaces


def _window_us(events: Events, count: float) -> int:
    """How far back the latest `count` events reach."""
    if len(events) <= count:
        return WINDOW_US
    ages_us = events.end_us - events.t_us[:: max(1, len(events) // _TIMED_EVENTS)]
    return int(np.clip(np.quantile(ages_us, count / len(events)), _SHORTEST_WINDOW_US, WINDOW_US))


@compiled
def _accumulate(
    words: Array, t_us: Array, x: Array, y: Array, on: Array, start_us: int, window_us: int, recency: Array
) -> None:
    """Two loops over each piece: with less to do in the second, more of its cache misses overlap."""
    flat = words.reshape(-1)
    height, width = words.shape[1:]
    pixels = np.empty(_PIECE, np.uint32)
    times = np.empty(_PIECE, np.uint32)
    for first in range(0, len(t_us), _PIECE):
        count = min(_PIECE, len(t_us) - first)
        ts = t_us[first:]
        xs = x[first:]
        ys = y[first:]
        ons = on[first:]
        for i in range(count):
            since = ts[i] - start_us
            pixels[i] = ((1 - np.int32(ons[i])) * np.int32(height) + np.int32(ys[i])) * np.int32(width) + np.int32(
                xs[i]
            )
            shade = np.int32(np.float32(np.int32(since)) * np.float32(255 / window_us) + np.float32(0.5))
            times[i] = shade if (since >= 0) & (since < window_us) else _OUTSIDE
        for i in range(count):
            time = np.int64(times[i])
            if time != _OUTSIDE:
                word = int(np.int64(flat[pixels[i]]))
                events = min((word & 255) + 1, 255)
                latest = max(word >> 8 & 255, int(time))
                flat[pixels[i]] = min((word >> 16) + recency[time], 65535) << 16 | latest << 8 | events


@compiled
def _unpack(surfaces: Array, words: Array, count_shades: Array, recency_shades: Array) -> None:
    for i in range(len(words)):
        word = words[i]
        surfaces[3 * i] = word >> 8 & 255
        surfaces[3 * i + 1] = count_shades[np.uint8(word)]
        surfaces[3 * i + 2] = recency_shades[np.uint16(word >> 16)]
