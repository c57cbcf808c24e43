"""LAS and LAZ surveys."""

import struct
from collections.abc import Iterator
from pathlib import Path

import laspy

from celloc.arrays import Array
from celloc.formats.parts import Address, Kind, Part, cut_short, decoding
from celloc.formats.points import CHUNK_POINTS, check_count, stacked

_RECORD_HEADER_BYTES = 54


def parts(address: Address, kind: Kind | None) -> list[Part]:
    return [Part("map", "LAS", lambda: _points(address.path))]


def _points(path: Path) -> Iterator[Array]:
    size, found = path.stat().st_size, 0
    with decoding("LAS"), path.open("rb") as file:
        # laspy believes these two, and would read for hours.
        start, records = struct.unpack_from("<II", file.read(104), 96)
        if (promised := max(start, records * _RECORD_HEADER_BYTES)) > size:
            raise cut_short(promised, size, "bytes of header")
        file.seek(0)
        reader = laspy.open(file, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
        count, point_bytes = reader.header.point_count, reader.header.point_format.size
        check_count(count)
        if not reader.header.are_points_compressed and (held := (size - start) // point_bytes) < count:
            raise cut_short(count, held, "points")
        for chunk in reader.chunk_iterator(CHUNK_POINTS * 32 // max(point_bytes, 32)):
            found += len(chunk)
            yield stacked([chunk.x, chunk.y, chunk.z])
    if found < count:
        raise cut_short(count, found, "points")
