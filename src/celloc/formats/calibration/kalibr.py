"""Kalibr's camera chains."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from celloc.arrays import Array
from celloc.files import replacing
from celloc.formats.calibration.intrinsics import Intrinsics, numbers
from celloc.formats.parts import FileName, Part
from celloc.formats.poses.checked import matrix_pose
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert


def write_camera(path: FileName, camera: Camera) -> None:
    """A radtan lens with more than Kalibr's four coefficients keeps them all, in OpenCV's order."""
    entry = {
        "camera_model": "pinhole",
        "intrinsics": camera.intrinsics.tolist(),
        "distortion_model": "none" if camera.lens == "pinhole" else camera.lens,
        "distortion_coeffs": list(camera.distortion),
        "resolution": [int(camera.width), int(camera.height)],
    }
    with replacing(Path(path)) as partial_path:
        partial_path.write_text(yaml.safe_dump({"cam0": entry}, default_flow_style=None, sort_keys=False, width=200))


def parts(document: Mapping[str, Any]) -> Iterator[Part]:
    for name, entry in ({"": document} | dict(document)).items():
        if camera := re.fullmatch(r"T_(cam\d+)_(lidar|imu|body)", name):
            yield Part("extrinsic", "Kalibr", partial(_transform, entry, True), f"{camera[1]}/{camera[2]}")
        if not isinstance(entry, Mapping):
            continue
        label = str(entry.get("rostopic", ""))
        if "intrinsics" in entry and not isinstance(entry["intrinsics"], Mapping):
            yield Part("camera", "Kalibr", partial(Intrinsics.from_kalibr, entry), name, label, name == "cam0")
        for key, value in entry.items():
            if frames := re.fullmatch(r"T_(?:cam(?:era)?_(imu|lidar|body)|(imu|lidar|body)_cam(?:era)?)", str(key)):
                load = partial(_transform, value, bool(frames[1]))
                body = frames[1] or frames[2]
                shift = float(entry.get("timeshift_cam_imu", 0)) if body == "imu" else 0
                yield Part(
                    "extrinsic",
                    "Kalibr",
                    load,
                    f"{name}/{body}".strip("/"),
                    label,
                    False,
                    partial(str, body),
                    round(shift * 1e6),
                )


def _transform(values: Any, camera_first: bool) -> Array:
    """`T_body_camera`."""
    pose = matrix_pose(numbers(values, "transform"))
    return invert(pose) if camera_first else pose
