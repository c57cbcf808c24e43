"""The Point Cloud Library's PCD: ASCII, binary and compressed."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from celloc.arrays import Array, compiled
from celloc.errors import InputError
from celloc.formats.parts import COPY_AGAIN, Address, Kind, Part, cut_short
from celloc.formats.points import CHUNK_POINTS, binary_points, header_lines, stacked, text_points, xyz_of

_MAX_VALUES = 1 << 16
# LZF's best is a copy of 264 bytes, stated in 3.
_LZF_RATIO, _LZF_LONGEST = 88, 264


def parts(address: Address, kind: Kind | None) -> list[Part]:
    return [Part("map", "PCD", lambda: _points(address.path))]


def _points(path: Path) -> Iterator[Array]:
    lines, start = header_lines(path, "DATA")
    header = {words[0].upper(): words[1:] for words in lines}
    count, fields = _layout(header)
    match [word.lower() for word in header["DATA"]]:
        case ["ascii"]:
            return text_points(path, start, count, [name for name, _ in fields])
        case ["binary"]:
            return binary_points(path, start, count, fields)
        case ["binary_compressed"]:
            return _compressed_points(path, start, count, fields)
    raise InputError(f"Its DATA line is not ascii, binary or binary_compressed. {COPY_AGAIN}")


def _layout(header: dict[str, list[str]]) -> tuple[int, list[tuple[str, np.dtype]]]:
    """The number of points, and the name and type of each value in a point."""
    try:
        names = header["FIELDS"]
        repeats = [int(word) for word in header.get("COUNT", ["1"] * len(names))]
        grid = int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0]) if "WIDTH" in header else None
        count = int(header["POINTS"][0]) if "POINTS" in header else grid
        if count is None or sum(map(abs, repeats)) > _MAX_VALUES:
            raise ValueError
        fields = [
            (name, np.dtype(f"<{'fiu'['FIU'.index(letter.upper())]}{int(size)}"))
            for name, letter, size, repeat in zip(names, header["TYPE"], header["SIZE"], repeats, strict=True)
            for _ in range(repeat)
        ]
    except (KeyError, IndexError, ValueError, TypeError):
        raise InputError(f"Its header's FIELDS, SIZE, TYPE, COUNT and POINTS do not agree. {COPY_AGAIN}") from None
    if grid and grid != count:
        raise InputError(f"Its header says {count:,} POINTS, but WIDTH times HEIGHT is {grid:,}. {COPY_AGAIN}")
    return count, fields


def _compressed_points(path: Path, start: int, count: int, fields: list[tuple[str, np.dtype]]) -> Iterator[Array]:
    if not count:
        return
    data = np.memmap(path, np.uint8, "r")[start:]
    packed, unpacked = struct.unpack("<II", data[:8].tobytes().ljust(8, b"\xff"))
    if len(data) < 8 + packed:
        raise cut_short(8 + packed, len(data), "bytes of points")
    if unpacked != count * sum(dtype.itemsize for _, dtype in fields):
        # PCL leaves padding out of compressed data, even if the header lists it.
        fields = [field for field in fields if field[0] != "_"]
    # The values are stored field by field, so whatever follows z need not be unpacked.
    ends = [count * int(end) for end in np.cumsum([0, *(dtype.itemsize for _, dtype in fields)])]
    axes = xyz_of([name for name, _ in fields])
    if unpacked != ends[-1] or unpacked > _LZF_RATIO * packed:
        raise InputError(f"Its compressed data is not the size of its {count:,} points. {COPY_AGAIN}")
    needed = ends[max(axes) + 1]
    values = np.empty(needed + _LZF_LONGEST, np.uint8)
    if not _unpack_lzf(np.asarray(data[8 : 8 + packed]), values, needed):
        raise InputError(f"Its compressed data is damaged. {COPY_AGAIN}")
    del data
    columns = [values[ends[axis] : ends[axis + 1]].view(fields[axis][1]) for axis in axes]
    for first in range(0, count, CHUNK_POINTS):
        yield stacked([column[first : first + CHUNK_POINTS] for column in columns])


@compiled
def _unpack_lzf(packed: Array, out: Array, needed: int) -> bool:
    """Fill at least `needed` bytes of `out`, which has room for one more copy. The libraries can only unpack all."""
    read, written = 0, 0
    while written < needed:
        if read + 2 > len(packed):
            return False
        control: Any = np.int64(packed[read])
        length = control >> 5
        if length == 0:
            if read + control + 2 > len(packed):
                return False
            for i in range(control + 1):
                out[written + i] = packed[read + 1 + i]
            read, written = read + control + 2, written + control + 1
            continue
        if length == 7:
            read += 1
            length += packed[read]
        if read + 2 > len(packed):
            return False
        source = written - ((control & 31) << 8 | packed[read + 1]) - 1
        if source < 0:
            return False
        for i in range(length + 2):
            out[written + i] = out[source + i]
        read, written = read + 2, written + length + 2
    return True
