"""The paper's event image: each pixel's latest time, with the trails behind moving edges erased."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from celloc.arrays import Array, compiled
from celloc.events.packet import WINDOW_US, Events

_REACH = 6
_MIN_ACTIVE_SHARE = 0.7
# The image is kept as vertical strips, so that a patch is two or three runs in memory, each of whole vectors.
_STRIP = 8
_RUN_ROWS = 16


def _fade_rates() -> Array:
    """For each place of a patch's left side in a strip, and each of the three strips from there: a run's rates."""
    rates = np.zeros((_STRIP, _RUN_ROWS, 3 * _STRIP), np.float32)
    for left in range(_STRIP):
        rates[left, : 2 * _REACH + 1, left : left + 2 * _REACH + 1] = 1 / 15
    return rates.reshape(_STRIP, _RUN_ROWS, 3, _STRIP).swapaxes(1, 2).reshape(_STRIP, 3, -1)


_FADE_RATES = _fade_rates()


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
    strips = np.zeros((2, width // _STRIP + 3, (height + _RUN_ROWS) * _STRIP), np.float32)
    _draw(strips, events.t_us, events.x, events.y, events.on, start_us, only_newer, _FADE_RATES)
    padded = strips.reshape(2, -1, height + _RUN_ROWS, _STRIP).swapaxes(1, 2).reshape(2, height + _RUN_ROWS, -1)
    surface = padded[:, _REACH : _REACH + height, _REACH : _REACH + width]
    if clear_isolated:
        surface = surface * _has_company(events, width, height)
    return surface / max(surface.max(), np.float32(1))


@compiled
def _draw(
    strips: Array, t_us: Array, x: Array, y: Array, on: Array, start: int, only_newer: bool, rates: Array
) -> None:
    for i in range(len(t_us)):
        now = np.float32(t_us[i] - start + 1)
        channel = 1 - np.int64(on[i])
        first, left = divmod(np.int64(x[i]), _STRIP)
        own_strip = first + (left + _REACH) // _STRIP
        own = (y[i] + _REACH) * _STRIP + (left + _REACH) % _STRIP
        oldest = strips[channel, own_strip, own] if only_newer else np.float32(0)
        # Unsigned indices spare the test for negative ones, which would stop vectorization.
        top = np.uint64(y[i] * _STRIP)
        for part in range((left + 2 * _REACH) // _STRIP + 1):
            for j in range(np.uint64(rates.shape[2])):
                value = strips[channel, first + part, top + j]
                faded = value - rates[left, part, j] * (now - value) if value >= oldest else value
                strips[channel, first + part, top + j] = faded if faded > 0 else np.float32(0)
        strips[channel, own_strip, own] = now


def _has_company(events: Events, width: int, height: int) -> Array:
    """Whether enough of each pixel's 3x3 neighbourhood had fired by the time of its last event."""
    order = np.arange(len(events))
    pixel = events.y.astype(np.int64) * width + events.x
    first = np.full(height * width, len(events))
    last = np.full(height * width, -1)
    np.minimum.at(first, pixel, order)
    np.maximum.at(last, pixel, order)
    around = sliding_window_view(np.pad(first.reshape(height, width), 1, mode="edge"), (height, width))
    return (around <= last.reshape(height, width)).mean(axis=(0, 1)) >= _MIN_ACTIVE_SHARE
