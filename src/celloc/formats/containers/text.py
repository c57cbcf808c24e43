"""Tables of numbers in text: events, points, poses, IMU samples, one transform, or RPG's `calib.txt`."""

from functools import partial

from celloc.errors import InputError
from celloc.formats.calibration.text import looks_like_intrinsics, read_intrinsics
from celloc.formats.clouds.text import read_points
from celloc.formats.containers.table import TextTable
from celloc.formats.events.text import looks_like_events, read_events
from celloc.formats.imu.text import looks_like_imu, read_imu
from celloc.formats.parts import Address, Kind, Part
from celloc.formats.poses.text import looks_like_poses, looks_like_transform, pose_format, read_poses, read_transform

_MAP_SUFFIXES = (".xyz", ".pts", ".xyzn", ".xyzrgb", ".asc")


def parts(address: Address, kind: Kind | None) -> list[Part]:
    """What the table looks like. Where that is unclear, it is the kind that was asked for, or else a map."""
    table = TextTable(address.path)
    offered: dict[Kind, Part] = {
        "events": Part("events", "text", partial(read_events, table, address)),
        "map": Part("map", "XYZ text", partial(read_points, table)),
        "camera": Part("camera", "RPG calib.txt", partial(read_intrinsics, table, address)),
        "poses": Part("poses", pose_format(table), partial(read_poses, table, address)),
        "imu": Part("imu", "text", lambda events=None: read_imu(table, address)),
        "extrinsic": Part("extrinsic", "matrix", partial(read_transform, table)),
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
    if table.path.suffix.lower() in _MAP_SUFFIXES:
        return ["map"]
    is_transform = looks_like_transform(table)
    likely: dict[Kind, bool] = {
        "imu": looks_like_imu(table),
        "poses": looks_like_poses(table),
        "camera": looks_like_intrinsics(table),
        "extrinsic": is_transform,
        "events": looks_like_events(table) and (bool(table.names) or not is_transform),
    }
    return [kind for kind, is_likely in likely.items() if is_likely]
