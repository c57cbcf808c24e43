"""What the readers of point clouds share: from records of named fields to chunks of x, y, z and intensity."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table import TextTable
from celloc.formats.parts import cut_short

Records = Mapping[str, Array]
"""A run of points, as one array for each field. The names are in lower case."""
Fields = Sequence[tuple[str, np.dtype[Any]]]

CHUNK_POINTS = 1 << 20
MAX_POINTS = 2_000_000_000
# The name that PCL gives to unused bytes. It lists them in headers, but need not write them.
PADDING = "_"
_CHUNK_BYTES = 1 << 25
_HEADER_BYTES = 1 << 20
# CloudCompare puts "scalar_" before a field's name, and MeshLab "diffuse_" before a colour's.
_INTENSITY = r"(scalar_)?(intensity|intensities|reflectivity|reflectance|remission|i)"
_COLOURS = (("red", "green", "blue"), ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue"))
_PACKED_COLOURS = ("rgb", "rgba")
_LUMA = (0.299, 0.587, 0.114)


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


def check_count(count: int) -> None:
    if not 0 <= count <= MAX_POINTS:
        raise InputError(f"It claims {count:,} points, and the limit is {MAX_POINTS:,}. Thin or crop the map.")


def binary_points(path: Path, start: int, count: int, fields: Fields) -> Iterator[Array]:
    """From `count` packed records that begin at byte `start`."""
    return points_from(binary_records(path, start, count, fields))


def binary_records(path: Path, start: int, count: int, fields: Fields) -> Iterator[Records]:
    *offsets, record_bytes = np.cumsum([0, *(dtype.itemsize for _, dtype in fields)]).tolist()
    if not record_bytes:
        raise InputError("Its points have no fields. Export it with coordinates.")
    held = max(path.stat().st_size - start, 0) // record_bytes
    if held < count:
        raise cut_short(count, held, "points")
    check_count(count)
    step = max(min(CHUNK_POINTS, _CHUNK_BYTES // record_bytes), 1)
    with path.open("rb") as file:
        file.seek(start)
        for done in range(0, count, step):
            rows = min(step, count - done)
            data = file.read(rows * record_bytes)
            yield {
                name.lower(): np.ndarray(rows, dtype, data, offset, record_bytes)
                for (name, dtype), offset in zip(fields, offsets, strict=True)
            }


def text_records(path: Path, start: int, count: int, names: Sequence[str]) -> Iterator[Records]:
    """From `count` rows that begin at byte `start`."""
    check_count(count)
    found = 0
    if count:
        table = TextTable(path, start)
        if table.width < len(names):
            names = [name for name in names if name != PADDING]
        if table.width < len(names):
            raise InputError(f"Its rows have {table.width} values, but its header names {len(names)}. Export it again.")
        for rows in table.chunks(count):
            found += len(rows)
            yield dict(zip(map(str.lower, names), rows.T, strict=False))
    if found < count:
        raise cut_short(count, found, "points")


def usual_names(rows: Array) -> list[str]:
    """For columns without names: x y z, then intensity, colour or both, as XYZ, PTS and KITTI have them."""
    further = rows[:, 3:]
    if further.shape[1] in (1, 4):
        return ["x", "y", "z", "intensity", "red", "green", "blue"]
    # Three more columns are either a colour or a normal, and normals point both ways.
    if further.shape[1] == 3 and (further >= 0).all():
        return ["x", "y", "z", "red", "green", "blue"]
    return ["x", "y", "z"]


def points_from(runs: Iterable[Records]) -> Iterator[Array]:
    """(N, 3) doubles, or (N, 4) with the intensity or, failing that, the colour's brightness."""
    shading = None
    for records in runs:
        if not {"x", "y", "z"} <= records.keys():
            names = " ".join(records)[:200]
            raise InputError(f"Its points have no x, y and z, only: {names}. Export it with coordinates.")
        with np.errstate(invalid="ignore", over="ignore"):
            if shading is None:
                shading = _shading_fields(records)
            columns = [records["x"], records["y"], records["z"]]
            if shading:
                columns.append(_shade(records, shading))
            # Stored by column, as PointMap wants them.
            chunk = np.array(columns, np.float64).T
        yield chunk


def _shading_fields(records: Records) -> tuple[str, ...]:
    """Writers fill the fields that they have no data for with a constant, so one that varies is preferred."""
    choices: list[tuple[str, ...]] = [(name,) for name in records if re.fullmatch(_INTENSITY, name)]
    choices += [names for names in _COLOURS if set(names) <= records.keys()]
    choices += [(name,) for name in _PACKED_COLOURS if name in records]
    if len(choices) > 1:
        choices.sort(key=lambda names: _is_constant(_shade(records, names)))
    return choices[0] if choices else ()


def _is_constant(values: Array) -> bool:
    finite = values[np.isfinite(values)]
    return bool((finite == finite[:1]).all())


def _shade(records: Records, names: tuple[str, ...]) -> Array:
    channels = [records[name] for name in names]
    if names[0] in _PACKED_COLOURS:
        channels = _unpacked_colour(channels[0])
    if len(channels) == 1:
        return channels[0]
    return np.array(_LUMA, np.float32) @ np.array(channels, np.float32)


def _unpacked_colour(values: Array) -> list[Array]:
    """PCL packs a colour as 0xAARRGGBB and calls those bits a float. In text it prints that float, or the integer."""
    if values.dtype.kind == "f":
        is_integer = (values >= 0) & (values < 1 << 32) & (values == np.floor(values)) & (values.itemsize == 8)
        values = np.where(is_integer, values.astype(np.uint32), values.astype(np.float32).view(np.uint32))
    return [values.astype(np.uint32) >> shift & 0xFF for shift in (16, 8, 0)]
