"""The paper's event image: each pixel's latest time, with the trails behind moving edges erased."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from celloc.arrays import Array, compiled
from celloc.events.packet import WINDOW_US, Events

_REACH = 6
_LANES = 16
# A patch's row of 13 is padded with rates of 0, so that it is whole vector registers.
_FADE_RATES = np.where(np.arange(_LANES) <= 2 * _REACH, 1 / 15, 0).astype(np.float32)
_MIN_ACTIVE_SHARE = 0.7


def sharp_surface(
    events: Events, width: int, height: int, only_newer: bool = False, clear_isolated: bool = False
) -> Array:
    """(2, height, width) float32 in [0, 1], ON first, from the window that ends at `events.end_us`.

    An event at time t lowers every value v in the 13x13 patch of its channel by (t - v) / 15; with `only_newer`,
    just those at least as new as its own pixel's.
    """
    events.check_fits(width, height)
    start_us = events.end_us - WINDOW_US
    events = events.in_order().between(start_us, events.end_us)
    padded = np.zeros((2, height + 2 * _REACH, width + _LANES), np.float32)
    _draw(padded, events.t_us, events.x, events.y, events.on, start_us, only_newer)
    surface = padded[:, _REACH:-_REACH, _REACH : _REACH + width]
    if clear_isolated:
        surface = surface * _has_company(events, width, height)
    return surface / max(surface.max(), np.float32(1))


@compiled
def _draw(padded: Array, t_us: Array, x: Array, y: Array, on: Array, start_us: int, only_newer: bool) -> None:
    _, rows, columns = padded.shape
    flat = padded.reshape(-1)
    for i in range(len(t_us)):
        now = np.float32(t_us[i] - start_us + 1)
        corner = ((1 - np.int64(on[i])) * rows + y[i]) * columns + x[i]
        own = corner + _REACH * columns + _REACH
        oldest = flat[own] if only_newer else np.float32(0)
        for row in range(2 * _REACH + 1):
            # Unsigned indices spare the test for negative ones, which would stop vectorization.
            first = np.uint64(corner + row * columns)
            for lane in range(_LANES):
                value = flat[first + np.uint64(lane)]
                faded = value - _FADE_RATES[lane] * (now - value) * np.float32(value >= oldest)
                flat[first + np.uint64(lane)] = faded if faded > 0 else np.float32(0)
        flat[own] = now


def _has_company(events: Events, width: int, height: int) -> Array:
    """Whether enough of each pixel's 3x3 neighbourhood had fired by the time of its last event."""
    order, pixel = np.arange(len(events)), events.y.astype(np.int64) * width + events.x
    first, last = np.full(height * width, len(events)), np.full(height * width, -1)
    np.minimum.at(first, pixel, order)
    np.maximum.at(last, pixel, order)
    around = sliding_window_view(np.pad(first.reshape(height, width), 1, mode="edge"), (height, width))
    return (around <= last.reshape(height, width)).mean(axis=(0, 1)) >= _MIN_ACTIVE_SHARE
