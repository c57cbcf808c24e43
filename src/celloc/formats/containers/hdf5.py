"""HDF5: events in the DSEC, M3ED, MVSEC and plain layouts, M3ED's calibration, and M3ED's and MVSEC's poses."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc, without which HDF5 blames a missing directory)
import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.source import EventSource
from celloc.formats.calibration.intrinsics import Intrinsics
from celloc.formats.calibration.layouts import read_kalibr_entry
from celloc.formats.events.columns import column_recording, event_names, matrix_recording
from celloc.formats.imu.checked import imu_from, imu_from_unnamed
from celloc.formats.parts import Address, Kind, Part, decoding, reading
from celloc.formats.poses.checked import matrix_pose, rigid, trajectory_from
from celloc.formats.recording import EventRecording
from celloc.formats.times import microseconds
from celloc.geometry.imu import Imu
from celloc.geometry.poses import invert
from celloc.geometry.trajectory import Trajectory

_DEPTH = 3
_CHUNK_CACHE_BYTES = 1 << 23
# Events are read in order, so a few chunks of each column are enough.
_CHUNKS_CACHED = 13
_MAX_MEMBERS = 256
_TO_LEFT_CAMERA = "calib/T_to_prophesee_left"
_M3ED_LIDAR = f"ouster/{_TO_LEFT_CAMERA}"
_PROPHESEE_ECF = 36559


def parts(address: Address, kind: Kind | None) -> list[Part]:
    with decoding("HDF5"):
        file = h5py.File(address.path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES, rdcc_nslots=_CHUNKS_CACHED)
        return [part for group in _groups(file, _DEPTH) for part in _parts_of(group, address)]


def read_m3ed_extrinsic(data_path: Path) -> Array:
    """`T_camera_lidar` for the left event camera, from a sequence's `_data.h5`."""
    with reading(data_path), decoding("HDF5"), h5py.File(data_path, "r") as file:
        if _M3ED_LIDAR not in file:
            raise InputError(f"It has no /{_M3ED_LIDAR}. M3ED's test sequences come without LiDAR; use another.")
        return rigid(file[_M3ED_LIDAR][()][None])[0]


def _groups(group: h5py.Group, depth: int) -> Iterator[h5py.Group]:
    # A group of thousands holds images or scans, one to a member, and listing it takes seconds.
    if len(group) <= _MAX_MEMBERS:
        yield group
        for member in group.values() if depth else ():
            if isinstance(member, h5py.Group):
                yield from _groups(member, depth - 1)


def _parts_of(group: h5py.Group, address: Address) -> Iterator[Part]:
    def part(kind: Kind, layout: str, name: str, *load: Any) -> Part:
        # M3ED's and MVSEC's poses are those of the left event camera. Their frame cameras have a left too.
        usual = "/left/" in f"{name}/" and not name.startswith(("/ovc", "/visensor")) and "odometry" not in name
        return Part(kind, f"HDF5, {layout} layout", partial(_guarded, *load), name.strip("/"), usual=usual)

    sets = {name: member for name, member in group.items() if isinstance(member, h5py.Dataset)}
    unit = address.unit or "s"
    if names := event_names(sets):
        yield part("events", _column_layout(group), group.name, _events, address, group, names)
    for name, data in sets.items():
        rows_of_four = data.ndim == 2 and data.shape[1] == 4 and "event" in name.lower()
        if rows_of_four or event_names(data.dtype.names or ()):
            layout = "MVSEC" if data.name.startswith("/davis") else "plain"
            yield part("events", layout, data.name, _matrix_events, address, data)
        times = sets.get(f"{name}_ts")
        if times is not None and data.shape[1:] == (4, 4):
            yield part("poses", "MVSEC", data.name, _mvsec_poses, data, times, unit)
        if times is not None and name == "imu" and data.ndim == 2:
            yield part("imu", "MVSEC", data.name, _mvsec_imu, data, times, unit)
    if {"ts", "omega", "accel"} <= sets.keys():
        # Of M3ED's two, only the one beside the cameras is calibrated against them.
        yield replace(part("imu", "M3ED", group.name, _m3ed_imu, group), usual="calib" in group)
    if {"intrinsics", "resolution"} <= sets.keys():
        yield part("camera", "M3ED", group.parent.name, _m3ed_calibration, group)
    if {"Ln_T_L0", "ts"} <= sets.keys():
        yield part("poses", "M3ED", "prophesee/left/", _m3ed_poses, group, address.path)
    if group.name == "/ouster/calib" and "T_to_prophesee_left" in sets:
        yield part("extrinsic", "M3ED", "ouster", lambda: invert(read_m3ed_extrinsic(address.path)))


