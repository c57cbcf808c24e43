"""The times at which poses are wanted."""

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table import TextTable
from celloc.formats.parts import Address, FileName, reading
from celloc.formats.read import read_poses
from celloc.formats.times import UNIX_NANOSECONDS, microseconds, unit_in_name

_UNIX_MICROSECONDS = 1e14


def read_times(path: FileName) -> Array:
    """Int64 microseconds, in order and each once, from any pose file or from a column of seconds."""
    address = Address.parse(path)
    file = address.path
    try:
        with reading(file):
            table = TextTable(file)
    except InputError:
        table = None
    if table is None or table.width != 1:
        return np.unique(read_poses(path).t_us)
    with reading(file):
        times = table.rows()[:, 0]
        if not np.isfinite(times).all():
            raise InputError("One of its times is not a finite number. Remove that row.")
        return np.unique(microseconds(times, address.unit or unit_in_name("".join(table.names)) or _unit_of(times)))


def _unit_of(times: Array) -> str:
    """Seconds, unless the numbers can only be Unix times in a smaller unit."""
    largest = np.abs(times).max()
    if largest >= UNIX_NANOSECONDS:
        return "ns"
    return "us" if largest >= _UNIX_MICROSECONDS else "s"
