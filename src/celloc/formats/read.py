"""Reading events, maps, cameras, poses and extrinsics from any supported format.

Where a file holds several, name one after `#`: `drive.bag#/left/events`, `camchain.yaml#cam1`, `data.h5#right`.
A time unit (`#ns`) or a sensor size (`#240x180`) that the file does not state goes there too.
"""

import logging
import os
import re
from collections.abc import Iterator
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
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap

_SENSORS = [(128, 128), (240, 180), (304, 240), (320, 240), (346, 260), (320, 320), (480, 360), (640, 480), (1280, 720)]
_NOUNS = {"map": "a map", "camera": "a calibration", "extrinsic": "an extrinsic", "model": "a model"}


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
        parts = candidates(address, "camera")
        if events is None:
            part = _usual(parts, address)
            if len(parts) > 1:
                others = ", ".join(other.name for other in parts if other is not part)
                logging.getLogger(__name__).warning("%s: using %s; it also holds %s.", address.path, part.name, others)
        else:
            part = only(_of_these_events(parts, events), address.path)
        if path is None and part.label == FRAME_CAMERA:
            raise InputError(
                f"Its only calibration, {part.name}, is that of a frame camera. Give the event camera's (--camera)."
            )
        calibration: Intrinsics = part.load()
        return calibration.camera(calibration.size or address.size or _sensor_size(calibration, events, address))


def read_extrinsic(path: FileName, events: EventSource | None = None) -> Array:
    """`T_body_camera`, from a matrix, a Kalibr file, a bag's /tf_static (`drive.bag#body:camera`), or `forward`."""
    if os.fspath(path) == "forward":
        return T_BODY_FORWARD_CAMERA.copy()
    address = Address.parse(path)
    with reading(address.path):
        return only(_of_these_events(candidates(address, "extrinsic"), events), address.path).load()


def candidates(address: Address, kind: Kind) -> list[Part]:
    everything = contents(address, kind)
    parts = [part for part in everything if part.kind == kind]
    if not parts:
        held = " and ".join(dict.fromkeys(_NOUNS.get(part.kind, part.kind) for part in everything))
        wanted = _NOUNS.get(kind, kind)
        found = f"It holds {held}, not {wanted}" if held else f"Nothing in it is laid out as {wanted}"
        raise InputError(f"{found}. Give a file with {wanted}{' (--camera)' if kind == 'camera' else ''}.")
    return named(parts, address.name)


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
