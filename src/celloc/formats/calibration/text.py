"""The one row of RPG's `calib.txt`: fx fy cx cy k1 k2 p1 p2 k3."""

from celloc.errors import InputError
from celloc.formats.calibration.intrinsics import Intrinsics, lens_named
from celloc.formats.containers.table import TextTable
from celloc.formats.parts import Address

_WIDTHS = (4, 8, 9, 12)
_LEAST_PIXELS = 10


def looks_like_intrinsics(table: TextTable) -> bool:
    rows = table.first_rows
    if len(rows) != 1 or table.width not in _WIDTHS or not (rows[0, :4] > _LEAST_PIXELS).all():
        return False
    fx, fy = rows[0, :2]
    return bool(fy / 2 < fx < 2 * fy)


def read_intrinsics(table: TextTable, address: Address) -> Intrinsics:
    rows = table.first_rows
    if len(rows) != 1 or table.width < 4:
        raise InputError("It is not a calibration. Give a YAML file, or one row of fx fy cx cy k1 k2 p1 p2 k3.")
    columns = [table.column(name) for name in ("fx", "fy", "cx", "cy")]
    named = [column for column in columns if column is not None]
    intrinsics = rows[0, named] if sorted(named) == [0, 1, 2, 3] else rows[0, :4]
    lens = lens_named(address.lens or "") or ("radtan" if table.column("p1") is not None else None)
    return Intrinsics.of(intrinsics, lens, rows[0, 4:], table.leading or None)
