"""Points in text: XYZ, PTS, and any table whose header names x, y and z."""

import re
from collections.abc import Iterator

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table import TextTable
from celloc.formats.parts import cut_short
from celloc.formats.points import Records, points_from, usual_names


def read_points(table: TextTable) -> Iterator[Array]:
    return points_from(_records(table))


def _records(table: TextTable) -> Iterator[Records]:
    names = _names(table)
    scales = [table.metres_per_unit(column) for column in range(table.width)]
    found = 0
    for rows in table.chunks():
        found += len(rows)
        yield dict(zip(names, (rows * scales).T, strict=False))
    if len(table.leading) == 1 and found < table.leading[0] < np.inf:
        raise cut_short(int(table.leading[0]), found, "points")


def _names(table: TextTable) -> list[str]:
    axes = {column: axis for axis in "xyz" if (column := table.column(axis)) is not None}
    if table.width < 3 or 0 < len(axes) < 3:
        raise InputError("One of the columns x, y and z is missing or empty. Give all three, in metres.")
    if not table.names:
        return usual_names(table.first_rows)
    axes = axes or dict(enumerate("xyz"))
    return [axes.get(column, re.split(r"\s*[(\[]", name)[0]) for column, name in enumerate(table.names)]
