"""Reading events, maps, cameras, poses and extrinsics from any supported format.

Where a file holds several, name one after `#`: `drive.bag#/left/events`, `camchain.yaml#cam1`, `data.h5#right`.
A time unit (`#ns`) or a sensor size (`#240x180`) that the file does not state goes there too.
"""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.source import EventSource
from celloc.formats.calibration.intrinsics import Intrinsics
from celloc.formats.clouds.checks import checked
from celloc.formats.detect import contents
from celloc.formats.parts import FRAME_CAMERA, Address, FileName, Kind, Part, named, only, reading
from celloc.formats.recording import EventRecording
from celloc.geometry.camera import Camera
from celloc.geometry.imu import Imu
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap

_SENSORS = [(128, 128), (240, 180), (304, 240), (320, 240), (346, 260), (320, 320), (480, 360), (640, 480), (1280, 720)]
_NOUNS = {
    "map": "a map",
    "camera": "a calibration",
    "extrinsic": "an extrinsic",
    "model": "a model",
    "imu": "IMU samples",
}


def read_events(path: FileName) -> EventRecording:
    """Open a recording; its events are read when they are asked for. Of M3ED's and MVSEC's two, the left is taken."""
    address = Address.parse(path)
    with reading(address.path):
        return open_recording(_usual(candidates(address, "events"), address), address)


def open_recording(part: Part, address: Address) -> EventRecording:
    recording: EventRecording = part.load()
    recording.name, recording.size = part.name, address.size or recording.size
    return recording


def read_points(path: FileName) -> Iterator[Array]:
    """A point cloud as float64 chunks: (N, 3), or (N, 4) with the intensity or the colour's brightness as stored.

    Points that are not finite are still in them.
    """
    address = Address.parse(path)
    with reading(address.path):
        yield from checked(only(candidates(address, "map"), address.path).load())


def read_map(path: FileName) -> PointMap:
    with reading(Address.parse(path).path):
        return PointMap(read_points(path))


def read_poses(path: FileName) -> Trajectory:
    """Poses of a sensor in a map or in an odometry frame, in order of time."""
    address = Address.parse(path)
    with reading(address.path):
        return _usual(candidates(address, "poses"), address).load()


def read_camera(path: FileName | None = None, events: EventSource | None = None) -> Camera:
    """The calibration in a file or, with no path, the one that the recording of `events` holds.

    Give `events` where you have them. They pick their own camera among several, and supply the sensor's size where
    the file lacks it. Without them, cam0 or the left camera is taken.
    """
    if path is None and not isinstance(events, EventRecording):
        raise InputError("These events hold no calibration. Give a calibration file.")
    address = Address(events.path) if path is None and isinstance(events, EventRecording) else Address.parse(path or "")
    with reading(address.path):
        part = _camera_part(address, events)
        if path is None and part.label == FRAME_CAMERA:
            raise InputError(
                f"Its only calibration, {part.name}, is that of a frame camera. Give the event camera's (--camera)."
            )
        calibration: Intrinsics = part.load()
        return calibration.camera(calibration.size or address.size or _sensor_size(calibration, events, address))


def read_extrinsic(path: FileName, events: EventSource | None = None, poses: FileName | None = None) -> Array:
    """`T_body_camera`, from a matrix, a calibration, a bag's transforms (`drive.bag#body:camera`), or `forward`.

    Where the file holds several, `events` pick the camera, and `poses` from a bag pick the body: the frame they are of.
    """
    if os.fspath(path) == "forward":
        return T_BODY_FORWARD_CAMERA.copy()
    address = Address.parse(path)
    body = moving_frame(poses) if poses is not None else ""
    with reading(address.path):
        parts = _of_these_events(candidates(address, "extrinsic"), events)
        return _usual([part for part in parts if body and part.frame() == body] or parts, address).load()


def moving_frame(poses: FileName) -> str:
    """The name of the frame whose poses these are; empty unless they come from a bag that has it."""
    address = Address.parse(poses)
    with reading(address.path):
        return _usual(candidates(address, "poses"), address).frame()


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
        parts = candidates(address, "imu")
        imu: Imu = _usual(_of_these_events(parts, events), address).load(events)
    if extrinsic is not None and os.fspath(extrinsic) == "forward":
        return replace(imu, T_imu_camera=read_extrinsic(extrinsic))
    if extrinsic is not None:
        return _mounted(imu, Address.parse(extrinsic), events, required=True)
    if imu.T_imu_camera is None and camera is not None:
        return _mounted(imu, Address.parse(camera), events, required=False)
    return imu


