"""Events in memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array
from celloc.errors import InputError

WINDOW_US = 100_000
_MAX_PIXEL = np.iinfo(np.uint16).max


class Events:
    """Events in raw sensor pixels: int64 microseconds, uint16 x and y, and whether brightness rose.

    `on` may be given as booleans, 0 and 1, or -1 and 1. `end_us` is the time that a window of events stands for;
    it defaults to just after the latest event.
    """

    def __init__(self, t_us: ArrayLike, x: ArrayLike, y: ArrayLike, on: ArrayLike, end_us: int | None = None) -> None:
        self.t_us = _whole_numbers(t_us, np.int64, "times, which are microseconds,")
        self.x = _whole_numbers(x, np.uint16, f"x, from 0 to {_MAX_PIXEL},")
        self.y = _whole_numbers(y, np.uint16, f"y, from 0 to {_MAX_PIXEL},")
        polarity = np.asarray(on)
        self.on: Array = np.ascontiguousarray(polarity) if polarity.dtype == bool else polarity > 0
        if not (self.t_us.ndim == 1 and self.t_us.shape == self.x.shape == self.y.shape == self.on.shape):
            raise InputError("The events' t_us, x, y and on must be flat arrays of one length.")
        self._end_us = end_us

    @classmethod
    def concatenate(cls, packets: Sequence["Events"], end_us: int | None = None) -> "Events":
        if not packets:
            return cls([], [], [], [], end_us)
        t_us, x, y, on = (np.concatenate([getattr(p, name) for p in packets]) for name in ("t_us", "x", "y", "on"))
        return cls(t_us, x, y, on, end_us)

    @property
    def end_us(self) -> int:
        if self._end_us is not None:
            return self._end_us
        return int(self.t_us.max()) + 1 if len(self) else 0

    def __len__(self) -> int:
        return len(self.t_us)

    def __getitem__(self, which: slice | Array) -> "Events":
        return Events(self.t_us[which], self.x[which], self.y[which], self.on[which], self._end_us)

    def copy(self) -> "Events":
        return Events.concatenate([self], self._end_us)

    def in_order(self) -> "Events":
        """The same events, sorted by time."""
        if (self.t_us[1:] >= self.t_us[:-1]).all():
            return self
        return self[np.argsort(self.t_us, kind="stable")]

    def between(self, start_us: int, end_us: int) -> "Events":
        """The events in [start, end). They must be in order of time."""
        part = slice(*np.searchsorted(self.t_us, [start_us, end_us]))
        return Events(self.t_us[part], self.x[part], self.y[part], self.on[part], int(end_us))

    def check_fits(self, width: int, height: int) -> None:
        """Refuse events that lie outside the sensor; the compiled loops rely on this."""
        if len(self) and (self.x.max() >= width or self.y.max() >= height):
            raise InputError(
                f"The events reach x = {self.x.max()} and y = {self.y.max()}, but the calibration is for a "
                f"{width}x{height} sensor. Use the calibration of this camera, at this resolution."
            )


def _whole_numbers(values: ArrayLike, dtype: type[np.integer], what: str) -> Array:
    given = np.asarray(values)
    with np.errstate(invalid="ignore"):
        converted = np.ascontiguousarray(given, dtype)
    if given.dtype != dtype and not np.array_equal(converted, given):
        raise InputError(f"The events' {what} must be whole numbers.")
    return converted
