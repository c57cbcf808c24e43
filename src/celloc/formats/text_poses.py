"""Poses in text: TUM, EuRoC, KITTI with its times, and any table whose header names the columns."""

from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.columns import TIME_NAME
from celloc.formats.parts import KITTI_POSES, Address, reading
from celloc.formats.pose_rows import from_quaternions, matrix_pose, rigid, trajectory_from
from celloc.formats.table import Table
from celloc.formats.times import UNIX_NANOSECONDS, microseconds, unit_in_name
from celloc.geometry.trajectory import Trajectory

_TUM_ORDER = [0, 1, 2, 3, 4, 5, 6, 7]
_EUROC_ORDER = [0, 1, 2, 3, 5, 6, 7, 4]
_EUROC_WIDTH = 17
_POSITION = r"(t|p|pos|position|trans|translation|p_\w+)?[_.]?"
_QUATERNION = r"(q|quat|quaternion|orientation|rot|rotation|q_\w+)[_.]?"


class NoTimes(InputError):
    """Poses without times cannot be used, but they can be described."""

    def __init__(self, poses: Array, message: str) -> None:
        super().__init__(message)
        self.poses = poses


def pose_format(table: Table) -> str | None:
    order = _order(table)
    if order:
        return "TUM" if order == _TUM_ORDER else "EuRoC" if order == _EUROC_ORDER else "table of poses"
    return KITTI_POSES if table.width == 12 else None


def read_poses(table: Table, address: Address) -> Trajectory:
    if "_pose_evo_gt" in address.path.name.lower():
        raise InputError(
            "M3ED's _pose_evo_gt.txt pairs each position with the inverse rotation, and is not in the map's frame. "
            "Use the sequence's _pose_gt.h5, with its _data.h5 beside it."
        )
    order = _order(table)
    if order is None and table.width == 12:
        poses = rigid(table.rows().reshape(-1, 3, 4))
        return trajectory_from(_kitti_times(address, poses), poses)
    if order is None:
        raise InputError(
            f"Its rows have {table.width} numbers, which is not a pose. "
            "Give TUM (time tx ty tz qx qy qz qw), EuRoC with its header, or KITTI (12 numbers)."
        )
    rows = table.rows()[:, order]
    unit = address.unit or (unit_in_name(table.names[order[0]]) if table.names else None)
    unit = unit or ("ns" if order != _TUM_ORDER and rows[0, 0] >= UNIX_NANOSECONDS else "s")
    return trajectory_from(microseconds(rows[:, 0], unit), from_quaternions(rows[:, 1:4], rows[:, 4:]))


def is_transform(table: Table) -> bool:
    return table.first_rows.shape in ((4, 4), (3, 4), (1, 16), (1, 12), (1, 7))


def read_transform(table: Table) -> Array:
    """A matrix, or one row of tx ty tz qx qy qz qw."""
    values = table.first_rows
    if not is_transform(table):
        raise InputError("It is not one transform. Give a 4x4 or 3x4 matrix, or one row of tx ty tz qx qy qz qw.")
    return from_quaternions(values[:, :3], values[:, 3:])[0] if table.width == 7 else matrix_pose(values)


def _order(table: Table) -> list[int] | None:
    """The columns of time, tx, ty, tz, qx, qy, qz and qw."""
    names = [TIME_NAME, *(_POSITION + axis for axis in "xyz"), *(_QUATERNION + axis for axis in "xyzw")]
    found = [column for name in names if (column := table.column(rf"([\w.]+\.)?{name}")) is not None]
    if len(found) == len(names):
        return found
    return {8: _TUM_ORDER, _EUROC_WIDTH: _EUROC_ORDER}.get(table.width)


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
        table = Table(times_path)
        if table.width != 1:
            raise InputError(f"Its rows have {table.width} numbers. Give one time, in seconds, on each row.")
        return microseconds(np.ravel(table.rows()), address.unit or "s")
