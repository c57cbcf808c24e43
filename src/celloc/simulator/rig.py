"""A robot that carries the simulated camera, with a LiDAR that sweeps as it drives."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US
from celloc.formats.scans.scan import Scan
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, moved, offset_pose
from celloc.geometry.trajectory import Trajectory
from celloc.simulator.recording import Recording, Scenario

T_BASE_LIDAR = offset_pose(np.array([0.1, 0.0, 0.6, 0.0, 0.0, 0.0]))
T_CAMERA_IMU = offset_pose(np.array([0.01, -0.02, -0.01, 0.0, 0.0, np.pi / 2]))
_CAMERA_ON_BASE = offset_pose(np.array([0.3, 0.1, 0.45, 0.01, 0.02, -0.03])) @ T_BODY_FORWARD_CAMERA
# Indoors the simulated camera looks down by this much, and the robot should still be about level.
_INDOOR_TILT = offset_pose(np.array([0, 0, 0, -0.15, 0, 0]))
_EPOCH_US = 1_700_000_000_000_000
_DAY_US = 86_400_000_000
_MAX_VISITS = 1000
_SITE_STEP_METRES = 100.0
_SURGE = 0.3
_SWEEP_KNOTS = 101
_MAX_TIME_OFFSET_S = 10


def site_visit(scenario: Scenario, visit: int = 0) -> Scenario:
    """A drive through the scenario's place, at a speed that varies and among traffic. Each visit is on another day."""
    if not 0 <= visit <= _MAX_VISITS:
        raise InputError(f"The visit is {visit}. Give one from 0 to {_MAX_VISITS}.")
    start_us = _EPOCH_US + visit * _DAY_US
    return replace(
        scenario, visit=visit, start_us=start_us, surge=_SURGE, traffic=True, site_step_metres=_SITE_STEP_METRES
    )


@dataclass(frozen=True, eq=False)
class Rig:
    """Its map's frame is that of the LiDAR as the first visit begins, as it would be with SLAM."""

    recording: Recording
    mount_error: tuple[float, float] = (0.0, 0.0)
    """How far the camera's stated mount is from the true one, in metres and degrees."""
    time_offset_s: float = 0.0
    """What must be added to the times of the LiDAR and its poses, to put them on the camera's clock."""

    def __post_init__(self) -> None:
        metres, degrees = self.mount_error
        if not (0 <= metres < np.inf and 0 <= degrees <= 180 and abs(self.time_offset_s) <= _MAX_TIME_OFFSET_S):
            raise InputError(f"Give a mount error of 0 or more, and a time offset within {_MAX_TIME_OFFSET_S} s.")

    @property
    def T_base_camera(self) -> Array:
        return _CAMERA_ON_BASE @ _INDOOR_TILT if self.recording.route.indoors else _CAMERA_ON_BASE

    @property
    def T_lidar_camera(self) -> Array:
        return invert(T_BASE_LIDAR) @ self.T_base_camera

    @property
    def stated_T_base_camera(self) -> Array:
        directions = np.random.default_rng(self.recording.scenario.seed).normal(size=(2, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        metres, degrees = self.mount_error
        return moved(self.T_base_camera, np.concatenate([metres * directions[0], np.radians(degrees) * directions[1]]))

    @cached_property
    def truth(self) -> Trajectory:
        """The camera's poses in the map's frame."""
        first_visit = Recording(replace(self.recording.scenario, visit=0))
        T_world_map = first_visit.truth.poses[0] @ invert(self.T_lidar_camera)
        return Trajectory(self.recording.truth.t_us, invert(T_world_map) @ self.recording.truth.poses)

    def on_lidar_clock(self, t_us: int) -> int:
        return t_us - round(1e6 * self.time_offset_s)

    def sweep(self, start_us: int, rng: np.random.Generator) -> Scan:
        """One turn, clockwise from behind, in the time of a window. Each ray leaves from where the LiDAR then is."""
        lidar = self.recording.scenario.lidar
        directions = lidar.directions(rng)
        shares = 0.5 - np.arctan2(directions[:, 1], directions[:, 0]) / (2 * np.pi)
        knots = self.recording.truth.at(start_us + np.linspace(0, WINDOW_US, _SWEEP_KNOTS)) @ invert(
            self.T_lidar_camera
        )
        steps = np.rint(shares * (_SWEEP_KNOTS - 1)).astype(int)
        poses = knots[steps]
        tracer = self.recording.tracer_at(start_us + WINDOW_US)
        echoes = lidar.measure(tracer, poses[:, :3, 3], np.einsum("nij,nj->ni", poses[:, :3, :3], directions), rng)
        offsets_s = steps / (_SWEEP_KNOTS - 1) * WINDOW_US / 1e6
        return Scan(directions * echoes[:, :1], echoes[:, 1], offsets_s).where(np.isfinite(echoes[:, 0]))
