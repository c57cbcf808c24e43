"""Poses in text: TUM, EuRoC, KITTI with its times, and any table whose header names the columns."""

from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table import TextTable
from celloc.formats.parts import KITTI_POSES, Address, reading
from celloc.formats.poses.checked import from_quaternions, matrix_pose, rigid, trajectory_from
from celloc.formats.times import TIME_NAME, UNIX_NANOSECONDS, microseconds, unit_in_name
from celloc.geometry.trajectory import Trajectory

_TUM_ORDER = [0, 1, 2, 3, 4, 5, 6, 7]
_EUROC_ORDER = [0, 1, 2, 3, 5, 6, 7, 4]
_EUROC_WIDTH = 17
_LEAST_EUROC_STEP = 5e5
_POSITION = r"(t|p|pos|position|trans|translation|p_\w+)?[_.]?"
_QUATERNION = r"(q|r|quat|quaternion|orientation|rot|rotation|q_\w+)[_.]?"


class NoTimes(InputError):
    """Poses without times cannot be used, but they can be described."""

    def __init__(self, poses: Array, message: str) -> None:
        super().__init__(message)
        self.poses = poses


def pose_format(table: TextTable) -> str | None:
    order = _order(table)
    if order:
        return "TUM" if order == _TUM_ORDER else "EuRoC" if order == _EUROC_ORDER else "table of poses"
    return KITTI_POSES if table.width in (12, 13) else None


def looks_like_poses(table: TextTable) -> bool:
    """Whether most rows have a rotation where poses do. Zeros and NaN count, so that such a file is told its fault."""
    order = _order(table)
    if table.path.suffix.lower() == ".tum" or table.column(rf"([\w.]+\.)?{_QUATERNION}w") is not None:
        return True
    if not pose_format(table):
        return False
    lengths = np.hypot.reduce(table.first_rows[:, order[4:] if order else slice(-8, -5)], axis=1)
    return np.mean(~(np.abs(lengths - 1) > 0.1) | (lengths == 0)) >= 0.5


def read_poses(table: TextTable, address: Address) -> Trajectory:
    if "_pose_evo_gt" in address.path.name.lower():
        raise InputError(
            "M3ED's _pose_evo_gt.txt pairs each position with the inverse rotation, and is not in the map's frame. "
            "Use the sequence's _pose_gt.h5, with its _data.h5 beside it."
        )
    order = _order(table)
    if pose_format(table) == KITTI_POSES:
        rows = table.rows()
        poses = rigid(rows[:, -12:].reshape(-1, 3, 4))
        times = microseconds(rows[:, 0], address.unit or "s") if table.width == 13 else _kitti_times(address, poses)
        return trajectory_from(times, poses)
    if order is None:
        raise InputError(
            f"Its {table.width} columns of numbers are not a time, a position and a rotation. "
            "Give TUM (time tx ty tz qx qy qz qw), EuRoC with its header, or KITTI (12 numbers)."
        )
    rows = table.rows()[:, order]
    unit = address.unit or (unit_in_name(table.names[order[0]]) if table.names else None)
    if not unit and order == _TUM_ORDER and rows[0, 0] >= UNIX_NANOSECONDS:
        raise InputError(
            "Its times are in nanoseconds, as EuRoC's are, but it has TUM's columns. If the quaternion has w last, "
            "add #ns to the file's name. If w is first, add the header line 'time tx ty tz qw qx qy qz'."
        )
    unit = unit or ("ns" if rows[0, 0] >= UNIX_NANOSECONDS or _is_euroc_from_zero(table, rows[:, 0]) else "s")
    return trajectory_from(microseconds(rows[:, 0], unit), from_quaternions(rows[:, 1:4], rows[:, 4:]))


def _is_euroc_from_zero(table: TextTable, times: Array) -> bool:
    """A simulator's clock starts near zero. EuRoC's columns mean nanoseconds, unless the steps are too small for it."""
    euroc = table.column(r"p_rs_r_x.*") is not None if table.names else table.width == _EUROC_WIDTH
    return euroc and len(times) > 1 and np.median(np.diff(times)) > _LEAST_EUROC_STEP


def is_transform(table: TextTable) -> bool:
    return table.first_rows.shape in ((4, 4), (3, 4), (1, 16), (1, 12), (1, 7))


def read_transform(table: TextTable) -> Array:
    """A matrix, or one row of tx ty tz qx qy qz qw."""
    values = table.first_rows
    if not is_transform(table):
        raise InputError("It is not one transform. Give a 4x4 or 3x4 matrix, or one row of tx ty tz qx qy qz qw.")
    return from_quaternions(values[:, :3], values[:, 3:])[0] if table.width == 7 else matrix_pose(values)


def _order(table: TextTable) -> list[int] | None:
    """The columns of time, tx, ty, tz, qx, qy, qz and qw."""

    def columns(*names: str) -> list[int]:
        found = [column for name in names if (column := table.column(rf"([\w.]+\.)?{name}")) is not None]
        return found if len(found) == len(names) else []

    if quaternion := columns(*(_QUATERNION + axis for axis in "xyzw")):
        order = (columns(TIME_NAME) or [0]) + (columns(*(_POSITION + axis for axis in "xyz")) or [1, 2, 3]) + quaternion
        return order if len(set(order)) == len(order) else None
    if columns(f"{_QUATERNION}w"):
        return None
    return {len(_TUM_ORDER): _TUM_ORDER, _EUROC_WIDTH: _EUROC_ORDER}.get(table.width)


def _kitti_times(address: Address, poses: Array) -> Array:
    path, folder = address.path, address.path.parent
    places = [
        folder / f"{path.stem}_times{path.suffix}",
        folder / f"{path.stem}_times.txt",
        folder / "times.txt",
        folder.resolve().parent / "sequences" / path.stem / "times.txt",
    ]
    if address.name:
        places = [folder / address.name, Path(address.name).expanduser()]
    times_path = next((place for place in places if place.is_file()), None)
    if times_path is None:
        raise NoTimes(
            poses,
            f"KITTI poses have no times, and {places[0].name} was not found. "
            f"Put times.txt beside the poses, or name the file: '{path.name}#path/to/times.txt'.",
        )
    with reading(times_path):
        table = TextTable(times_path)
        if table.width != 1:
            raise InputError(f"Its rows have {table.width} numbers. Give one time, in seconds, on each row.")
        return microseconds(np.ravel(table.rows()), address.unit or "s")
