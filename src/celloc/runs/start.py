"""What --init says: a file of rough poses, a typed pose, or a typed position."""

import math
import os
import re
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US
from celloc.formats.parts import Address
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, level_camera, make_pose
from celloc.geometry.quaternions import quaternion_matrix
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap
from celloc.runs.recording import CalibratedRecording
from celloc.search.upright import find_up

_COUNTS = _POSITION, _WITH_YAW, _WITH_QUATERNION = 2, 4, 7
_FORMS = '"x y", "x y z yaw_degrees" or "x y z qx qy qz qw"'
_QUATERNION_TOLERANCE = 0.02


def typed_start(text: str, T_body_camera: Array | None = None) -> Array:
    """A guess for `Tracker`: (x, y), or the camera's 4x4 pose. With an extrinsic, a typed pose is the body's."""
    numbers = _typed_numbers(text)
    if not numbers or len(numbers) not in _COUNTS or not all(map(math.isfinite, numbers)):
        raise InputError(f"--init {text!r} is neither a file nor a pose. Type two, four or seven numbers: {_FORMS}.")
    if len(numbers) == _POSITION:
        return np.array(numbers)
    if len(numbers) == _WITH_YAW:
        forward = level_camera(numbers[:3], math.radians(numbers[3]))
        return forward if T_body_camera is None else forward @ invert(T_BODY_FORWARD_CAMERA) @ T_body_camera
    length = math.hypot(*numbers[3:])
    if abs(length - 1) > _QUATERNION_TOLERANCE:
        raise InputError(f'--init {text!r}: its quaternion has length {length:.3g}, not 1. Type "x y z qx qy qz qw".')
    pose = make_pose(quaternion_matrix(np.array(numbers[3:])), numbers[:3])
    return pose if T_body_camera is None else pose @ T_body_camera


def is_typed(init: str | Path) -> bool:
    """Whether it is numbers, and not the name of a file."""
    return _typed_numbers(init) is not None


def is_position(init: str | Path | None) -> bool:
    """Whether it is a typed position alone."""
    return len(_typed_numbers(init) or ()) == _POSITION


def read_guesses(init: str | Path, recording: CalibratedRecording) -> Trajectory:
    """The camera's poses on the events' clock. A typed one is for the first whole window."""
    if not is_typed(init):
        return recording.poses(init)
    if is_position(init):
        raise InputError(f"--init {init!r} is a position alone, which celloc track can start from. Give a whole pose.")
    pose = typed_start(os.fspath(init), recording.T_body_camera)
    return Trajectory(np.array([first_window_us(recording)]), pose[None])


def first_window_us(recording: CalibratedRecording) -> int:
    """The end of the first whole window."""
    if recording.first_us + WINDOW_US > recording.end_us:
        raise InputError(f"{recording.events.path}: it is shorter than one window of 100 ms. Give a longer recording.")
    return recording.first_us + WINDOW_US


def check_upright(init: str | Path | None, point_map: PointMap) -> None:
    """Refuse a typed start that takes z as up in a map where it is not."""
    if len(_typed_numbers(init) or ()) in (_POSITION, _WITH_YAW):
        find_up(point_map).require_z()


def _typed_numbers(init: str | Path | None) -> list[float] | None:
    """None if it is not a list of numbers, or is the name of a file."""
    if init is None:
        return None
    text = os.fspath(init)
    try:
        numbers = [float(word) for word in re.sub(r"[,;()\[\]]", " ", text.replace("\N{MINUS SIGN}", "-")).split()]
    except ValueError:
        return None
    return None if text and Address.parse(text).path.exists() else numbers
