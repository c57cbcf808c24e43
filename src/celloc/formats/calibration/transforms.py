"""The names under which tools write a camera's extrinsic, and the one reader of them all."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.calibration.sections import Section, is_numbers, numbers, plain
from celloc.formats.parts import Part
from celloc.formats.poses.checked import from_quaternions, matrix_pose
from celloc.geometry.poses import invert

# Where a visual-inertial system says B or "body", it means its IMU. In `T_body_camera` it is any body.
_BODIES = {"imu": r"imu\d?|i|b|s", "lidar": r"lidar|velo|velodyne|l", "body": r"body|base|baselink"}
_BODY = f"(?P<body>{'|'.join(_BODIES.values())})"
_CAMERA = r"(?P<camera>(cam|camera|event|c)\d?)"
# Keys in plain spelling, and whether the transform takes points from the body to the camera.
_KEYS = (
    (f"t{_BODY}{_CAMERA}", False),
    (f"t{_CAMERA}{_BODY}", True),
    (f"{_BODY}t{_CAMERA}", False),
    (f"{_CAMERA}t{_BODY}", True),
)
# A rotation's key, a translation's, the camera, the body, and the same: VINS-Mono, ESVIO and FAST-LIVO.
_PAIRS = (
    ("extrinsicrotation", "extrinsictranslation", "", "imu", False),
    ("extrinsicrotationevent", "extrinsictranslationevent", "event0", "imu", False),
    ("rcl", "pcl", "", "lidar", True),
)
_UNNAMED = "t|matrix|transform|transformation|extrinsic"
# The keys of a position and a quaternion in a section of their own.
_POSE_KEYS = (
    "x y z qx qy qz qw",
    "px py pz qx qy qz qw",
    "tx ty tz qx qy qz qw",
    "translation.x translation.y translation.z rotation.x rotation.y rotation.z rotation.w",
    "position.x position.y position.z orientation.x orientation.y orientation.z orientation.w",
)
_LONGEST_SHIFT_S = 1e12
_SAME_TRANSFORM = 0.01
_VINS_HAS_NO_GUESS = "2"


@dataclass(frozen=True)
class _Mount:
    camera: str
    body: str
    load: Callable[[], Array]
    """Gives `T_body_camera`."""
    time_offset_us: int = 0
    is_stated: bool = True


def extrinsic_parts(document: Section, cameras: list[Part]) -> list[Part]:
    mounts: dict[tuple[str, str], _Mount] = {}
    for section in document.walk():
        for mount in _mounts(section, any(camera.name == section.name for camera in cameras)):
            if earlier := mounts.get((mount.camera, mount.body)):
                mount = replace(earlier, load=partial(_agreed, earlier.load, mount.load))
            mounts[mount.camera, mount.body] = mount
    for section in document.children():
        mounts = dict(_along_chain(section, mounts)) | mounts
    labels = {camera.name: camera.label for camera in cameras}
    parts = [
        Part(
            "extrinsic",
            "named transform",
            mount.load,
            f"{camera}/{body}".strip("/"),
            labels.get(camera, ""),
            usual=mount.is_stated,
            frame=partial(str, body),
            time_offset_us=mount.time_offset_us,
        )
        for (camera, body), mount in sorted(mounts.items())
    ]
    # Beside a camera, an unnamed transform could be of anything and in either direction.
    unnamed = document.entries if _pose_values(document.entries) else document.get(_UNNAMED)
    if not parts and not cameras and _is_transform(unnamed):
        return [Part("extrinsic", "matrix", partial(_pose, unnamed))]
    return parts


def _mounts(section: Section, is_camera: bool) -> Iterator[_Mount]:
    for key, value in section.entries.items():
        # EuRoC's S is the sensor that its file is about.
        spelling = "tbc" if key == "T_BS" and is_camera else plain(key)
        for pattern, inverted in _KEYS:
            if (frames := re.fullmatch(pattern, spelling)) and _is_transform(value):
                body = next(name for name, words in _BODIES.items() if re.fullmatch(words, frames["body"]))
                body = "imu" if spelling.startswith("bodyt") else body
                camera = frames["camera"] if frames["camera"][-1].isdigit() and not section.name else section.name
                yield _Mount(camera, body, partial(_pose, value, inverted), _time_offset_us(section, body))
                break
    for rotation, translation, camera, body, inverted in _PAIRS:
        values = section.get(rotation), section.get(translation)
        if all(map(is_numbers, values)) and str(section.get("estimateextrinsic")) != _VINS_HAS_NO_GUESS:
            yield _Mount(
                camera or section.name, body, partial(_joined_pose, *values, inverted), _time_offset_us(section, body)
            )


def _along_chain(section: Section, mounts: dict[tuple[str, str], _Mount]) -> Iterator[tuple[tuple[str, str], _Mount]]:
    """Kalibr relates each camera to the one before, so the first one's mount gives the others'."""
    number = re.fullmatch(r"cam(\d)", section.name)
    if number and _is_transform(T_this_previous := section.get("tcncnm1")):
        for (camera, body), previous in mounts.items():
            if camera == f"cam{int(number[1]) - 1}":
                load = partial(_next_camera, previous.load, T_this_previous)
                yield (section.name, body), replace(previous, camera=section.name, load=load, is_stated=False)


def _next_camera(load_previous: Callable[[], Array], T_this_previous: Any) -> Array:
    return load_previous() @ _pose(T_this_previous, inverted=True)


def _time_offset_us(section: Section, body: str) -> int:
    """Kalibr's and VINS's are both what must be added to the camera's times to give the IMU's. The one that
    `celloc calibrate` writes is added to the body's."""
    if body == "imu":
        seconds = numbers(section.get("timeshiftcamimu|td"), "time shift")
    else:
        seconds = -numbers(section.get("timeoffsets"), "time offset")
    if not (np.abs(seconds) < _LONGEST_SHIFT_S).all():
        raise InputError("Its time shift is not a finite number of seconds. Correct the file.")
    return round(seconds[0] * 1e6) if len(seconds) else 0


def _agreed(load_first: Callable[[], Array], load_second: Callable[[], Array]) -> Array:
    pose = load_first()
    if np.abs(pose - load_second()).max() > _SAME_TRANSFORM:
        raise InputError("It gives the extrinsic twice, and the two do not agree. Remove the wrong one.")
    return pose


def _is_transform(value: Any) -> bool:
    return is_numbers(value) or _pose_values(value) is not None


def _pose_values(value: Any) -> list[Any] | None:
    if not isinstance(value, Mapping):
        return None
    choices = (list(map(Section(value).get, keys.split())) for keys in _POSE_KEYS)
    return next((values for values in choices if None not in values), None)


def _pose(value: Any, inverted: bool = False) -> Array:
    """From a matrix, or from x y z qx qy qz qw."""
    values = numbers(_pose_values(value) or value, "transform")
    pose = from_quaternions(values[None, :3], values[None, 3:])[0] if len(values) == 7 else matrix_pose(values)
    return invert(pose) if inverted else pose


def _joined_pose(rotation: Any, translation: Any, inverted: bool) -> Array:
    matrix = numbers(rotation, "rotation")
    vector = numbers(translation, "translation")
    if (len(matrix), len(vector)) != (9, 3):
        raise InputError("Its extrinsic is not a 3x3 rotation and a translation. Correct the file.")
    return _pose(np.column_stack([matrix.reshape(3, 3), vector]), inverted)
