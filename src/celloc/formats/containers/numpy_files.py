"""NumPy's `.npy` and `.npz`, holding events, points or one transform. Nothing is unpickled."""

import struct
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from celloc.errors import InputError
from celloc.formats.containers.stored_array import StoredArray
from celloc.formats.events.columns import SAMPLE_ROWS, column_recording, event_names, event_order, matrix_recording
from celloc.formats.parts import Address, Kind, Part, decoding
from celloc.formats.points import CHUNK_POINTS, Records, points_from, usual_names
from celloc.formats.poses.checked import matrix_pose

MAX_COMPRESSED_BYTES = 4 << 30
_MAX_ARRAYS = 256
_MAX_COLUMNS = 16
_POSE_SHAPES = ((4, 4), (3, 4))
# A ZIP member's own header ends in the lengths of the two fields that lie between it and the data.
_ZIP_HEADER = struct.Struct("<26xHH")


class _Unpacked(np.ndarray):
    """Its slices are copies, as those of a stored array are, so that whoever edits one cannot change the next."""

    def __getitem__(self, which: Any) -> Any:
        return np.array(np.asarray(self)[which])


def parts(address: Address, kind: Kind | None) -> list[Part]:
    with decoding("NumPy"):
        arrays = _arrays(address.path)
        if names := event_names(arrays):
            columns = {name: arrays[name] for name in names}
            return [Part("events", "NumPy", partial(column_recording, address.path, columns, address.unit))]
        if {"x", "y", "z"} <= arrays.keys() and len({arrays[axis].shape for axis in "xyz"}) == 1:
            return [Part("map", "NumPy", lambda: points_from(_column_records(arrays)))]
        found = [part for name, array in arrays.items() if (part := _part(name, array, address, kind))]
    if not found:
        shapes = ", ".join(str(array.shape) for array in arrays.values())
        raise InputError(
            f"Its arrays, shaped {shapes}, are neither (N, 4) events nor (N, 3) points. Save one of those."
        )
    return found


def _part(name: str, array: Any, address: Address, kind: Kind | None) -> Part | None:
    events = Part("events", "NumPy", lambda: matrix_recording(address.path, array, address.unit), name)
    points = Part("map", "NumPy", lambda: points_from(_records(array)), name)
    if fields := array.dtype.names:
        if event_names(fields) and len(array.shape) == 1:
            return events
        return points if array.shape and {"x", "y", "z"} <= set(fields) else None
    if not _is_numeric(array.dtype) or len(array.shape) not in (2, 3):
        return None
    if array.shape in _POSE_SHAPES and kind in (None, "extrinsic"):
        return Part("extrinsic", "NumPy", lambda: matrix_pose(array[:]), name)
    is_by_columns = len(array.shape) == 2 and array.shape[0] in (3, 4) and array.shape[1] > _MAX_COLUMNS
    if is_by_columns:
        array = array.transpose()
    if len(array.shape) == 2 and event_order(array[:SAMPLE_ROWS]):
        return events
    is_stack_of_poses = array.shape[1:] in _POSE_SHAPES
    return points if 3 <= array.shape[-1] <= _MAX_COLUMNS and not is_stack_of_poses else None


def _records(array: Any) -> Iterator[Records]:
    """From rows or an image of points, either of which may be records."""
    step = max(CHUNK_POINTS // max(array.shape[1], 1), 1) if len(array.shape) == 3 else CHUNK_POINTS
    names = None
    for first in range(0, len(array), step):
        block = array[first : first + step]
        if block.dtype.names:
            yield {name.lower(): block[name].ravel() for name in block.dtype.names if _is_numeric(block.dtype[name])}
        else:
            rows = block.reshape(-1, block.shape[-1])
            names = names or usual_names(rows)
            yield dict(zip(names, rows.T, strict=False))


def _column_records(arrays: dict[str, Any]) -> Iterator[Records]:
    shape = arrays["x"].shape
    columns = {name: array for name, array in arrays.items() if array.shape == shape and _is_numeric(array.dtype)}
    for first in range(0, shape[0] if shape else 0, CHUNK_POINTS):
        yield {name.lower(): column[first : first + CHUNK_POINTS].ravel() for name, column in columns.items()}


def _is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "iuf"


def _arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            return {"": _stored(path, file, 0)}
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")][:_MAX_ARRAYS]
            if sum(member.file_size for member in members if member.compress_type) > MAX_COMPRESSED_BYTES:
                raise InputError("It unpacks to over 4 GB. Save it with np.savez, which can be read piece by piece.")
            return {member.filename.removesuffix(".npy"): _member(path, file, archive, member) for member in members}


def _member(path: Path, file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    if member.compress_type:
        with archive.open(member) as stream:
            return npy.read_array(stream, allow_pickle=False).view(_Unpacked)
    file.seek(member.header_offset)
    between = sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size)))
    return _stored(path, file, file.tell() + between)


def _stored(path: Path, file: IO[bytes], start: int) -> StoredArray:
    file.seek(start)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_columns, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("It holds pickled Python objects, which are unsafe to load. Save plain arrays.")
    return StoredArray(path, file.tell(), dtype, shape, "F" if by_columns else "C")
