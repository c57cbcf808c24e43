"""Prophesee's EVT 2, 2.1 and 3 streams. One set of decoders serves RAW files and ROS packets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import Events

EVT3_PERIOD_US = 1 << 24
# EVT 3's kinds of word. Those from 0xD on, and 0x7, carry the IMU and other extras.
ADDR_Y = 0
EXPOSURE_Y = 1
ADDR_X = 2
VECT_BASE_X = 3
VECT_12 = 4
VECT_8 = 5
TIME_LOW = 6
TIME_HIGH = 8
UNUSED = 9
_EVT3_UNUSED = (UNUSED, 0xB, 0xC)
_HIGH_PERIOD = 1 << 12
# A step of TIME_HIGH this near a whole turn is a small step back, across the wrap.
_HIGH_GLITCH = 11
# EVT 2's. It shares TIME_HIGH.
_CD_ON = 1
_EXT_TRIGGER = 0xA
_FIRST_EXTRA = 0xD
_EVT2_HIGH_PERIOD = 1 << 28
_MAX_SIDE = 2048

# What a decoder carries from one run of words to the next, and then what it found in the last run.
_HIGH, _LOW, _ROW, _COLUMN, _ON, _FIRST_HIGH, _KEEPS_LOW, _FIRST_US, _LAST_US, _INVALID = range(10)
_UNKNOWN = -1
# numba keeps int() of an unsigned number unsigned, and makes floats of sums of the two kinds.
_signed: Callable[..., Any] = np.int64
_LATEST = np.iinfo(np.int64).max


@compiled
def _evt3(words: Array, state: Array, width: int, height: int, t: Array, x: Array, y: Array, on: Array) -> int:
    """Counts the events, and stores as many as there is room for."""
    high = state[_HIGH]
    low = state[_LOW]
    row = state[_ROW]
    column = state[_COLUMN]
    vector_on = state[_ON]
    count = invalid = 0
    first, last = _LATEST, -1
    for word in words:
        kind = _signed(word) >> 12
        value = _signed(word) & 0xFFF
        if kind == ADDR_X:
            mask = 1
            pixel = value & 0x7FF
            polarity = value >> 11
        elif kind == ADDR_Y:
            row = value & 0x7FF
            continue
        elif kind in (VECT_12, VECT_8):
            if column == _UNKNOWN:
                continue
            pixels = 12 if kind == VECT_12 else 8
            mask = value & (1 << pixels) - 1
            pixel = column
            polarity = vector_on
            column += pixels
        else:
            if kind == TIME_LOW:
                low = value
            elif kind == VECT_BASE_X:
                column = value & 0x7FF
                vector_on = value >> 11
            elif kind == TIME_HIGH and high == _UNKNOWN:
                high = state[_FIRST_HIGH] = value
            elif kind == TIME_HIGH:
                step = _high_step(high, value)
                high += step
                if step and state[_KEEPS_LOW] != 1:
                    low = 0
            elif kind == EXPOSURE_Y:
                row = _UNKNOWN
            elif kind in _EVT3_UNUSED:
                invalid += 1
            continue
        if min(high, low, row) == _UNKNOWN:
            continue
        now = high << 12 | low
        while mask:
            if mask & 1 and (pixel >= width or row >= height):
                invalid += 1
            elif mask & 1:
                if count < len(t):
                    t[count] = now
                    x[count] = pixel
                    y[count] = row
                    on[count] = polarity
                count += 1
                first, last = min(first, now), max(last, now)
            mask >>= 1
            pixel += 1
    state[_HIGH] = high
    state[_LOW] = low
    state[_ROW] = row
    state[_COLUMN] = column
    state[_ON] = vector_on
    state[_FIRST_US] = first
    state[_LAST_US] = last
    state[_INVALID] = invalid
    return count


@compiled
def _high_step(high: int, value: int) -> int:
    """A long step back is the clock wrapping. A short one is a glitch, even across the wrap."""
    step = value - high % _HIGH_PERIOD
    if step <= -_HIGH_PERIOD // 2:
        return step + _HIGH_PERIOD
    if step > _HIGH_PERIOD - _HIGH_GLITCH and high >= _HIGH_PERIOD:
        return step - _HIGH_PERIOD
    return step


@compiled
def _evt2(words: Array, state: Array, width: int, height: int, t: Array, x: Array, y: Array, on: Array) -> int:
    """Rows of one word for EVT 2. EVT 2.1 adds a second, a mask of the 32 pixels from x on."""
    high = state[_HIGH]
    count = invalid = 0
    first, last = _LATEST, -1
    for i in range(len(words)):
        kind = _signed(words[i, 0]) >> 28
        value = _signed(words[i, 0]) & 0xFFFFFFF
        if kind <= _CD_ON and high != _UNKNOWN:
            mask = _signed(words[i, 1]) if words.shape[1] == 2 else 1
            now = high << 6 | value >> 22
            pixel = value >> 11 & 0x7FF
            row = value & 0x7FF
            while mask:
                if mask & 1 and (pixel >= width or row >= height):
                    invalid += 1
                elif mask & 1:
                    if count < len(t):
                        t[count] = now
                        x[count] = pixel
                        y[count] = row
                        on[count] = kind
                    count += 1
                    first, last = min(first, now), max(last, now)
                mask >>= 1
                pixel += 1
        elif kind == TIME_HIGH and high == _UNKNOWN:
            high = state[_FIRST_HIGH] = value
        elif kind == TIME_HIGH:
            step = value - high % _EVT2_HIGH_PERIOD
            high += step + _EVT2_HIGH_PERIOD if step < -_EVT2_HIGH_PERIOD // 2 else step
        elif _CD_ON < kind < _FIRST_EXTRA and kind != _EXT_TRIGGER:
            invalid += 1
    state[_HIGH] = high
    state[_FIRST_US] = first
    state[_LAST_US] = last
    state[_INVALID] = invalid
    return count


@dataclass(frozen=True)
class Encoding:
    """`time_shift_us` gives what Metavision subtracts from a file's times, from its first TIME_HIGH."""

    name: str
    word_bytes: int
    words: Callable[[bytes | memoryview], Array]
    loop: Callable[..., int]
    time_shift_us: Callable[[int], int] = lambda high: high << 6


