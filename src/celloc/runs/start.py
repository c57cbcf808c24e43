"""What --init says: a file of rough poses, or a typed pose."""

import math
import os
from pathlib import Path

import numpy as np

from celloc.errors import InputError
from celloc.events.packet import WINDOW_US
from celloc.formats.parts import Address
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, level_camera
from celloc.geometry.trajectory import Trajectory
from celloc.runs.recording import CalibratedRecording


def read_guesses(init: str | Path, recording: CalibratedRecording) -> Trajectory:
    """The camera's poses on the events' clock. A typed one is for the first whole window."""
    return _typed_guess(os.fspath(init), recording) or recording.poses(init)


def _typed_guess(text: str, recording: CalibratedRecording) -> Trajectory | None:
    try:
        numbers = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        return None
    if text and Address.parse(text).path.exists():
        return None
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise InputError(f'--init {text!r} is neither a file nor a pose. Type four numbers: "x y z yaw_degrees".')
    if recording.first_us + WINDOW_US > recording.end_us:
        raise InputError(f"{recording.events.path}: it is shorter than one window of 100 ms. Give a longer recording.")
    pose = level_camera(numbers[:3], math.radians(numbers[3]))
    if recording.T_body_camera is not None:
        pose = pose @ invert(T_BODY_FORWARD_CAMERA) @ recording.T_body_camera
    return Trajectory(np.array([recording.first_us + WINDOW_US]), pose[None])
