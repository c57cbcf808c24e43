"""What a file holds, as plain values."""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.calibration.intrinsics import Intrinsics
from celloc.formats.clouds.checks import checked
from celloc.formats.detect import contents
from celloc.formats.parts import Address, FileName, Kind, Part, named, reading
from celloc.formats.poses.text import NoTimes
from celloc.formats.read import open_recording, read_camera
from celloc.formats.recording import EventRecording
from celloc.formats.scans.scan import Scans
from celloc.geometry.imu import Imu
from celloc.geometry.trajectory import Trajectory
from celloc.progress import progress

Facts = dict[str, Any]
_MAX_NAMED = 10


def describe(path: FileName) -> Facts:
    """Read a file's main part to its end, or the part named after `#`. `parts` lists all, if there are several."""
    address = Address.parse(path)
    with reading(address.path):
        listed = contents(address)
        everything = [part for part in listed if part.kind != "unread"]
        unread = [{"name": part.name, "format": part.format} for part in listed if part.kind == "unread"]
        if not everything:
            topics = ", ".join(f"{each['name']} ({each['format'].rpartition(', ')[2]})" for each in unread[:_MAX_NAMED])
            held = f" Its topics are {topics}." if topics else ""
            raise InputError(f"It holds no events, map, scans, camera, poses or IMU in a known layout.{held} Check it.")
        part = min(named(listed, address.name), key=lambda each: (get_args(Kind).index(each.kind), not each.usual))
        facts: Facts = {"kind": part.kind, "format": part.format} | ({"name": part.name} if part.name else {})
        facts |= _facts(part, address)
        if len(everything) > 1:
            facts["parts"] = [{"kind": each.kind, "name": each.name, "format": each.format} for each in everything]
        return facts | {"unread": unread} if unread else facts


def _facts(part: Part, address: Address) -> Facts:
    match part.kind:
        case "events":
            with open_recording(part, address) as recording:
                return _events(recording)
        case "map":
            return _map(checked(part.load()))
        case "scans":
            return _scans(part.load())
        case "camera":
            return _camera(part.load(), address.size)
        case "extrinsic":
            return {"T_body_camera": part.load().tolist()}
        case "imu":
            return _imu(part.load())
        case "model":
            return _model(part.load(), address)
    try:
        return _poses(part.load())
    except NoTimes as without:
        return {"count": len(without.poses), "bounds": _bounds(without.poses[:, :3, 3]), "note": str(without)}


def _events(recording: EventRecording) -> Facts:
    first, last = recording.span_us
    count = on = right = bottom = 0
    for block in filter(len, progress(recording.blocks(), "Counting events", unit="block")):
        count += len(block)
        on += int(np.count_nonzero(block.on))
        right = max(right, int(block.x.max()))
        bottom = max(bottom, int(block.y.max()))
    facts = {"count": count, "on": on, "t_start_us": first, "t_end_us": last, "x_max": right, "y_max": bottom}
    if recording.stray_count:
        facts["strays"] = recording.stray_count
    if recording.time_shift_us:
        facts["time_shift_us"] = recording.time_shift_us
    if recording.size:
        facts["width"], facts["height"] = recording.size
    try:
        camera = read_camera(None, recording)
    except InputError as error:
        has_one = any(part.kind == "camera" for part in contents(Address(recording.path), "camera"))
        return facts | {"note": str(error).removeprefix(f"{recording.path}: ")} if has_one else facts
    return _camera(Intrinsics(camera, (camera.width, camera.height)), None) | facts


def _map(chunks: Iterator[Array]) -> Facts:
    count = total = 0
    corners = []
    has_intensity = True
    darkest = np.inf
    brightest = -np.inf
    for chunk in progress(chunks, "Reading points", unit="block"):
        finite = np.isfinite(chunk[:, :3]).all(axis=1)
        total += len(chunk)
        points = chunk if finite.all() else chunk[finite]
        if not len(points):
            continue
        count += len(points)
        corners += _bounds(points[:, :3])
        has_intensity &= points.shape[1] > 3
        shades = points[:, 3:][np.isfinite(points[:, 3:])]
        darkest = shades.min(initial=darkest)
        brightest = shades.max(initial=brightest)
    if not count:
        raise InputError("The map has no finite points. Give a point cloud with x, y and z in metres.")
    facts = {"count": count, "not_finite": total - count, "bounds": _bounds(np.array(corners))}
    if has_intensity and darkest < brightest:
        facts["intensity"] = [float(darkest), float(brightest)]
    return facts


def _scans(scans: Scans) -> Facts:
    points = 0
    has_times = has_intensity = False
    for scan in progress(scans, "Reading scans", unit="scan"):
        points += len(scan.points)
        has_times |= scan.offsets_s is not None
        has_intensity |= scan.intensity is not None
    assert scans.t_us is not None
    first, last = scans.t_us[[0, -1]].tolist()
    facts = {"count": len(scans), "points": points, "t_start_us": first, "t_end_us": last, "frame": scans.frame}
    return facts | {"point_times": has_times, "with_intensity": has_intensity}


def _camera(found: Intrinsics, size: tuple[int, int] | None) -> Facts:
    optics = found.optics
    size = found.size or size
    facts: Facts = {"width": size[0], "height": size[1]} if size else {}
    facts |= dict(zip(("fx", "fy", "cx", "cy"), optics.intrinsics.tolist(), strict=True))
    return facts | {"lens": optics.lens, "distortion": list(optics.distortion)}


def _poses(trajectory: Trajectory) -> Facts:
    first, last = trajectory.t_us[[0, -1]].tolist()
    return {
        "count": len(trajectory),
        "gaps": 0 if trajectory.gaps is None else int(trajectory.gaps.sum()),
        "t_start_us": first,
        "t_end_us": last,
        "bounds": _bounds(trajectory.poses[:, :3, 3]),
    }


def _imu(imu: Imu) -> Facts:
    facts: Facts = {"count": len(imu), "t_start_us": int(imu.t_us[0]), "t_end_us": int(imu.t_us[-1])}
    if imu.T_imu_camera is not None:
        facts["T_body_camera"] = imu.T_imu_camera.tolist()
    return facts


def _model(header: Any, address: Address) -> Facts:
    from celloc.methods.checkpoint import model_hash
    from celloc.methods.model_file import count_parameters

    return {
        "method": header.method,
        "parameters": count_parameters(address.path),
        "sha256": model_hash(address.path),
        "settings": header.settings,
    }


def _bounds(points: Array) -> list[list[float]]:
    return [points.min(axis=0).tolist(), points.max(axis=0).tolist()]
