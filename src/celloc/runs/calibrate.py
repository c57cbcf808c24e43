"""`celloc calibrate` in Python: the camera's mount and clock, from a body's poses in the map and a rough mount."""

from dataclasses import dataclass, replace

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US
from celloc.geometry.poses import invert, pose_distance
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate, Localizer
from celloc.progress import progress
from celloc.runs.calibration import MIN_POSES, Calibration, fit_calibration
from celloc.runs.intrinsics import refined_intrinsics
from celloc.runs.recording import CalibratedRecording

# Frames are taken in bursts, as the fit of the time offset needs the camera's velocity.
_BURST = 10
_MOVING_SHARE = 0.1
_ROUGH_FRAMES = 24
_AMPLE_SUPPORT = 5
_LEAST_SUPPORT = 3
_SUPPORT_DEGREES = 2.0
_CLOSE_ERROR = (0.3, 2.0)
_SETTLED_SHARE = 0.5
_FURTHER_ROUNDS = 2
# In simulated drives, the error that all frames share is about this much of one frame's.
_SHARED_ERROR = 0.4


class NoCalibration(Exception):
    """Too few frames were found in the map. The message says what to try."""


@dataclass(frozen=True, eq=False)
class MountedCamera:
    """A body's poses, with a mount and a clock for its camera."""

    body: Trajectory
    T_body_camera: Array
    time_offset_s: float

    def poses(self) -> Trajectory:
        """On the events' clock."""
        t_us = self.body.t_us + round(1e6 * self.time_offset_s)
        return Trajectory(t_us, self.body.poses @ self.T_body_camera, self.body.gaps)

    def fitted(self, calibration: Calibration) -> "MountedCamera":
        offset_s = self.time_offset_s if calibration.time_offset_s is None else calibration.time_offset_s
        return MountedCamera(self.body, calibration.T_body_camera, offset_s)


def calibrate(
    localizer: Localizer,
    recording: CalibratedRecording,
    mounted: MountedCamera,
    t_us: Array,
    init_error: tuple[float, float],
) -> tuple[Calibration, list[str]]:
    """Find the mount roughly from a few frames, then fit it and the offset to all those at `t_us`. Also gives notes."""
    mounted = _roughly_mounted(localizer, recording, mounted, t_us, init_error)
    estimates = _solve_all(localizer, recording, mounted.poses(), t_us)
    notes = []
    # A wrong lens would pass for a shifted or turned camera.
    if refinement := refined_intrinsics(localizer, estimates, recording.window):
        localizer = refinement.localizer
        notes.append(refinement.note)
        estimates = _solve_all(localizer, recording, mounted.poses(), t_us)
    calibration = _fit(localizer, estimates, mounted)
    for _ in range(_FURTHER_ROUNDS):
        fitted = mounted.fitted(calibration)
        if _settled(mounted.poses(), fitted.poses(), t_us):
            break
        mounted = fitted
        calibration = _fit(localizer, _solve_all(localizer, recording, mounted.poses(), t_us), mounted)
    return calibration, notes


def frame_times(recording: CalibratedRecording, poses: Trajectory, frames: int) -> Array:
    """The ends of up to about `frames` windows, spread over the stretches in which the body moves."""
    if frames < _BURST:
        raise InputError(f"--frames is {frames}. Give {_BURST} or more.")
    t_us = np.arange(recording.first_us + WINDOW_US, recording.end_us + 1, WINDOW_US)
    t_us = t_us[poses.covers(t_us) & poses.covers(t_us - WINDOW_US)]
    if len(t_us) < MIN_POSES:
        raise InputError(
            f"The poses and the events share {len(t_us) * WINDOW_US / 1e6:.1f} s. Give a recording of 10 s or more."
        )
    motions = np.array(pose_distance(poses.at(t_us - WINDOW_US), poses.at(t_us)))
    lively = np.percentile(motions, 95, axis=1, keepdims=True)
    t_us = t_us[(motions >= _MOVING_SHARE * lively).any(axis=0)]
    if len(t_us) <= frames:
        return t_us
    bursts = frames // _BURST
    starts = np.linspace(0, len(t_us) - _BURST, bursts).astype(int)
    return t_us[np.unique(starts[:, None] + np.arange(_BURST))]


