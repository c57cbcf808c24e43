"""Reading events, maps, cameras, poses, extrinsics and IMU samples from any supported format.

Where a file holds several, name one after `#`: `drive.bag#/left/events`, `camchain.yaml#cam1`, `data.h5#right`.
A time unit (`#ns`), a sensor size (`#240x180`) or a lens (`#fisheye`) that the file does not state goes there too.
"""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.source import EventSource
from celloc.formats.calibration.intrinsics import Intrinsics
from celloc.formats.calibration.sensor_size import likely_size
from celloc.formats.choosing import candidates, narrowed, of_these_events, usual
from celloc.formats.clouds.checks import checked
from celloc.formats.detect import contents
from celloc.formats.parts import FRAME_CAMERA, Address, FileName, Part, only, reading
from celloc.formats.recording import EventRecording
from celloc.geometry.camera import Camera
from celloc.geometry.imu import Imu, ImuMount
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap

_FORWARD = "forward"


def read_events(path: FileName) -> EventRecording:
    """Open a recording; its events are read when they are asked for. Of M3ED's and MVSEC's two, the left is taken."""
    address = Address.parse(path)
    with reading(address.path):
        return open_recording(usual(candidates(address, "events"), address), address)


def open_recording(part: Part, address: Address) -> EventRecording:
    recording: EventRecording = part.load()
    recording.name = part.name
    recording.size = address.size or recording.size
    return recording


def read_points(path: FileName) -> Iterator[Array]:
    """A point cloud as float64 chunks: (N, 3), or (N, 4) with the intensity or the colour's brightness as stored.

    Points that are not finite are still in them.
    """
    address = Address.parse(path)
    with reading(address.path):
        yield from checked(only(candidates(address, "map"), address.path).load())


def read_map(path: FileName, *, denoise: bool = True) -> PointMap:
    with reading(Address.parse(path).path):
        return PointMap(read_points(path), denoise=denoise)


def read_poses(path: FileName) -> Trajectory:
    """Poses of a sensor in a map or in an odometry frame, in order of time."""
    address = Address.parse(path)
    with reading(address.path):
        return usual(candidates(address, "poses"), address).load()


def moving_frame(poses: FileName) -> str:
    """The name of the frame whose poses these are; empty unless they come from a bag that has it."""
    address = Address.parse(poses)
    with reading(address.path):
        return usual(candidates(address, "poses"), address).frame()


def read_camera(path: FileName | None = None, events: EventSource | None = None) -> Camera:
    """The calibration in a file or, with no path, the one that the recording of `events` holds.

    Give `events` where you have them. They pick their own camera among several, and supply the sensor's size where
    the file lacks it. Without them, cam0 or the left camera is taken.
    """
    if path is not None:
        address = Address.parse(path)
    elif isinstance(events, EventRecording):
        address = Address(events.path)
    else:
        raise InputError("These events hold no calibration. Give a calibration file.")
    with reading(address.path):
        part = _camera_part(address, events)
        if path is None and part.label == FRAME_CAMERA:
            raise InputError(
                f"Its only calibration, {part.name}, is that of a frame camera. Give the event camera's (--camera)."
            )
        found: Intrinsics = part.load()
        size = found.size or address.size or (events and events.size) or likely_size(found.optics, events)
        if not size:
            raise InputError(
                f"It does not give the sensor's size. Add that to its name, as in '{address.path.name}#640x480'."
            )
        return found.camera(size)


def read_extrinsic(path: FileName, events: EventSource | None = None, poses: FileName | None = None) -> Array:
    """`T_body_camera`, from a matrix, a calibration, a bag's transforms (`drive.bag#body:camera`), or `forward`.

    Where the file holds several, `events` pick the camera, and `poses` from a bag pick the body: the frame they are of.
    """
    if os.fspath(path) == _FORWARD:
        return T_BODY_FORWARD_CAMERA.copy()
    with reading(Address.parse(path).path):
        return _extrinsic_part(path, events, poses).load()


def fitted_time_offset(path: FileName, events: EventSource | None = None, poses: FileName | None = None) -> float:
    """The seconds that `celloc calibrate` wrote beside an extrinsic, to add to its body's times; else 0."""
    if os.fspath(path) == _FORWARD:
        return 0.0
    with reading(Address.parse(path).path):
        part = _extrinsic_part(path, events, poses)
        return 0.0 if "imu" in part.frame() else -part.time_offset_us / 1e6


def _extrinsic_part(path: FileName, events: EventSource | None, poses: FileName | None) -> Part:
    address = Address.parse(path)
    parts = of_these_events(candidates(address, "extrinsic"), events)
    if poses is not None and len(parts) > 1 and (body := moving_frame(poses)):
        parts = narrowed(parts, lambda part: part.frame() == body)
    return usual(parts, address)


def read_imu(
    path: FileName,
    events: EventSource | None = None,
    extrinsic: FileName | None = None,
    camera: FileName | None = None,
) -> Imu:
    """An IMU's samples, on the events' clock. Where the file holds several IMUs, `events` pick their own.

    `T_imu_camera` comes from the file `extrinsic`, else from the samples' own file, else from the calibration `camera`
    if that has one. A calibration's time shift is applied with it.
    """
    address = Address.parse(path)
    with reading(address.path):
        imu: Imu = usual(of_these_events(candidates(address, "imu"), events), address).load(events)
    mount = read_imu_mount(extrinsic, camera if imu.T_imu_camera is None else None, events)
    return imu if mount is None else replace(imu, t_us=imu.t_us + mount.shift_us, T_imu_camera=mount.T_imu_camera)


def read_imu_mount(
    extrinsic: FileName | None, camera: FileName | None = None, events: EventSource | None = None
) -> ImuMount | None:
    """From the file `extrinsic`, or else from the calibration `camera` if that has one."""
    if extrinsic is not None and os.fspath(extrinsic) == _FORWARD:
        return ImuMount(read_extrinsic(extrinsic))
    if extrinsic is not None:
        address = Address.parse(extrinsic)
        with reading(address.path):
            parts = narrowed(candidates(address, "extrinsic"), lambda part: "imu" in part.frame())
            return _mount(only(of_these_events(parts, events), address.path))
    if camera is not None:
        address = Address.parse(camera)
        with reading(address.path):
            name = f"{_camera_part(address, events).name}/imu".strip("/")
            for part in contents(address, "camera"):
                if part.kind == "extrinsic" and part.name == name:
                    return _mount(part)
    return None


def _mount(extrinsic: Part) -> ImuMount:
    return ImuMount(extrinsic.load(), -extrinsic.time_offset_us)


def _camera_part(address: Address, events: EventSource | None) -> Part:
    parts = candidates(address, "camera")
    if events is not None:
        return only(of_these_events(parts, events), address.path)
    part = usual(parts, address)
    if len(parts) > 1:
        others = ", ".join(other.name for other in parts if other is not part)
        logging.getLogger(__name__).warning("%s: using %s; it also holds %s.", address.path, part.name, others)
    return part
