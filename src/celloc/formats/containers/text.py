"""Tables of numbers in text: events, XYZ points, poses, a matrix, or RPG's `calib.txt`."""

import numpy as np

from celloc.errors import InputError
from celloc.formats.calibration.intrinsics import Intrinsics
from celloc.formats.clouds import text as text_points
from celloc.formats.containers.table import TextTable
from celloc.formats.events import text as text_events
from celloc.formats.events.columns import event_order
from celloc.formats.imu import text as text_imu
from celloc.formats.parts import Address, Kind, Part
from celloc.formats.poses import text as text_poses

_MAP_SUFFIXES = (".xyz", ".pts", ".xyzn", ".xyzrgb", ".asc")


def parts(address: Address, kind: Kind | None) -> list[Part]:
    """What the table looks like. Where that is unclear, it is the kind that was asked for, or else a map."""
    table = TextTable(address.path)
    offered: dict[Kind, Part] = {
        "events": Part("events", "text", lambda: text_events.read_events(table, address)),
        "map": Part("map", "XYZ text", lambda: text_points.read_points(table)),
        "camera": Part("camera", "RPG calib.txt", lambda: _calibration(table)),
        "poses": Part("poses", text_poses.pose_format(table) or "", lambda: text_poses.read_poses(table, address)),
        "imu": Part("imu", "text", lambda *_: text_imu.read_imu(table, address)),
        "extrinsic": Part("extrinsic", "matrix", lambda: text_poses.read_transform(table)),
    }
    kinds = _likely_kinds(table)
    if kind in offered and (kind in kinds or not kinds):
        return [offered[kind]]
    if not kinds and table.width < 3:
        raise InputError(
            "Its rows are too short for events, points, poses or a camera. Check that it is the right file."
        )
    return [offered[kinds[0] if kinds else "map"]]


def _likely_kinds(table: TextTable) -> list[Kind]:
    rows, kinds = table.first_rows, list[Kind]()
    if table.path.suffix.lower() in _MAP_SUFFIXES:
        return ["map"]
    if (
        len(rows) == 1
        and table.width in (4, 8, 9, 12)
        and (rows[0, :4] > 10).all()
        and 0.5 < rows[0, 0] / rows[0, 1] < 2
    ):
        kinds.append("camera")
    if text_poses.is_transform(table) and (table.width != 4 or (np.abs(rows[:, :3]) <= 1.01).all()):
        kinds.append("extrinsic")
    if text_poses.looks_like_poses(table):
        kinds.insert(0, "poses")
    if text_imu.looks_like_imu(table):
        kinds.insert(0, "imu")
    if text_events.named_order(table) or (event_order(rows) and "extrinsic" not in kinds):
        kinds.append("events")
    return kinds


def _calibration(table: TextTable) -> Intrinsics:
    rows = table.first_rows
    if len(rows) != 1 or table.width < 4:
        raise InputError("It is not a calibration. Give a YAML file, or one row of fx fy cx cy k1 k2 p1 p2 k3.")
    return Intrinsics.of(rows[0, :4], "radtan", rows[0, 4:], table.leading or None)
