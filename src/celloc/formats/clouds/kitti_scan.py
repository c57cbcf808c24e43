"""KITTI's `.bin` scans: float32 x, y, z and intensity, with no header."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.parts import Address, Kind, Part
from celloc.formats.points import binary_points

_VALUE = np.dtype("<f4")
_KITTI_FIELDS = [(name, _VALUE) for name in ("x", "y", "z", "intensity")]
_NUSCENES_FIELDS = [*_KITTI_FIELDS, ("ring", _VALUE)]
_MAX_METRES = 1e8


def parts(address: Address, kind: Kind | None) -> list[Part]:
    return [Part("map", "KITTI scan", lambda: _points(address.path))]


def _points(path: Path) -> Iterator[Array]:
    fields = _NUSCENES_FIELDS if path.name.lower().endswith(".pcd.bin") else _KITTI_FIELDS
    count, left_over = divmod(path.stat().st_size, _VALUE.itemsize * len(fields))
    if left_over:
        raise InputError(
            "It is cut short, or not a KITTI scan: its size is not a whole number of points. Copy it again."
        )
    for chunk in binary_points(path, 0, count, fields):
        if (np.abs(chunk[np.isfinite(chunk)]) > _MAX_METRES).any():
            raise InputError(
                "Its values are not float32 x, y, z and intensity, as KITTI's are. Export it as PLY or PCD."
            )
        yield chunk
