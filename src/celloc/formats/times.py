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
_COARSEST_STEP_US = 2000
_ENOUGH_TIMES = 1000
_LONG_RECORDING_US = 10 * 60 * 10**6
# Between events: a thousandth of the fastest rates, and less than a still sensor's noise.
_SLOW_STEP_US = 10
_SILENT_STEP_US = 2000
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


def unit_of_event_times(first: Array, last: Array) -> str:
    """From a file's first and last times, where it is silent: fractions are seconds, whole numbers microseconds."""
    sample = np.concatenate([first, last]).ravel()
    largest = np.abs(sample.astype(np.float64)).max(initial=0)
    if largest >= UNIX_NANOSECONDS:
        return "ns"
    has_fractions = (sample != np.floor(sample)).any()
    unit = "s" if has_fractions and largest < UNIX_NANOSECONDS / 1e6 else "us"
    if _is_too_slow(microseconds(first.ravel(), unit), microseconds(last.ravel(), unit)):
        raise InputError(
            f"Read in {unit}, its events come far more slowly than a camera's do, so its times seem to be in a smaller "
            f"unit. Add #ns, #us or #ms to the file's name, or #{unit} if that is right."
        )
    return unit


def check_resolution(times: Array, unit: str) -> None:
    """Float32 cannot hold the times of a long recording, let alone Unix times."""
    if times.dtype.kind != "f" or not np.isfinite(times).all() or not times.size:
        return
    step_us = float(np.spacing(np.abs(times).max())) * MICROSECONDS_IN[unit]
    if _COARSEST_STEP_US < step_us < UNIX_NANOSECONDS and times.itemsize < 8:
        raise InputError(
            f"Its times are {times.dtype.name}, which rounds them to {step_us / 1e3:.3g} ms. "
            "Export them again from their source, as whole microseconds or as float64."
        )


def _is_too_slow(first_us: Array, last_us: Array) -> bool:
    """A unit that is a thousand times too large makes seconds of events into a long and almost silent recording."""
    if min(len(first_us), len(last_us)) < _ENOUGH_TIMES or last_us.max() - first_us.min() < _LONG_RECORDING_US:
        return False
    mean_step_us = min(np.ptp(times) / len(times) for times in (first_us, last_us))
    # A sensor's clock ticks in microseconds, so such times would all be whole milliseconds.
    is_coarse = not (first_us % 1000).any() and not (last_us % 1000).any()
    return bool(mean_step_us > (_SLOW_STEP_US if is_coarse else _SILENT_STEP_US))


def seconds_text(t_us: int) -> str:
    """Exact, which a float would not always be."""
    whole, fraction = divmod(abs(int(t_us)), 1_000_000)
    return f"{'-' if t_us < 0 else ''}{whole}.{fraction:06d}"