EVT2 = Encoding("EVT 2", 4, lambda data: np.frombuffer(data, "<u4").reshape(-1, 1).copy(), _evt2)
EVT21 = Encoding("EVT 2.1", 8, lambda data: np.frombuffer(data, "<u4").reshape(-1, 2)[:, ::-1].copy(), _evt2)
EVT21_LEGACY = Encoding("EVT 2.1", 8, lambda data: np.frombuffer(data, "<u4").reshape(-1, 2).copy(), _evt2)
EVT3 = Encoding("EVT 3", 2, lambda data: np.frombuffer(data, "<u2").copy(), _evt3, lambda high: max(high - 1, 0) << 12)


@dataclass(frozen=True)
class Census:
    """`invalid` counts words of no known kind and events outside the sensor, which the vendor's decoder drops too."""

    count: int
    first_us: int
    last_us: int
    invalid: int


class Decoder:
    """Decodes a stream piece by piece. A copy of `state` lets another decoder start at the same place."""

    def __init__(self, encoding: Encoding, size: tuple[int, int] | None, state: Array | None = None) -> None:
        self._encoding = encoding
        self._size = size or (_MAX_SIDE, _MAX_SIDE)
        self.state = np.full(_INVALID + 1, _UNKNOWN, np.int64) if state is None else state.copy()

    @property
    def time_shift_us(self) -> int:
        return self._encoding.time_shift_us(max(int(self.state[_FIRST_HIGH]), 0))

    def start_file(self) -> None:
        """A file need not begin by stating the low part of its time."""
        self.state[_LOW] = 0

    def start_libcaer_packet(self) -> None:
        """Its times start at zero, and each part of them is stated only when that part changes."""
        self.state[[_LOW, _HIGH]] = 0
        self.state[_KEEPS_LOW] = 1

    def skip(self, data: bytes | memoryview) -> Census:
        count = self._encoding.loop(self._encoding.words(data), self.state, *self._size, *_columns(0))
        return Census(count, *self.state[_FIRST_US:].tolist())

    def decode(self, data: bytes | memoryview, count: int | None = None) -> Events:
        """`count`, if it is known from `skip`, saves a guess."""
        words = self._encoding.words(data)
        before = self.state.copy()
        # Only a stream that is rich in vectors has more events than words.
        columns = _columns(len(words) if count is None else count)
        found = self._encoding.loop(words, self.state, *self._size, *columns)
        if found > len(columns[0]):
            columns = _columns(found)
            self._encoding.loop(words, before, *self._size, *columns)
        t, x, y, on = (column[:found] for column in columns)
        return Events(t, x, y, on)


def _columns(count: int) -> tuple[Array, Array, Array, Array]:
    return np.empty(count, np.int64), np.empty(count, np.uint16), np.empty(count, np.uint16), np.empty(count, bool)