def _column_layout(group: h5py.Group) -> str:
    if "ms_map_idx" in group:
        return "M3ED"
    return "DSEC" if "ms_to_idx" in group.parent else "plain"


def _guarded(load: Callable[..., object], *arguments: object) -> object:
    with decoding("HDF5"):
        return load(*arguments)


def _events(address: Address, group: h5py.Group, names: list[str]) -> EventRecording:
    columns = {name: _readable(group[name]) for name in names}
    offsets = [place["t_offset"][()] for place in (group, group.parent) if "t_offset" in place]
    unit = address.unit or ("us" if offsets or "ms_map_idx" in group else None)
    recording = column_recording(address.path, columns, unit, int(np.ravel(offsets[0])[0]) if offsets else 0)
    recording.size = _size(group)
    recording.resources.callback(group.file.close)
    return recording


def _matrix_events(address: Address, data: h5py.Dataset) -> EventRecording:
    recording = matrix_recording(address.path, _readable(data), address.unit)
    recording.size = _size(data.parent)
    recording.resources.callback(data.file.close)
    return recording


def _readable(data: h5py.Dataset) -> h5py.Dataset:
    filters = data.id.get_create_plist()
    for code, _, _, name in map(filters.get_filter, range(filters.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            remedy = "Use the camera's RAW file" if code == _PROPHESEE_ECF else "Repack it with gzip"
            raise InputError(
                f"{data.name} needs the HDF5 filter {code} ({name.decode(errors='replace')}), which is not installed. "
                f"{remedy}, or set HDF5_PLUGIN_PATH to the filter's folder."
            )
    # HDF5 reads rows that were never written as zeros.
    if data.chunks:
        complete = data.id.get_num_chunks() >= np.prod(np.ceil(np.divide(data.shape, data.chunks)))
    else:
        complete = data.is_virtual or data.external or data.id.get_storage_size() >= data.nbytes
    if not complete:
        raise InputError(f"{data.name} promises {len(data):,} rows, but not all were written. Export it again.")
    return data


def _size(group: h5py.Group) -> tuple[int, int] | None:
    if "calib/resolution" in group:
        width, height = group["calib/resolution"][()]
        return int(width), int(height)
    for attributes in (group.attrs, group.file.attrs):
        if "width" in attributes and "height" in attributes:
            return int(attributes["width"]), int(attributes["height"])
        if sides := re.fullmatch(r"(\d+)x(\d+)", str(attributes.get("geometry"))):
            return int(sides[1]), int(sides[2])
    return None


def _m3ed_calibration(group: h5py.Group) -> Intrinsics:
    names = {name: group[name].asstr()[()] for name in ("camera_model", "distortion_model") if name in group}
    numbers = {name: group[name][()] for name in ("intrinsics", "distortion_coeffs", "resolution") if name in group}
    return read_kalibr_entry(names | numbers)


def _m3ed_poses(group: h5py.Group, path: Path) -> Trajectory:
    data_path = path.with_name(re.sub(r"(_pose_gt|_depth_gt)?(\.\w+)?$", "", path.name, count=1) + "_data.h5")
    if not data_path.exists():
        raise InputError(
            f"M3ED's poses need the LiDAR-to-camera extrinsic in {data_path.name}. Put that file in the same folder."
        )
    T_camera_map = read_m3ed_extrinsic(data_path) @ rigid(group["Ln_T_L0"][()])
    return trajectory_from(microseconds(group["ts"][()], "us"), invert(T_camera_map))


def _m3ed_imu(group: h5py.Group, events: EventSource | None = None) -> Imu:
    t_us = group["ts"][()]
    # A lost sample has NaN for its time too, cast to an integer.
    kept = t_us >= 0
    imu = imu_from(microseconds(t_us[kept], "us"), group["omega"][()][kept], group["accel"][()][kept])
    if _TO_LEFT_CAMERA not in group:
        return imu
    T_imu_camera = invert(matrix_pose(group[_TO_LEFT_CAMERA][()]))
    if isinstance(events, EventRecording) and events.name == "prophesee/right":
        T_imu_camera = T_imu_camera @ matrix_pose(group.file[events.name][_TO_LEFT_CAMERA][()])
    return replace(imu, T_imu_camera=T_imu_camera)


def _mvsec_imu(rows: h5py.Dataset, times: h5py.Dataset, unit: str, events: EventSource | None = None) -> Imu:
    return imu_from_unnamed(microseconds(times[()], unit), rows[()])


def _mvsec_poses(poses: h5py.Dataset, times: h5py.Dataset, unit: str) -> Trajectory:
    return trajectory_from(microseconds(times[()], unit), rigid(poses[()]))
