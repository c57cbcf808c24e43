"""A window of events as an image."""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import WINDOW_US, Events

SURFACE_CHANNELS = 3
_AGE_BINS = 1024
_RECENT_US = 12_000
_RECENCY = np.exp(-np.arange(_AGE_BINS) * WINDOW_US / _AGE_BINS / _RECENT_US).astype(np.float32)


def time_surfaces(events: Events, width: int, height: int) -> Array:
    """(2, height, width, 3) float32 in [0, 1], ON first, from the window that ends at `events.end_us`.

    The channels are the latest event's time, the number of events, and the number of recent ones. Counts saturate,
    so a hot pixel weighs no more than a strong edge. The order of the events does not matter.
    """
    events.check_fits(width, height)
    surfaces = np.zeros((2, height, width, SURFACE_CHANNELS), np.float32)
    _accumulate(surfaces, events.t_us, events.x, events.y, events.on, events.end_us, _RECENCY)
    return surfaces


@compiled
def _accumulate(surfaces: Array, t_us: Array, x: Array, y: Array, on: Array, end_us: int, recency: Array) -> None:
    for i in range(len(t_us)):
        age = end_us - 1 - t_us[i]
        if 0 <= age < WINDOW_US:
            channel, row, column = 1 - np.int64(on[i]), y[i], x[i]
            latest = np.float32(1) - np.float32(age) * np.float32(1 / WINDOW_US)
            surfaces[channel, row, column, 0] = max(surfaces[channel, row, column, 0], latest)
            surfaces[channel, row, column, 1] += np.float32(0.5)
            surfaces[channel, row, column, 2] += recency[age * _AGE_BINS // WINDOW_US]
    pixels = surfaces.reshape(-1, SURFACE_CHANNELS)
    for i in range(len(pixels)):
        pixels[i, 1] /= np.float32(1) + pixels[i, 1]
        pixels[i, 2] /= np.float32(0.7) + pixels[i, 2]
