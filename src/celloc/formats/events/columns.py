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
from celloc.formats.times import TIME_NAME, microseconds, unit_in_name, unit_of_event_times

EVENT_NAMES = (TIME_NAME, "xs?", "ys?", "ps?|pol|polarity|polarities|on")
SAMPLE_ROWS = 4096
_PIXELS = 8192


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
    pixel = ((rows == np.floor(rows)) & (rows >= 0) & (rows < _PIXELS)).all(axis=0)
    polarity: Any = np.all(np.isin(rows, (-1, 0, 1)), axis=0).tolist()
    orders = [(0, 1, 2, 3), (2, 0, 1, 3), (3, 0, 1, 2), (0, 2, 3, 1)]
    fitting = [(t, x, y, p) for t, x, y, p in orders if pixel[x] and pixel[y] and polarity[p]]
    backwards = (np.diff(rows, axis=0) < 0).sum(axis=0)
    return min(fitting, key=lambda order: backwards[order[0]], default=None)


def events_from(t: Array, x: Array, y: Array, polarity: Array, unit: str, offset_us: int = 0) -> Events:
    if polarity.dtype != bool and len(polarity) and not (polarity.min() >= -1 and polarity.max() <= 1):
        # A byte of 255 is how -1 looks once it has been stored without a sign.
        if not np.isin(polarity, (1, 255)).all():
            raise InputError("The polarities are not 0 and 1, or -1 and 1. Check the order of the columns.")
        polarity = polarity == 1
    t_us = microseconds(t, unit)
    return Events(t_us + offset_us if offset_us else t_us, x, y, polarity)


def column_recording(path: Path, columns: Mapping[str, Any], unit: str | None, offset_us: int = 0) -> RowRecording:
    """From t, x, y and polarity, in that order, each of which can be sliced like an array."""
    for name, column in columns.items():
        if column.dtype.kind not in "biuf" or column.shape[1:] not in ((), (1,)) or not column.shape:
            raise InputError(f"{name} is not a column of numbers. Store t, x, y and p as flat arrays.")
    t, x, y, polarity = columns.values()
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"The columns differ in length: {lengths}. Export the recording again.")
    unit = unit or unit_in_name(next(iter(columns))) or _unit_of(t)
    return RowRecording(
        path,
        len(t),
        lambda run: events_from(t[run].ravel(), x[run].ravel(), y[run].ravel(), polarity[run].ravel(), unit, offset_us),
        lambda run: microseconds(t[run].ravel(), unit) + offset_us,
    )


def matrix_recording(path: Path, matrix: Any, unit: str | None) -> RowRecording:
    """From (N, 4) rows, or from records with named fields."""
    if matrix.dtype.names:
        t, x, y, p = event_names(matrix.dtype.names)
        unit = unit or unit_in_name(t)
        keys: list[Any] = [t, x, y, p]
    else:
        keys = [np.s_[:, column] for column in required_order(matrix[:SAMPLE_ROWS])]
    unit = unit or unit_of_event_times(np.concatenate([matrix[:SAMPLE_ROWS], matrix[-SAMPLE_ROWS:]])[keys[0]])

    def rows(run: slice) -> Events:
        block = matrix[run]
        return events_from(block[keys[0]], block[keys[1]], block[keys[2]], block[keys[3]], unit)

    return RowRecording(path, len(matrix), rows)


def required_order(rows: Array) -> tuple[int, int, int, int]:
    if (order := event_order(rows)) is None:
        raise InputError(
            "These rows are not events. Give four columns, t x y p or x y t p, with raw whole pixels and a "
            "polarity of 0 and 1, or -1 and 1."
        )
    return order


def _unit_of(t: Any) -> str:
    return unit_of_event_times(np.concatenate([t[:SAMPLE_ROWS], t[-SAMPLE_ROWS:]]))