def _roughly_mounted(
    localizer: Localizer,
    recording: CalibratedRecording,
    mounted: MountedCamera,
    t_us: Array,
    init_error: tuple[float, float],
) -> MountedCamera:
    """The mount on which the most frames agree. A frame that fits the map counts, even if its pose is loose."""
    guesses = mounted.poses()
    spread = t_us[np.unique(np.linspace(0, len(t_us) - 1, _ROUGH_FRAMES).astype(int))]
    mounts = np.empty((0, 4, 4))
    support = np.zeros(1, int)
    for t in progress(np.random.default_rng(localizer.seed).permutation(spread), "Finding the mount"):
        estimate = _solve(localizer, recording, guesses, t, init_error)
        found = estimate.T_map_camera
        if found is None or not estimate.fits_map:
            continue
        mounts = np.concatenate([mounts, [mounted.T_body_camera @ invert(guesses.at(t)) @ found]])
        metres, radians = np.transpose([pose_distance(mount, mounts) for mount in mounts], (1, 0, 2))
        agree = (metres < _CLOSE_ERROR[0]) & (radians < np.radians(_SUPPORT_DEGREES))
        support = agree.sum(axis=1)
        if support.max() >= _AMPLE_SUPPORT:
            break
    if support.max() < _LEAST_SUPPORT:
        raise NoCalibration(
            f"No {_LEAST_SUPPORT} of {len(spread)} frames agree on a mount. Check that the poses are in the map's "
            "frame, and give a closer --extrinsic or --time-offset, or a larger --init-error. "
            "celloc localize, given the same files, shows each frame and names the usual mistakes."
        )
    return MountedCamera(mounted.body, mounts[support.argmax()], mounted.time_offset_s)


def _solve(
    localizer: Localizer, recording: CalibratedRecording, guesses: Trajectory, t_us: int, error: tuple[float, float]
) -> Estimate:
    return localizer.localize(recording.window(int(t_us)), guesses.at(t_us), error)


def _solve_all(
    localizer: Localizer, recording: CalibratedRecording, guesses: Trajectory, t_us: Array
) -> list[Estimate]:
    covered = progress(t_us[guesses.covers(t_us)], "Calibrating", unit="frame")
    return [replace(_solve(localizer, recording, guesses, t, _CLOSE_ERROR), matches=None) for t in covered]


def _fit(localizer: Localizer, estimates: list[Estimate], mounted: MountedCamera) -> Calibration:
    trusted = [estimate for estimate in estimates if estimate.trusted]
    t_us = np.array([estimate.t_us for estimate in trusted], np.int64)
    poses = np.reshape([estimate.T_map_camera for estimate in trusted], (-1, 4, 4))
    lag_s = localizer.method.apparent_lag_s
    calibration = fit_calibration(
        Trajectory(t_us, poses), mounted.poses(), mounted.T_body_camera, mounted.time_offset_s, _SHARED_ERROR, lag_s
    )
    if calibration is None:
        raise NoCalibration(
            f"{len(trusted)} of {len(estimates)} frames were trusted, and the fit needs {MIN_POSES}. "
            "Give more --frames, or a recording that passes more edges in depth. "
            "celloc localize, given the same files, shows each frame."
        )
    return calibration


def _settled(before: Trajectory, after: Trajectory, t_us: Array) -> bool:
    """Whether the guesses were well within the error that the search allowed for."""
    t_us = t_us[before.covers(t_us) & after.covers(t_us)]
    metres, radians = np.percentile(pose_distance(before.at(t_us), after.at(t_us)), 90, axis=1)
    return bool(max(metres / _CLOSE_ERROR[0], np.degrees(radians) / _CLOSE_ERROR[1]) < _SETTLED_SHARE)
