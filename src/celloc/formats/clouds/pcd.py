"""The Point Cloud Library's PCD: ASCII, binary and compressed. LIO-SAM saves its trajectory as one too."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lzf
import numpy as np

from celloc.errors import InputError
from celloc.formats.parts import COPY_AGAIN, Address, Kind, Part, cut_short, decoding
from celloc.formats.points import (
    CHUNK_POINTS,
    PADDING,
    Fields,
    Records,
    binary_records,
    header_lines,
    points_from,
    text_records,
)
from celloc.formats.poses.checked import from_roll_pitch_yaw, trajectory_from
from celloc.formats.times import microseconds
from celloc.geometry.trajectory import Trajectory

_MAX_VALUES = 1 << 16
_NUMBER_KINDS = {"F": "f", "I": "i", "U": "u"}
_POSE_FIELDS = ("time", "x", "y", "z", "roll", "pitch", "yaw")
_SIZES = struct.Struct("<II")
# LZF's best is a copy of 264 bytes, stated in 3.
_LZF_BEST_RATIO = 88


def parts(address: Address, kind: Kind | None) -> list[Part]:
    lines, start = header_lines(address.path, "DATA")
    header = {words[0].upper(): [word.lower() for word in words[1:]] for words in lines}
    if set(_POSE_FIELDS) <= set(header.get("FIELDS", ())):
        return [Part("poses", "PCD, LIO-SAM layout", lambda: _poses(_records(address.path, header, start), address))]
    records = partial(_records, address.path, header, start)
    return [Part("map", "PCD", lambda: points_from(records()), records=records)]


def _records(path: Path, header: dict[str, list[str]], start: int) -> Iterator[Records]:
    count, fields = _layout(header)
    match header["DATA"]:
        case ["ascii"]:
            return text_records(path, start, count, [name for name, _ in fields])
        case ["binary"]:
            return binary_records(path, start, count, fields)
        case ["binary_compressed"]:
            return _compressed_records(path, start, count, fields)
    raise InputError(f"Its DATA line is not ascii, binary or binary_compressed. {COPY_AGAIN}")


def _layout(header: dict[str, list[str]]) -> tuple[int, Fields]:
    """The number of points, and the name and type of each value in a point."""
    try:
        names = header["FIELDS"]
        repeats = [int(word) for word in header.get("COUNT", ["1"] * len(names))]
        grid = int(header["WIDTH"][0]) * int(header.get("HEIGHT", ["1"])[0]) if "WIDTH" in header else None
        count = int(header["POINTS"][0]) if "POINTS" in header else grid
        if count is None or sum(map(abs, repeats)) > _MAX_VALUES:
            raise ValueError
        fields = [
            (name, np.dtype(f"<{_NUMBER_KINDS[letter.upper()]}{int(size)}"))
            for name, letter, size, repeat in zip(names, header["TYPE"], header["SIZE"], repeats, strict=True)
            for _ in range(repeat)
        ]
    except (KeyError, IndexError, ValueError, TypeError):
        raise InputError(f"Its header's FIELDS, SIZE, TYPE, COUNT and POINTS do not agree. {COPY_AGAIN}") from None
    if grid and grid != count:
        raise InputError(f"Its header says {count:,} POINTS, but WIDTH times HEIGHT is {grid:,}. {COPY_AGAIN}")
    return count, fields


def _compressed_records(path: Path, start: int, count: int, fields: Fields) -> Iterator[Records]:
    if not count:
        return
    with path.open("rb") as file, decoding("PCD"):
        file.seek(start)
        packed, unpacked = _SIZES.unpack(file.read(_SIZES.size))
        if (held := path.stat().st_size - file.tell()) < packed:
            raise cut_short(packed, held, "bytes of points")
        if unpacked != count * _point_bytes(fields):
            # PCL leaves padding out of compressed data, even if the header lists it.
            fields = [(name, dtype) for name, dtype in fields if name != PADDING]
        if unpacked != count * _point_bytes(fields) or unpacked > _LZF_BEST_RATIO * packed:
            raise InputError(f"Its compressed data is not the size of its {count:,} points. {COPY_AGAIN}")
        data = lzf.decompress(file.read(packed), unpacked)
    if data is None or len(data) != unpacked:
        raise InputError(f"Its compressed data is damaged. {COPY_AGAIN}")
    # The values are stored field by field.
    columns = {}
    offset = 0
    for name, dtype in fields:
        columns[name] = np.frombuffer(data, dtype, count, offset)
        offset += columns[name].nbytes
    for first in range(0, count, CHUNK_POINTS):
        yield {name: column[first : first + CHUNK_POINTS] for name, column in columns.items()}


def _point_bytes(fields: Fields) -> int:
    return sum(dtype.itemsize for _, dtype in fields)


def _poses(runs: Iterator[Records], address: Address) -> Trajectory:
    tables = [np.array([records[name] for name in _POSE_FIELDS], np.float64).T for records in runs]
    rows = np.concatenate([np.empty((0, len(_POSE_FIELDS))), *tables])
    poses = from_roll_pitch_yaw(rows[:, 1:4], rows[:, 4:])
    return trajectory_from(microseconds(rows[:, 0], address.unit or "s"), poses)
