"""Prophesee's EVT 2, 2.1 and 3 streams. One set of decoders serves RAW files and ROS packets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import Events

EVT3_PERIOD_US = 1 << 24
# What a decoder carries from one run of words to the next, and then what it found in the last run.
_HIGH, _LOW, _ROW, _COLUMN, _ON, _FIRST_US, _LAST_US, _STRAYS = range(8)
_UNKNOWN = -1
# numba keeps int() of an unsigned number unsigned, and makes floats of sums of the two kinds.
_signed: Callable[..., Any] = np.int64
_LATEST = np.iinfo(np.int64).max


@compiled
def _emit(mask: int, start: int, row: int, now: int, sign: int, size: tuple, count: int, out: tuple) -> tuple[int, int]:
    """The events of a mask's pixels, as far as `out` has room. Gives the new count, and the strays."""
    strays = 0
    while mask:
        if mask & 1 and (start >= size[0] or row >= size[1]):
            strays += 1
        elif mask & 1:
            if count < len(out[0]):
                out[0][count], out[1][count], out[2][count], out[3][count] = now, start, row, sign
            count += 1
        mask, start = mask >> 1, start + 1
    return count, strays


@compiled
def _evt3(words: Array, state: Array, size: tuple, out: tuple) -> int:
    high, low, row, column, polarity = state[_HIGH], state[_LOW], state[_ROW], state[_COLUMN], state[_ON]
    count, strays, first, last = 0, 0, _LATEST, -1
    for word in words:
        code, value = _signed(word) >> 12, _signed(word) & 0xFFF
        if code == 2:
            mask, start, sign = 1, value & 0x7FF, value >> 11
        elif code == 4 or code == 5:
            mask, start, sign = value if code == 4 else value & 0xFF, column, polarity
            if column == _UNKNOWN:
                continue
            column += 12 if code == 4 else 8
        else:
            if code == 0:
                row = value & 0x7FF
            elif code == 6:
                low = value
            elif code == 3:
                column, polarity = value & 0x7FF, value >> 11
            elif code == 8:
                # A long step back is the clock wrapping. A short one is a glitch, even across the wrap.
                step = value - (high & 0xFFF)
                step += 4096 if step <= -2048 else -4096 if step > 4085 and high > 4095 else 0
                high = value if high == _UNKNOWN else high + step
            elif code == 1:
                row = _UNKNOWN
            elif code == 9 or code == 11 or code == 12:
                strays += 1
            continue
        if min(high, low, row) == _UNKNOWN:
            continue
        now = high << 12 | low
        total, outside = _emit(mask, start, row, now, sign, size, count, out)
        if total > count:
            first, last = min(first, now), max(last, now)
        count, strays = total, strays + outside
    state[_HIGH], state[_LOW], state[_ROW], state[_COLUMN], state[_ON] = high, low, row, column, polarity
    state[_FIRST_US], state[_LAST_US], state[_STRAYS] = first, last, strays
    return count


@compiled
def _evt2(words: Array, state: Array, size: tuple, out: tuple) -> int:
    """Rows of one word for EVT 2. EVT 2.1 adds a second, a mask of the 32 pixels from x on."""
    high = state[_HIGH]
    count, strays, first, last = 0, 0, _LATEST, -1
    for i in range(len(words)):
        code, value = _signed(words[i, 0]) >> 28, _signed(words[i, 0]) & 0xFFFFFFF
        if code == 8:
            step = value - (high & 0xFFFFFFF)
            high = value if high == _UNKNOWN else high + step + (1 << 28 if step < -(1 << 27) else 0)
        elif code > 1:
            strays += code != 10 and code < 14
        elif high != _UNKNOWN:
            mask = _signed(words[i, 1]) if words.shape[1] == 2 else 1
            now, start, row = high << 6 | value >> 22, value >> 11 & 0x7FF, value & 0x7FF
            total, outside = _emit(mask, start, row, now, code, size, count, out)
            if total > count:
                first, last = min(first, now), max(last, now)
            count, strays = total, strays + outside
    state[_HIGH], state[_FIRST_US], state[_LAST_US], state[_STRAYS] = high, first, last, strays
    return count


@dataclass(frozen=True)
class Encoding:
    name: str
    word_bytes: int
    words: Callable[[bytes], Array]
    loop: Callable[..., int]


EVT2 = Encoding("EVT 2", 4, lambda data: np.frombuffer(data, "<u4").reshape(-1, 1).copy(), _evt2)
EVT21 = Encoding("EVT 2.1", 8, lambda data: np.frombuffer(data, "<u4").reshape(-1, 2)[:, ::-1].copy(), _evt2)
EVT21_LEGACY = Encoding("EVT 2.1", 8, lambda data: np.frombuffer(data, "<u4").reshape(-1, 2).copy(), _evt2)
EVT3 = Encoding("EVT 3", 2, lambda data: np.frombuffer(data, "<u2").copy(), _evt3)


@dataclass(frozen=True)
class Census:
    """`strays` counts words of no known type and events outside the sensor, which the vendor's decoder drops too."""

    count: int
    first_us: int
    last_us: int
    strays: int


class Decoder:
    """Decodes a stream piece by piece. A copy of `state` lets another decoder start at the same place."""

    def __init__(self, encoding: Encoding, size: tuple[int, int] | None, state: Array | None = None) -> None:
        self._encoding, self._size = encoding, size or (2048, 2048)
        self.state = np.full(8, _UNKNOWN, np.int64) if state is None else state.copy()

    def assume_zero(self, high_too: bool = False) -> None:
        """For a stream that need not begin by stating the low part of its time, or either part."""
        self.state[[_LOW, _HIGH] if high_too else _LOW] = 0

    def skip(self, data: bytes) -> Census:
        count = self._encoding.loop(self._encoding.words(data), self.state, self._size, _columns(0))
        return Census(count, *self.state[_FIRST_US:].tolist())

    def decode(self, data: bytes, count: int | None = None) -> Events:
        """`count`, if it is known from `skip`, saves a pass."""
        words = self._encoding.words(data)
        if count is None:
            count = self._encoding.loop(words, self.state.copy(), self._size, _columns(0))
        t, x, y, on = _columns(count)
        found = self._encoding.loop(words, self.state, self._size, (t, x, y, on))
        return Events(t[:found], x[:found], y[:found], on[:found])


def _columns(count: int) -> tuple[Array, Array, Array, Array]:
    return np.empty(count, np.int64), np.empty(count, np.uint16), np.empty(count, np.uint16), np.empty(count, bool)
