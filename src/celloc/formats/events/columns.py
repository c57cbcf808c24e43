"""Events as columns of numbers: which column is which, and in what unit the times are."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.recording import RowRecording
from celloc.formats.times import TIME_NAME, check_resolution, microseconds, unit_in_name, unit_of_event_times
from celloc.geometry.camera import MAX_SIDE

EVENT_NAMES = (TIME_NAME, "xs?", "ys?", "ps?|pol|polarity|polarities|on")
SAMPLE_ROWS = 4096
# Where t, x, y and polarity are in "t x y p", "x y t p", "x y p t" and "t p x y".
_ORDERS = ((0, 1, 2, 3), (2, 0, 1, 3), (3, 0, 1, 2), (0, 2, 3, 1))
_MINUS_ONE_AS_A_BYTE = 255


def event_names(names: Iterable[str]) -> list[str]:
    """Those of the names that stand for t, x, y and polarity; none, unless all four are there."""
    names = sorted(names, key=len)
    found = [[name for name in names if re.fullmatch(rf"(events?_)?({wanted})", name, re.I)] for wanted in EVENT_NAMES]
    return [matches[0] for matches in found] if all(found) else []


def event_order(rows: Array) -> tuple[int, int, int, int] | None:
    """The columns of t, x, y and polarity in rows without names, or None if they do not look like events."""
    if rows.ndim != 2 or rows.shape[1] != 4 or rows.dtype.kind not in "iuf":
        return None
    rows = rows.astype(np.float64)
    is_pixel = ((rows == np.floor(rows)) & (rows >= 0) & (rows < MAX_SIDE)).all(axis=0)
    is_polarity = [np.isin(column, (-1, 0, 1)).all() for column in rows.T]
    fitting = [(t, x, y, p) for t, x, y, p in _ORDERS if is_pixel[x] and is_pixel[y] and is_polarity[p]]
    steps_back = np.count_nonzero(np.diff(rows, axis=0) < 0, axis=0)
    return min(fitting, key=lambda order: steps_back[order[0]], default=None)


def required_order(rows: Array) -> tuple[int, int, int, int]:
    if (order := event_order(rows)) is None:
        raise InputError(
            "These rows are not events. Give four columns, t x y p or x y t p, with raw whole pixels and a "
            "polarity of 0 and 1, or -1 and 1."
        )
    return order


def events_from(t: Array, x: Array, y: Array, polarity: Array, unit: str, offset_us: int = 0) -> Events:
    if polarity.dtype != bool and len(polarity) and not (polarity.min() >= -1 and polarity.max() <= 1):
        if not np.isin(polarity, (1, _MINUS_ONE_AS_A_BYTE)).all():
            raise InputError("The polarities are not 0 and 1, or -1 and 1. Check the order of the columns.")
        polarity = polarity == 1
    t_us = microseconds(t, unit)
    return Events(t_us + offset_us if offset_us else t_us, x, y, polarity)


def column_recording(path: Path, columns: Mapping[str, Any], unit: str | None, offset_us: int = 0) -> RowRecording:
    """From t, x, y and polarity, in that order, each of which can be sliced like an array."""
    for name, column in columns.items():
        if column.dtype.kind not in "biuf" or column.shape[1:] not in ((), (1,)) or not column.shape:
            raise InputError(f"{name} is not a column of numbers. Store t, x, y and p as flat arrays.")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The columns differ in length: {lengths}. Export the recording again.")
    time_name, t = next(iter(columns.items()))
    time_unit = _checked_unit(t[:SAMPLE_ROWS], t[-SAMPLE_ROWS:], unit or unit_in_name(time_name))

    def rows(run: slice) -> Events:
        times, x, y, polarity = (column[run].ravel() for column in columns.values())
        return events_from(times, x, y, polarity, time_unit, offset_us)

    return RowRecording(path, len(t), rows, lambda run: microseconds(t[run].ravel(), time_unit) + offset_us)


def matrix_recording(path: Path, matrix: Any, unit: str | None) -> RowRecording:
    """From (N, 4) rows, or from records with named fields."""
    keys: list[Any]
    if matrix.dtype.names:
        keys = event_names(matrix.dtype.names)
        unit = unit or unit_in_name(keys[0])
    else:
        keys = [np.s_[:, column] for column in required_order(matrix[:SAMPLE_ROWS])]
    t, x, y, polarity = keys
    time_unit = _checked_unit(matrix[:SAMPLE_ROWS][t], matrix[-SAMPLE_ROWS:][t], unit)

    def rows(run: slice) -> Events:
        block = matrix[run]
        return events_from(block[t], block[x], block[y], block[polarity], time_unit)

    return RowRecording(path, len(matrix), rows)


def _checked_unit(first: Array, last: Array, stated: str | None) -> str:
    unit = stated or unit_of_event_times(first, last)
    check_resolution(last, unit)
    return unit
