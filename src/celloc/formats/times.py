"""From the times in a file to int64 microseconds."""

import re
from typing import TypeVar

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.parts import MICROSECONDS_IN

Whole = TypeVar("Whole", int, Array)
TIME_NAME = r"(t|ts|times?|time_?stamps?|stamps?)([_ ]\w+)?"
# Unix time passed these many nanoseconds in 1973; in microseconds it gets there in the year 5138.
UNIX_NANOSECONDS = 1e17
_UNIT_WORDS = {
    "ns": "ns|nsec|nanos|nanoseconds?",
    "us": "us|µs|μs|usec|micros|microseconds?",
    "ms": "ms|msec|millis|milliseconds?",
    "s": "s|secs?|seconds?",
}


def microseconds(times: Array, unit: str) -> Array:
    if times.dtype.kind in "iu" and unit == "us":
        return times.astype(np.int64, copy=False)
    if times.dtype.kind in "iu" and unit == "ns":
        return from_nanoseconds(times.astype(np.int64))
    scaled = np.rint(times.astype(np.float64) * MICROSECONDS_IN[unit])
    if not (np.abs(scaled) < UNIX_NANOSECONDS).all():
        raise InputError(
            f"Some times are not finite, or are too large to be in {unit}. If they are in milliseconds, "
            "microseconds or nanoseconds, add #ms, #us or #ns to the file's name."
        )
    return scaled.astype(np.int64)


def from_nanoseconds(nanoseconds: Whole) -> Whole:
    """To the nearest microsecond."""
    return (nanoseconds + 500) // 1000


def unit_in_name(column: str) -> str | None:
    """The unit in a name such as `t_us` or `timestamp [ns]`."""
    return next((unit for unit, words in _UNIT_WORDS.items() if re.search(rf"[\W_]({words})\W*$", column)), None)


def unit_of_event_times(sample: Array) -> str:
    """The convention where a file is silent: fractions are seconds, whole numbers microseconds."""
    largest = np.abs(sample.astype(np.float64)).max(initial=0)
    if largest >= UNIX_NANOSECONDS:
        return "ns"
    return "s" if largest < UNIX_NANOSECONDS / 1e6 and (sample != np.floor(sample)).any() else "us"


def seconds_text(t_us: int) -> str:
    """Exact, which a float would not always be."""
    whole, fraction = divmod(abs(int(t_us)), 1_000_000)
    return f"{'-' if t_us < 0 else ''}{whole}.{fraction:06d}"
