"""LAS and LAZ surveys, in metres whatever their coordinate system's unit."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import laspy
import numpy as np
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from celloc.errors import InputError
from celloc.formats.clouds.checks import IN_DEGREES
from celloc.formats.parts import Address, Kind, Part, cut_short, decoding
from celloc.formats.points import CHUNK_POINTS, Records, check_count, points_from

_HEADER = struct.Struct("<96xII")
_RECORD_HEADER_BYTES = 54
_USUAL_POINT_BYTES = 32
_NOISE_CLASSES = (7, 18)
_SHADING = ("intensity", "red", "green", "blue")
# GeoTIFF's keys, and the range of values that are EPSG codes.
_MODEL_TYPE = 1024
_PROJECTED_SYSTEM = 3072
_LINEAR_UNIT = 3076
_VERTICAL_SYSTEM = 4096
_VERTICAL_UNIT = 4099
_GEOGRAPHIC_MODEL = 2
_EPSG_CODES = range(1024, 32767)


def parts(address: Address, kind: Kind | None) -> list[Part]:
    return [Part("map", "LAS", lambda: points_from(_records(address.path)))]


def _records(path: Path) -> Iterator[Records]:
    found = 0
    with decoding("LAS"), path.open("rb") as file:
        reader = _open(file, path.stat().st_size)
        header = reader.header
        across, up = _metres_per_unit(header)
        shading = [name for name in _SHADING if name in header.point_format.dimension_names]
        step = CHUNK_POINTS * _USUAL_POINT_BYTES // max(header.point_format.size, _USUAL_POINT_BYTES)
        for chunk in reader.chunk_iterator(step):
            found += len(chunk)
            records = {"x": np.asarray(chunk.x) * across, "y": np.asarray(chunk.y) * across}
            records["z"] = np.asarray(chunk.z) * up
            records |= {name: np.asarray(chunk[name]) for name in shading}
            deleted = np.asarray(chunk.withheld, bool) | np.isin(np.asarray(chunk.classification), _NOISE_CLASSES)
            yield {name: values[~deleted] for name, values in records.items()} if deleted.any() else records
    if found < header.point_count:
        raise cut_short(header.point_count, found, "points")


def _open(file: BinaryIO, size: int) -> laspy.LasReader:
    """laspy believes the header's counts, and would read for hours."""
    start, records = _HEADER.unpack(file.read(_HEADER.size))
    if (promised := max(start, records * _RECORD_HEADER_BYTES)) > size:
        raise cut_short(promised, size, "bytes of header")
    file.seek(0)
    reader = laspy.open(file, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
    header = reader.header
    check_count(header.point_count)
    if not header.are_points_compressed and (held := (size - start) // header.point_format.size) < header.point_count:
        raise cut_short(header.point_count, held, "points")
    if header.number_of_evlrs:
        if (promised := header.start_of_first_evlr + header.number_of_evlrs * _RECORD_HEADER_BYTES) > size:
            raise cut_short(promised, size, "bytes")
        reader.read_evlrs()
    return reader


def _metres_per_unit(header: laspy.LasHeader) -> tuple[float, float]:
    """Across and up. A file with no coordinate system is in metres; one with no vertical system has one unit."""
    units: list[float] = []
    for record in [*header.vlrs, *(header.evlrs or ())]:
        if isinstance(record, WktCoordinateSystemVlr) and (text := record.string.strip("\0'\" \n")):
            units = _axis_units(text)
        elif isinstance(record, GeoKeyDirectoryVlr) and not units:
            units = _geotiff_units({key.id: key.value_offset for key in record.geo_keys if not key.tiff_tag_location})
    return (units[0], units[-1]) if units else (1.0, 1.0)


def _geotiff_units(keys: dict[int, int]) -> list[float]:
    if keys.get(_MODEL_TYPE) == _GEOGRAPHIC_MODEL and _PROJECTED_SYSTEM not in keys:
        raise InputError(IN_DEGREES)
    lengths = {int(unit.code): unit.conv_factor for unit in get_units_map("EPSG", "linear").values()}
    across = lengths.get(keys.get(_LINEAR_UNIT, 0))
    if not across and keys.get(_PROJECTED_SYSTEM) in _EPSG_CODES:
        across = _axis_units(f"EPSG:{keys[_PROJECTED_SYSTEM]}")[0]
    up = lengths.get(keys.get(_VERTICAL_UNIT, 0))
    if not up and keys.get(_VERTICAL_SYSTEM) in _EPSG_CODES:
        # GeoTIFF 1.0 had codes of its own here, which name a datum and no unit.
        try:
            up = CRS.from_epsg(keys[_VERTICAL_SYSTEM]).axis_info[-1].unit_conversion_factor
        except CRSError:
            up = None
    return [across or 1.0, up or across or 1.0]


def _axis_units(description: str) -> list[float]:
    try:
        system = CRS(description)
    except CRSError:
        raise InputError(
            f"Its coordinate system is unknown, and so is its unit: {description[:80]!r}. "
            "Export it again, in metres with no coordinate system or with a standard one."
        ) from None
    if system.is_geographic:
        raise InputError(IN_DEGREES)
    return [axis.unit_conversion_factor for axis in system.axis_info]
