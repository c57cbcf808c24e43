"""What the readers of point clouds share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table import TextTable
from celloc.formats.parts import cut_short

CHUNK_POINTS = 1 << 20
MAX_POINTS = 2_000_000_000
_CHUNK_BYTES = 1 << 25
_HEADER_BYTES = 1 << 20


def header_lines(path: Path, last: str) -> tuple[list[list[str]], int]:
    """The words of each line up to the one that starts with `last`, and where the data begins."""
    lines = []
    with path.open("rb") as file:
        while file.tell() < _HEADER_BYTES and (line := file.readline(_HEADER_BYTES)):
            if words := line.decode("utf-8-sig", errors="replace").split():
                lines.append(words)
                if words[0].lower() == last.lower():
                    return lines, file.tell()
    raise InputError(f"The header has no {last} line, so the file is cut short or damaged. Copy or export it again.")


def xyz_of(names: Sequence[str]) -> list[int]:
    lowered = [name.lower() for name in names]
    if not {"x", "y", "z"} <= set(lowered):
        raise InputError(f"Its points have no x, y and z, only: {' '.join(names)[:200]}. Export it with coordinates.")
    return [lowered.index(axis) for axis in "xyz"]


def check_count(count: int) -> None:
    if not 0 <= count <= MAX_POINTS:
        raise InputError(f"It claims {count:,} points, and the limit is {MAX_POINTS:,}. Thin or crop the map.")


def binary_points(path: Path, start: int, count: int, fields: Sequence[tuple[str, np.dtype[Any]]]) -> Iterator[Array]:
    """From `count` packed records that begin at byte `start`."""
    offsets = np.cumsum([0, *(dtype.itemsize for _, dtype in fields)]).tolist()
    axes = xyz_of([name for name, _ in fields])
    held = max(path.stat().st_size - start, 0) // offsets[-1]
    if held < count:
        raise cut_short(count, held, "points")
    check_count(count)
    step = max(min(CHUNK_POINTS, _CHUNK_BYTES // offsets[-1]), 1)
    with path.open("rb") as file:
        file.seek(start)
        for done in range(0, count, step):
            rows = min(step, count - done)
            data = file.read(rows * offsets[-1])
            yield stacked([np.ndarray(rows, fields[i][1], data, offsets[i], offsets[-1]) for i in axes])


def text_points(path: Path, start: int, count: int, names: Sequence[str]) -> Iterator[Array]:
    """From `count` rows that begin at byte `start`."""
    axes, found = xyz_of(names), 0
    check_count(count)
    if count:
        table = TextTable(path, start)
        if table.width < len(names):
            raise InputError(f"Its rows have {table.width} values, but its header names {len(names)}. Export it again.")
        for rows in table.chunks(count):
            found += len(rows)
            yield rows[:, axes]
    if found < count:
        raise cut_short(count, found, "points")


def stacked(axes: Sequence[Array]) -> Array:
    """(N, 3) doubles from three columns; stored by column, as PointMap wants them."""
    with np.errstate(invalid="ignore"):
        return np.array(axes, np.float64).T
