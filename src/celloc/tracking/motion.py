"""The camera's own states, and how they move on when no IMU tells.

The pose's error is in map axes. Velocity and acceleration are linear, then angular, in the camera's axes, so that a
steady turn is a steady velocity.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import both_axes, change_between, invert, make_pose, rotation_matrix, skew
from celloc.tracking.kalman import Jacobians, KalmanFilter, Transition
from celloc.tracking.settings import ProcessNoise

POSE = "pose"
VELOCITY = "velocity"
ACCELERATION = "acceleration"
CAMERA_STATES = (POSE, VELOCITY, ACCELERATION)
PARTS = (slice(0, 3), slice(3, 6))
"""Of six entries: the linear ones, and the angular ones."""
_AGILITY_LASTS_S = 2.0


@dataclass(frozen=True, eq=False)
class Kinematics:
    T_map_camera: Array
    velocity: Array
    acceleration: Array


class Prediction(NamedTuple):
    kinematics: Kinematics
    transition: Array
    """18x18"""
    process_noise: Array


class Movement(NamedTuple):
    """How the camera was seen to move between two times, by the events alone."""

    start_us: int
    end_us: int
    T_start_end: Array
    covariance: Array


class MotionModel:
    def __init__(self, noise: ProcessNoise) -> None:
        self._noise = noise
        self.agility = np.square(noise.acceleration)
        """The variance of the linear and of the angular acceleration."""

    def unknown_velocity(self, depth: float) -> Array:
        return diagonal(np.clip(depth, *self._noise.unknown_speed), self._noise.unknown_turn_rate)

    def unknown_acceleration(self) -> Array:
        return diagonal(*np.sqrt(self.agility))

    def learn(self, acceleration: Array, seconds: float) -> None:
        """Expect at once as much acceleration as was just seen, and forget it slowly."""
        seen = (acceleration.reshape(2, 3) ** 2).mean(axis=1)
        remembered = self.agility * np.exp(-seconds / _AGILITY_LASTS_S)
        bounds = np.square([self._noise.acceleration, self._noise.most_acceleration])
        self.agility = np.clip(np.maximum(seen, remembered), *bounds)

    def predicted(self, now: Kinematics, seconds: float) -> Prediction:
        lasts = self._noise.acceleration_lasts_s
        remains = np.exp(-seconds / lasts)
        to_velocity = lasts * (1 - remains)
        to_position = lasts * (seconds - to_velocity)
        step = now.velocity * seconds + now.acceleration * to_position
        T_map_camera = stepped(now.T_map_camera, step)
        ahead = Kinematics(T_map_camera, now.velocity + now.acceleration * to_velocity, now.acceleration * remains)

        to_map = np.eye(18)
        to_map[:6, :6] = both_axes((now.T_map_camera[:3, :3] + T_map_camera[:3, :3]) / 2)
        chain = np.array([[0, seconds, to_position], [0, 1, to_velocity], [0, 0, remains]])
        transition = to_map @ _each_axis(chain, np.ones(6))
        transition[:6, :6] = lever_arm(T_map_camera[:3, 3] - now.T_map_camera[:3, 3])
        noise = _each_axis(self._unit_noise(seconds), np.repeat(self.agility, 3))
        return Prediction(ahead, transition, noise)

    def predict(self, estimator: KalmanFilter, seconds: float) -> None:
        ahead, transition, noise = self.predicted(kinematics_of(estimator), seconds)
        values = (ahead.T_map_camera, ahead.velocity, ahead.acceleration)
        blocks = transition.reshape(3, 6, 3, 6)
        transitions = {
            name: Transition(value, dict(zip(CAMERA_STATES, rows.swapaxes(0, 1), strict=True)))
            for name, value, rows in zip(CAMERA_STATES, values, blocks, strict=True)
        }
        estimator.predict(transitions, noise)

    def _unit_noise(self, t: float) -> Array:
        jerk = np.array([[t**5 / 20, t**4 / 8, t**3 / 6], [t**4 / 8, t**3 / 3, t**2 / 2], [t**3 / 6, t**2 / 2, t]])
        jolts = np.array([[t**3 / 3, t**2 / 2, 0], [t**2 / 2, t, 0], [0, 0, 0]])
        return jerk * 2 / self._noise.acceleration_lasts_s + jolts * self._noise.jolt_s


def kinematics_of(estimator: KalmanFilter) -> Kinematics:
    return Kinematics(*(estimator[name] for name in CAMERA_STATES))


def stepped(T_map_camera: Array, step: Array) -> Array:
    """Along an arc: `step` is a velocity in the camera's axes, times the time."""
    halfway, turn = rotation_matrix(np.outer([0.5, 1], step[3:]))
    return T_map_camera @ make_pose(turn, halfway @ step[:3])


def earlier_pose(estimator: KalmanFilter, seconds: float) -> Transition:
    """The pose a moment before the estimator's time."""
    T_map_camera = stepped(estimator[POSE], seconds * (estimator[ACCELERATION] * seconds / 2 - estimator[VELOCITY]))
    axes = both_axes(T_map_camera[:3, :3])
    by_pose = lever_arm(T_map_camera[:3, 3] - estimator[POSE][:3, 3])
    return Transition(T_map_camera, {POSE: by_pose, VELOCITY: -seconds * axes, ACCELERATION: seconds**2 / 2 * axes})


def relative_pose(start: Transition, end: Transition) -> Transition:
    """`T_start_end`, whose error is a six-entry change in the start's axes."""
    to_start = both_axes(start.value[:3, :3].T)
    by_start = -to_start @ lever_arm(end.value[:3, 3] - start.value[:3, 3])
    jacobians = {name: by_start @ jacobian for name, jacobian in start.jacobians.items()}
    for name, jacobian in end.jacobians.items():
        jacobians[name] = jacobians.get(name, 0) + to_start @ jacobian
    return Transition(invert(start.value) @ end.value, jacobians)


def displace_window(estimator: KalmanFilter, T_new_old: Array, anchor: str, covariance: Array) -> None:
    """Move all the window's poses as one body, and make them less certain by this covariance of the one named."""
    poses = {name: T_new_old @ estimator[name] for name in estimator.poses()}
    turn = both_axes(T_new_old[:3, :3])
    levers = np.vstack([lever_arm(pose[:3, 3] - poses[anchor][:3, 3]) for pose in poses.values()])
    transitions = {name: Transition(pose, {name: turn}) for name, pose in poses.items()}
    estimator.predict(transitions, levers @ covariance @ levers.T)


def held_pose(estimator: KalmanFilter, name: str) -> Transition:
    return Transition(estimator[name], {name: np.eye(6)})


def chained(outer: Array, jacobians: Jacobians) -> dict[str, Array]:
    return {name: outer @ jacobian for name, jacobian in jacobians.items()}


def as_step(T_start_end: Array) -> Array:
    return change_between(np.eye(4), T_start_end)


def lever_arm(offset: Array) -> Array:
    """Takes a pose's error to that of a pose fixed to it, this far away in map axes."""
    jacobian = np.eye(6)
    jacobian[:3, 3:] = -skew(offset)
    return jacobian


def diagonal(position_sigma: float, rotation_sigma: float) -> Array:
    return np.diag(np.repeat([position_sigma, rotation_sigma], 3) ** 2)


def _each_axis(matrix: Array, scales: Array) -> Array:
    """The Kronecker product with a diagonal matrix."""
    return (matrix[:, None, :, None] * np.diag(scales)[:, None]).reshape(18, 18)