def _mounted(imu: Imu, address: Address, events: EventSource | None, required: bool) -> Imu:
    with reading(address.path):
        if required:
            parts = candidates(address, "extrinsic")
            parts = [part for part in parts if "imu" in part.frame()] or parts
        else:
            chosen = _camera_part(address, events)
            parts = [part for part in contents(address, "camera") if part.kind == "extrinsic" and part.frame() == "imu"]
            parts = [part for part in parts if part.name.removesuffix("imu").strip("/") in ("", chosen.name)]
            if not parts:
                return imu
        part = only(_of_these_events(parts, events), address.path)
        return replace(imu, t_us=imu.t_us - part.time_offset_us, T_imu_camera=part.load())


def candidates(address: Address, kind: Kind) -> list[Part]:
    """The file's parts of this kind, or those that the address names."""
    everything = contents(address, kind)
    parts = [part for part in everything if part.kind == kind]
    if not parts:
        kinds = dict.fromkeys(part.kind for part in everything if part.kind != "unread")
        held = " and ".join(_NOUNS.get(each, each) for each in kinds)
        wanted = _NOUNS.get(kind, kind)
        found = f"It holds {held}, not {wanted}" if held else f"Nothing in it is laid out as {wanted}"
        raise InputError(f"{found}. Give a file with {wanted}{' (--camera)' if kind == 'camera' else ''}.")
    return named(parts, address.name)


def _camera_part(address: Address, events: EventSource | None) -> Part:
    parts = candidates(address, "camera")
    if events is not None:
        return only(_of_these_events(parts, events), address.path)
    part = _usual(parts, address)
    if len(parts) > 1:
        others = ", ".join(other.name for other in parts if other is not part)
        logging.getLogger(__name__).warning("%s: using %s; it also holds %s.", address.path, part.name, others)
    return part


def _usual(parts: list[Part], address: Address) -> Part:
    return only([part for part in parts if part.usual] or parts, address.path)


def _of_these_events(parts: list[Part], events: EventSource | None) -> list[Part]:
    """Narrow down by what is known of the events: their topic or group, the side they are named after, their size."""
    if not isinstance(events, EventRecording) or len(parts) == 1:
        return parts
    place = "/".join(events.name.strip("/").split("/")[: -1 if events.name.endswith("events") else None])
    sides = _sides(events.name) or _sides(events.path.name) or _sides(events.path.resolve().parent.name)
    tests = [
        lambda part: place and f"/{place}/" in f"/{part.name}/ /{part.label}/",
        lambda part: "event" in part.label,
        lambda part: part.label != FRAME_CAMERA,
        lambda part: len(sides) == 1 and sides == _sides(f"{part.name} {part.label}"),
        lambda part: events.size and part.kind == "camera" and _stated_size(part) == events.size,
    ]
    for test in tests:
        parts = list(filter(test, parts)) or parts
    return parts


def _sides(text: str) -> set[str]:
    return set(re.findall(r"(?<![a-z])(left|right)(?![a-z])", text.lower()))


def _stated_size(part: Part) -> tuple[int, int] | None:
    try:
        return part.load().size
    except InputError:
        return None


def _sensor_size(calibration: Intrinsics, events: EventSource | None, address: Address) -> tuple[int, int]:
    """The events' own, or else the smallest sensor on the market that holds them and is centred as the lens is."""
    if events is not None and events.size:
        return events.size
    optics = calibration.optics
    packets = list(filter(len, islice(events.packets(), 5))) if events is not None else []
    right, bottom = (max((int(getattr(packet, axis).max()) for packet in packets), default=0) for axis in "xy")
    fitting = [
        (width, height)
        for width, height in _SENSORS
        if right < width and bottom < height and max(abs(optics.cx / width - 0.5), abs(optics.cy / height - 0.5)) < 0.1
    ]
    if len(fitting) == 1 or (fitting and packets):
        return next((size for size in fitting if size == (right + 1, bottom + 1)), fitting[-1])
    raise InputError(f"It does not give the sensor's size. Add that to its name, as in '{address.path.name}#640x480'.")
