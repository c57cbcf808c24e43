"""Poses in text: TUM, EuRoC, KITTI with its times, the LIO logs, and any table whose header names the columns."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table import TextTable
from celloc.formats.containers.time_columns import TimeColumns
from celloc.formats.imu.checked import shows_gravity
from celloc.formats.parts import KITTI_POSES, Address, reading
from celloc.formats.poses.checked import (
    from_quaternions,
    from_roll_pitch_yaw,
    from_rotation_vectors,
    matrix_pose,
    rigid,
    trajectory_from,
)
from celloc.formats.times import UNIX_NANOSECONDS, microseconds
from celloc.geometry.trajectory import Trajectory

# From the most telling, since a row of odometry has several x.
_POSITIONS = (r"position|translation", r"t|p|pos|trans|p_\w+", "")
_QUATERNION = r"q|r|quat|quaternion|orientation|rot|rotation|q_\w+"
_MATRIX_NUMBERS = 12
_TRANSFORM_SHAPES = ((4, 4), (3, 4), (1, 16), (1, 12), (1, 7))
# EuRoC's poses come at up to 2 kHz.
_LEAST_EUROC_STEP_NS = 5e5
_MICROSECONDS_A_SECOND = 1e6
_NANOSECONDS_A_SECOND = 1e9
_ROUGHLY_UNIT = 0.1
_LIO_ROUNDING = 1e-5


@dataclass(frozen=True)
class _Layout:
    """Which columns hold what. A quaternion's are in the order x, y, z, w."""

    name: str
    time: TimeColumns
    position: list[int]
    rotation: list[int]
    form: Literal["quaternion", "LIO", "roll pitch yaw"] = "quaternion"


_TUM = _Layout("TUM", TimeColumns(0), [1, 2, 3], [4, 5, 6, 7])
_EUROC = _Layout("EuRoC", TimeColumns(0), [1, 2, 3], [5, 6, 7, 4])
_SPLIT_TIME = _Layout("seconds and nanoseconds", TimeColumns(0, "s", (1, "ns")), [2, 3, 4], [5, 6, 7, 8])
_LIO = _Layout("FAST-LIO or Point-LIO log", TimeColumns(0, "s"), [4, 5, 6], [1, 2, 3], "LIO")
_BY_WIDTH = {8: _TUM, 9: _SPLIT_TIME, 17: _EUROC, 25: _LIO}


class NoTimes(InputError):
    """Poses without times cannot be used, but they can be described."""

    def __init__(self, poses: Array, message: str) -> None:
        super().__init__(message)
        self.poses = poses


def pose_format(table: TextTable) -> str:
    if layout := _layout(table):
        return layout.name
    return KITTI_POSES if table.width in (_MATRIX_NUMBERS, _MATRIX_NUMBERS + 1) else ""


def looks_like_poses(table: TextTable) -> bool:
    """Whether most rows have a rotation where poses do. Zeros and NaN count, so that such a file is told its fault."""
    layout = _layout(table)
    if layout and layout.time.column in layout.position + layout.rotation:
        return len(table.first_rows) > 1
    if table.path.suffix.lower() == ".tum" or _names_quaternion(table):
        return True
    if layout and layout.form != "quaternion":
        return True
    if not pose_format(table):
        return False
    second_matrix_row = slice(-8, -5)
    lengths = np.hypot.reduce(table.first_rows[:, layout.rotation if layout else second_matrix_row], axis=1)
    return np.mean(~(np.abs(lengths - 1) > _ROUGHLY_UNIT) | (lengths == 0)) >= 0.5


def read_poses(table: TextTable, address: Address) -> Trajectory:
    if "_pose_evo_gt" in address.path.name.lower():
        raise InputError(
            "M3ED's _pose_evo_gt.txt pairs each position with the inverse rotation, and is not in the map's frame. "
            "Use the sequence's _pose_gt.h5, with its _data.h5 beside it."
        )
    if pose_format(table) == KITTI_POSES:
        return _kitti_poses(table, address)
    layout = _layout(table)
    if layout is None or layout.time.column in layout.position + layout.rotation:
        raise InputError(
            f"Its {table.width} columns of numbers{_listed(table)} are not a time, a position and a rotation. "
            "Give TUM (time tx ty tz qx qy qz qw), KITTI (12 numbers), or a header that names the columns."
        )
    rows = table.rows()
    unit = address.unit or layout.time.unit or _usual_unit(table, layout, rows[:, layout.time.column])
    return trajectory_from(layout.time.microseconds(rows, unit), _poses(table, layout, rows))


def looks_like_transform(table: TextTable) -> bool:
    rows = table.first_rows
    if len(rows) == 1 and (_named_layout(table) or _names_quaternion(table)):
        return True
    # Four events or points have this shape too.
    return rows.shape in _TRANSFORM_SHAPES and (
        table.width != 4 or bool((np.abs(rows[:, :3]) < 1 + _ROUGHLY_UNIT).all())
    )


def read_transform(table: TextTable) -> Array:
    """A matrix, one row of tx ty tz qx qy qz qw, or one row under a header."""
    rows = table.first_rows
    if len(rows) == 1 and (layout := _named_layout(table)):
        return _poses(table, layout, rows)[0]
    if rows.shape not in _TRANSFORM_SHAPES or _names_quaternion(table):
        raise InputError("It is not one transform. Give a 4x4 or 3x4 matrix, or one row of tx ty tz qx qy qz qw.")
    return from_quaternions(rows[:, :3], rows[:, 3:])[0] if table.width == 7 else matrix_pose(rows)


