"""PLY point clouds and meshes, of which only the vertices are read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.files import replacing
from celloc.formats.containers.table import TextTable
from celloc.formats.parts import Address, FileName, Kind, Part, cut_short
from celloc.formats.points import (
    CHUNK_POINTS,
    Fields,
    Records,
    binary_records,
    header_lines,
    points_from,
    text_records,
)

_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES = _OLD_TYPES | {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8")}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# Up to here float32 is within 0.06 mm.
_FLOAT32_METRES = 2048
_MAX_LIST_LENGTH = 4096
_MAX_DIGITS = 18
_LENGTH = "length of list "
_UNEVEN_LISTS = "It has lists of varying length in or before its vertices. Export it again as a plain point cloud."


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    length_dtype: np.dtype | None = None
    """That of a list's length, which comes before its values."""


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)


def write_ply(path: FileName, points: Array) -> None:
    """Write (N, 3) points, or (N, 4) with intensity: as floats, or as doubles where floats would cost 0.1 mm."""
    reach = max(-np.nanmin(points[:, :3], initial=0), np.nanmax(points[:, :3], initial=0))
    coordinate = "float" if reach < _FLOAT32_METRES else "double"
    properties = [("x", coordinate), ("y", coordinate), ("z", coordinate), ("intensity", "float")][: points.shape[1]]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [f"property {type_name} {name}" for name, type_name in properties]
    record = np.dtype([(name, f"<{_TYPES[type_name]}") for name, type_name in properties])
    with replacing(Path(path)) as unfinished, unfinished.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        for start in range(0, len(points), CHUNK_POINTS):
            file.write(np.rec.fromarrays(list(points[start : start + CHUNK_POINTS].T), dtype=record).tobytes())


def parts(address: Address, kind: Kind | None) -> list[Part]:
    records = partial(_vertices, address.path)
    return [Part("map", "PLY", lambda: points_from(records()), records=records)]


def _vertices(path: Path) -> Iterator[Records]:
    lines, start = header_lines(path, "end_header")
    encoding, elements = _parse_header(lines)
    for element in filter(lambda each: each.count or each.name == "vertex", elements):
        if encoding == "ascii" and element.name == "vertex":
            return text_records(path, start, element.count, _text_names(path, start, element))
        if encoding == "ascii":
            start = _after_rows(path, start, element)
            continue
        fields = _binary_fields(path, start, element)
        runs = _with_even_lists(binary_records(path, start, element.count, fields))
        if element.name == "vertex":
            return runs
        for _ in runs:
            pass
        start += element.count * sum(dtype.itemsize for _, dtype in fields)
    raise InputError("It has no vertices. Export it again as a point cloud.")


def _parse_header(lines: list[list[str]]) -> tuple[str, list[_Element]]:
    encoding = ""
    elements: list[_Element] = []

    def dtype(type_name: str) -> np.dtype:
        return np.dtype(_BYTE_ORDERS[encoding] + _TYPES[type_name])

    for words in lines:
        in_element = bool(elements and encoding)
        match words:
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal() and len(count) <= _MAX_DIGITS:
                elements.append(_Element(name.lower(), int(count)))
            case ["property", "list", length, item, name, *_] if in_element and {length, item} <= _TYPES.keys():
                elements[-1].properties.append(_Property(name, dtype(item), dtype(length)))
            case ["property", type_name, name, *_] if in_element and type_name in _TYPES:
                elements[-1].properties.append(_Property(name, dtype(type_name)))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"The header line {' '.join(words)[:80]!r} is not valid PLY. Export the file again.")
    return encoding, elements


def _binary_fields(path: Path, start: int, element: _Element) -> Fields:
    """Lists are taken to be as long as in the first row. PCL writes its padding and its descriptors so."""
    fields: list[tuple[str, np.dtype]] = []
    with path.open("rb") as file:
        file.seek(start)
        for name, dtype, length_dtype in element.properties:
            if length_dtype is not None:
                data = file.read(length_dtype.itemsize).ljust(length_dtype.itemsize, b"\0")
                fields.append((f"{_LENGTH}{len(fields)}", length_dtype))
                dtype = np.dtype(f"V{_list_length(np.frombuffer(data, length_dtype)[0]) * dtype.itemsize}")
                name = f"list {name}"
            if dtype.itemsize:
                fields.append((name, dtype))
            file.seek(dtype.itemsize, 1)
    return fields


def _with_even_lists(runs: Iterator[Records]) -> Iterator[Records]:
    first_lengths: dict[str, int] = {}
    for records in runs:
        for name, lengths in records.items():
            if name.startswith(_LENGTH) and (lengths != first_lengths.setdefault(name, lengths[0])).any():
                raise InputError(_UNEVEN_LISTS)
        yield records


def _text_names(path: Path, start: int, element: _Element) -> list[str]:
    """A name for each column; those of lists are empty."""
    scalars = [each.name for each in element.properties if each.length_dtype is None]
    if len(scalars) == len(element.properties) or not element.count:
        return scalars
    table = TextTable(path, start)
    if table.width == len(scalars):
        return scalars
    row = next(table.chunks(1))[0]
    names: list[str] = []
    for name, _, length_dtype in element.properties:
        if length_dtype is None or len(names) >= len(row):
            names.append(name)
        else:
            names += [""] * (1 + _list_length(row[len(names)]))
    return names


def _list_length(stated: float) -> int:
    if not 0 <= stated <= _MAX_LIST_LENGTH:
        raise InputError(_UNEVEN_LISTS)
    return int(stated)


def _after_rows(path: Path, start: int, element: _Element) -> int:
    with path.open("rb") as file:
        file.seek(start)
        lengths = [len(line) for line in islice(file, element.count)]
    if len(lengths) < element.count:
        raise cut_short(element.count, len(lengths), f"rows of {element.name}")
    return start + sum(lengths)
