"""PLY point clouds and meshes, of which only the vertices are read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.files import replacing
from celloc.formats.parts import Address, FileName, Kind, Part, cut_short
from celloc.formats.points import CHUNK_POINTS, binary_points, header_lines, text_points

_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES = _OLD_TYPES | {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8")}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# Up to here float32 is within 0.06 mm.
_FLOAT32_METRES = 2048


@dataclass
class _Element:
    name: str
    count: int
    fields: list[tuple[str, np.dtype]] = field(default_factory=list)
    has_list: bool = False


def write_ply(path: FileName, points: Array) -> None:
    """Write (N, 3) points: as floats, or as doubles where floats would cost a tenth of a millimetre."""
    reach = max(-np.nanmin(points, initial=0), np.nanmax(points, initial=0))
    type_name = "float" if reach < _FLOAT32_METRES else "double"
    properties = "".join(f"property {type_name} {axis}\n" for axis in "xyz")
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        file.write(
            f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n".encode()
        )
        for start in range(0, len(points), CHUNK_POINTS):
            file.write(points[start : start + CHUNK_POINTS].astype(f"<{_TYPES[type_name]}").tobytes())


def parts(address: Address, kind: Kind | None) -> list[Part]:
    return [Part("map", "PLY", lambda: _points(address.path))]


def _points(path: Path) -> Iterator[Array]:
    lines, start = header_lines(path, "end_header")
    encoding, elements = _parse_header(lines)
    for element in elements:
        if element.has_list and element.count and (encoding != "ascii" or element.name == "vertex"):
            raise InputError("It has lists in or before its vertices. Export it again as a plain point cloud.")
        if element.name == "vertex" and encoding == "ascii":
            return text_points(path, start, element.count, [name for name, _ in element.fields])
        if element.name == "vertex":
            return binary_points(path, start, element.count, element.fields)
        if encoding != "ascii":
            start += element.count * sum(dtype.itemsize for _, dtype in element.fields)
            continue
        with path.open("rb") as file:
            file.seek(start)
            lengths = [len(line) for line in islice(file, element.count)]
        if len(lengths) < element.count:
            raise cut_short(element.count, len(lengths), f"rows of {element.name}")
        start += sum(lengths)
    raise InputError("It has no vertices. Export it again as a point cloud.")


def _parse_header(lines: list[list[str]]) -> tuple[str, list[_Element]]:
    encoding, elements = "", []
    for words in lines:
        match words:
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal() and len(count) < 19:
                elements.append(_Element(name.lower(), int(count)))
            case ["property", "list", *_] if elements:
                elements[-1].has_list = True
            case ["property", type_name, name, *_] if elements and encoding and type_name in _TYPES:
                elements[-1].fields.append((name, np.dtype(_BYTE_ORDERS[encoding] + _TYPES[type_name])))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"The header line {' '.join(words)[:80]!r} is not valid PLY. Export the file again.")
    return encoding, elements