def _listed(table: TextTable) -> str:
    return f" ({', '.join(table.names)[:200]})" if table.names else ""


def _layout(table: TextTable) -> _Layout | None:
    if layout := _named_layout(table):
        return layout
    if _names_quaternion(table):
        return None
    layout = _BY_WIDTH.get(table.width)
    rows = table.first_rows
    if layout is _LIO and not shows_gravity(rows[:, -3:]):
        return None
    if layout is _SPLIT_TIME:
        is_split = (rows[:, :2] == np.floor(rows[:, :2])).all() and _MICROSECONDS_A_SECOND < rows[
            :, 1
        ].max() < _NANOSECONDS_A_SECOND
        return layout if is_split else None
    if layout is _TUM and table.names:
        return _Layout("TUM", TimeColumns.of(table), layout.position, layout.rotation)
    return layout


def _named_layout(table: TextTable) -> _Layout | None:
    time = TimeColumns.of(table)
    quaternion = table.vector(_QUATERNION, "xyzw") or table.vector("q", "1230") or _bare_quaternion(table.names)
    angles = table.vector("", ("roll", "pitch", "yaw"))
    rotation = quaternion or angles
    if not rotation:
        return None
    choices = (table.vector(name) for name in _POSITIONS)
    position = next((columns for columns in choices if columns and not set(columns) & set(rotation)), None)
    if position is None:
        # Where only the position's names are unknown, it is the three columns that are left.
        used = {time.column, *rotation, *(time.fraction or ())[:1]}
        position = [column for column in range(table.width) if column not in used]
        if len(position) != 3:
            return None
    known = (each.name for each in (_TUM, _EUROC) if (each.position, each.rotation) == (position, rotation))
    return _Layout(
        next(known, "table of poses"), time, position, rotation, "quaternion" if quaternion else "roll pitch yaw"
    )


def _names_quaternion(table: TextTable) -> bool:
    """Even a part of one."""
    return bool(table.vector(_QUATERNION, "w") or table.vector("q|orientation", "x"))


def _bare_quaternion(names: list[str]) -> list[int]:
    """As in the header `time x y z w x y z`."""
    if names[-7:] == list("xyzwxyz"):
        return [len(names) - back for back in (3, 2, 1, 4)]
    return []


def _poses(table: TextTable, layout: _Layout, rows: Array) -> Array:
    positions = rows[:, layout.position] * table.metres_per_unit(layout.position[0])
    rotations = rows[:, layout.rotation]
    if layout.form == "quaternion":
        return from_quaternions(positions, rotations)
    if layout.form == "LIO":
        return _lio_poses(positions, rotations, gravity=rows[:, -3:])
    name = table.names[layout.rotation[0]]
    if re.search("deg|°", name):
        return from_roll_pitch_yaw(positions, np.radians(rotations))
    if "rad" not in name and (np.abs(rotations) > 2 * np.pi).any():
        raise InputError("Its angles are over a full turn in radians. Name their unit in the header: 'roll (deg)'.")
    return from_roll_pitch_yaw(positions, rotations)


def _lio_poses(positions: Array, angles: Array, gravity: Array) -> Array:
    """The two logs have the same columns. Only FAST-LIO holds the length of gravity fixed."""
    if not np.ptp(np.linalg.norm(gravity, axis=1)) > _LIO_ROUNDING:
        return from_rotation_vectors(positions, angles)
    # Point-LIO's earlier versions write degrees.
    is_in_degrees = (np.abs(angles) > np.pi + _LIO_ROUNDING).any()
    return from_roll_pitch_yaw(positions, np.radians(angles) if is_in_degrees else angles)


def _usual_unit(table: TextTable, layout: _Layout, times: Array) -> str:
    if times[0] >= UNIX_NANOSECONDS:
        if layout.name == "TUM" and not table.vector(_QUATERNION, "w"):
            raise InputError(
                "Its times are in nanoseconds, as EuRoC's are, but it has TUM's columns. If the quaternion has w last, "
                "add #ns to the file's name. If w is first, add the header line 'time tx ty tz qw qx qy qz'."
            )
        return "ns"
    # A simulator's clock starts near zero. EuRoC's columns mean nanoseconds, unless the steps are too small for it.
    is_euroc = bool(table.vector("p_rs_r")) if table.names else layout is _EUROC
    return "ns" if is_euroc and len(times) > 1 and np.median(np.diff(times)) > _LEAST_EUROC_STEP_NS else "s"


def _kitti_poses(table: TextTable, address: Address) -> Trajectory:
    rows = table.rows()
    poses = rigid(rows[:, -_MATRIX_NUMBERS:].reshape(-1, 3, 4))
    times = rows[:, 0] if table.width > _MATRIX_NUMBERS else _kitti_times(address, poses)
    return trajectory_from(microseconds(times, address.unit or "s"), poses)


def _kitti_times(address: Address, poses: Array) -> Array:
    path = address.path
    places = [
        path.with_name(f"{path.stem}_times{path.suffix}"),
        path.with_name(f"{path.stem}_times.txt"),
        path.with_name("times.txt"),
        path.parent.resolve().parent / "sequences" / path.stem / "times.txt",
    ]
    if address.name:
        places = [path.parent / address.name, Path(address.name).expanduser()]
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
        return np.ravel(table.rows())
