"""The IMU as the estimator's motion model, with its biases, its clock's offset and gravity's direction as states."""

from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.geometry.imu import GRAVITY
from celloc.geometry.poses import invert, make_pose, rotation_matrix, skew
from celloc.tracking.agreement import Agreement, agrees
from celloc.tracking.kalman import KalmanFilter, Transition, block_diagonal
from celloc.tracking.motion import ACCELERATION, POSE, VELOCITY, Movement, as_step, diagonal
from celloc.tracking.settings import ImuNoise
from celloc.tracking.streams import Streams

IMU_ERRORS = "IMU errors"
_GYRO_BIAS = slice(0, 3)
_ACCEL_BIAS = slice(3, 6)
_GRAVITY = slice(6, 9)
_TIME_OFFSET = 9
_ERRORS = 10
_SUBSTEP_US = 5_000
_RATE_SPAN_S = 2 * _SUBSTEP_US / 1e6
_STILL_SPAN_US = 100_000
_GRAVITY_SIZE_SIGMA = 0.3
_PLAUSIBLE_GRAVITIES = (0.4, 2.5)
_MAX_TIME_OFFSET_S = 0.05
_BIAS_SIGMAS = 3.0

CONTRADICTION_NOTE = (
    "The IMU was set aside while its turns contradicted those that the events show. Check its extrinsic, its clock, "
    "and that the gyro is in rad/s."
)
UNITS_NOTE = "The IMU was set aside while its accelerometer did not show gravity. Check that it is in m/s²."


class Preintegration(NamedTuple):
    """An interval's readings, without their biases, summed in the camera's axes at its start."""

    rotation: Array
    velocity: Array
    position: Array
    first_rate: Array
    last_rate: Array


class Inertial:
    def __init__(self, estimator: KalmanFilter, streams: Streams, noise: ImuNoise) -> None:
        self._estimator = estimator
        self._streams = streams
        self._noise = noise
        self.agreement = Agreement()
        self._implausible = False

    @property
    def notes(self) -> list[str]:
        faults = {CONTRADICTION_NOTE: self.agreement.ever_set_aside, UNITS_NOTE: self._implausible}
        return [note for note, found in faults.items() if found]

    def predict(self, start_us: int, end_us: int, unknown_acceleration: Array) -> bool:
        """Move the estimator on by the readings. False, with nothing done, if they are missing or set aside."""
        if not self._is_ready(start_us) or (summed := self._preintegrated(start_us, end_us)) is None:
            return False
        seconds = (end_us - start_us) / 1e6
        estimator = self._estimator
        noise = self._noise
        pose, velocity = _inertial_step(estimator, summed, seconds, invert(self._streams.T_imu_camera)[:3, 3])
        transitions = {
            POSE: pose,
            VELOCITY: velocity,
            ACCELERATION: Transition(np.zeros(6), {}),
            IMU_ERRORS: Transition(estimator[IMU_ERRORS], {IMU_ERRORS: np.eye(_ERRORS)}),
        }
        gyro = noise.gyro + noise.gyro_per_rate * float(np.linalg.norm(summed.last_rate))
        walks = np.repeat([noise.gyro_random_walk, noise.accel_random_walk, 0, 0], [3, 3, 3, 1]) ** 2 * seconds
        process_noise = block_diagonal(
            diagonal(noise.accel * seconds / np.sqrt(3), gyro) * seconds,
            diagonal(noise.accel * np.sqrt(seconds), gyro / np.sqrt(_RATE_SPAN_S)),
            unknown_acceleration,
            np.diag(walks),
        )
        estimator.predict(transitions, process_noise)
        return True

    def turn(self, start_us: int, end_us: int) -> Preintegration | None:
        """The gyro's part of a prediction, if the IMU is in use."""
        return self._preintegrated(start_us, end_us) if IMU_ERRORS in self._estimator else None

    def check(self, seen: Movement) -> None:
        if (summed := self._preintegrated(seen.start_us, seen.end_us)) is None:
            return
        claimed = as_step(make_pose(summed.rotation, np.zeros(3)))
        tolerance = _BIAS_SIGMAS * self._noise.gyro_bias * (seen.end_us - seen.start_us) / 1e6
        self.agreement.record(agrees(claimed[3:], as_step(seen.T_start_end)[3:], seen.covariance[3:, 3:], tolerance))
        if self.agreement.set_aside:
            self.forget()

    def forget(self) -> None:
        self._estimator.remove(IMU_ERRORS)

    def feels_still(self, t_us: int) -> bool | None:
        """Whether it reads only gravity and its biases; None if it is not in use."""
        if not self._is_ready(t_us) or (readings := self._readings(np.array([t_us - _STILL_SPAN_US, t_us]))) is None:
            return None
        to_camera = self._estimator[POSE][:3, :3].T
        gravity = self._estimator[IMU_ERRORS][_GRAVITY]
        by_errors = np.eye(6, _ERRORS)
        by_errors[3:, _GRAVITY] = -to_camera
        by_pose = np.zeros((6, 6))
        by_pose[3:, 3:] = -to_camera @ skew(gravity)
        sigmas = np.sqrt(np.diag(self._estimator.spread({IMU_ERRORS: by_errors, POSE: by_pose})))
        felt = readings[0] + np.concatenate([np.zeros(3), to_camera @ gravity])
        return bool((np.abs(felt) < np.repeat(self._noise.still[::-1], 3) + _BIAS_SIGMAS * sigmas).all())

    def _is_ready(self, t_us: int) -> bool:
        """Starts the IMU's states at its first readings."""
        if self.agreement.set_aside:
            return False
        if IMU_ERRORS in self._estimator:
            return True
        if (readings := self._readings(np.array([t_us - _SUBSTEP_US * 4, t_us]))) is None:
            return False
        force = self._estimator[POSE][:3, :3] @ readings[0, 3:]
        if not _PLAUSIBLE_GRAVITIES[0] < np.linalg.norm(force) / GRAVITY < _PLAUSIBLE_GRAVITIES[1]:
            self._implausible = True
            return False
        down = -force / np.linalg.norm(force)
        noise = self._noise
        errors = np.zeros(_ERRORS)
        errors[_GRAVITY] = GRAVITY * down
        along = np.outer(down, down)
        of_gravity = noise.gravity**2 * (np.eye(3) - along) + _GRAVITY_SIZE_SIGMA**2 * along
        covariance = block_diagonal(
            diagonal(noise.gyro_bias, noise.accel_bias), of_gravity, np.array([[noise.time_offset_s**2]])
        )
        by_pose = np.zeros((_ERRORS, 6))
        by_pose[_GRAVITY, 3:] = -skew(errors[_GRAVITY])
        self._estimator.add(IMU_ERRORS, errors, covariance, {POSE: by_pose})
        return True

    def _preintegrated(self, start_us: int, end_us: int) -> Preintegration | None:
        count = max(1, round((end_us - start_us) / _SUBSTEP_US))
        inner = np.linspace(0, end_us - start_us, count + 1).round().astype(np.int64)
        # One substep more at each end, to centre the rates there: one step's last is then the next one's first.
        bounds = start_us + np.concatenate([[-_SUBSTEP_US], inner, [inner[-1] + _SUBSTEP_US]])
        if end_us <= start_us or (readings := self._readings(bounds)) is None:
            return None
        seconds = (end_us - start_us) / 1e6 / count
        rotation = np.eye(3)
        velocity = np.zeros(3)
        position = np.zeros(3)
        for half_turn, force in zip(rotation_matrix(readings[1:-1, :3] * seconds / 2), readings[1:-1, 3:], strict=True):
            rotation = rotation @ half_turn
            gained = rotation @ force * seconds
            position += (velocity + gained / 2) * seconds
            velocity += gained
            rotation = rotation @ half_turn
        return Preintegration(
            rotation, velocity, position, readings[:2, :3].mean(axis=0), readings[-2:, :3].mean(axis=0)
        )

    def _readings(self, bounds_us: Array) -> Array | None:
        """The mean reading between each two of these times, in the camera's axes and without the biases."""
        errors = self._estimator[IMU_ERRORS] if IMU_ERRORS in self._estimator else np.zeros(_ERRORS)
        bounds_us = bounds_us + round(1e6 * np.clip(errors[_TIME_OFFSET], -_MAX_TIME_OFFSET_S, _MAX_TIME_OFFSET_S))
        t_us, samples = self._streams.imu.around(bounds_us[0], bounds_us[-1])
        gap_us = self._noise.longest_gap_us
        if not len(t_us) or max(t_us[0] - bounds_us[0], bounds_us[-1] - t_us[-1]) > gap_us / 2:
            return None
        if np.diff(t_us).max(initial=0) > gap_us:
            return None
        times = np.union1d(t_us, bounds_us) - bounds_us[0]
        values = np.column_stack([np.interp(times, t_us - bounds_us[0], column) for column in samples.T])
        areas = np.diff(times)[:, None] * (values[1:] + values[:-1]) / 2
        sums = np.vstack([np.zeros(6), areas.cumsum(axis=0)])[np.searchsorted(times, bounds_us - bounds_us[0])]
        means = np.diff(sums, axis=0) / np.maximum(np.diff(bounds_us), 1)[:, None]
        return (means.reshape(-1, 3) @ self._streams.T_imu_camera[:3, :3]).reshape(-1, 6) - errors[:6]


def _inertial_step(
    estimator: KalmanFilter, summed: Preintegration, seconds: float, imu_position: Array
) -> tuple[Transition, Transition]:
    """The next pose and velocity. It is the IMU's point that is integrated; the derivatives neglect its lever arm."""
    before = estimator[POSE][:3, :3]
    position = estimator[POSE][:3, 3]
    after = before @ summed.rotation
    gravity = estimator[IMU_ERRORS][_GRAVITY]
    first_velocity = before @ (estimator[VELOCITY][:3] + skew(summed.first_rate) @ imu_position)
    last_velocity = first_velocity + gravity * seconds + before @ summed.velocity
    carried = first_velocity * seconds + before @ summed.position
    position = position + (before - after) @ imu_position + carried + gravity * seconds**2 / 2
    linear = after.T @ last_velocity - skew(summed.last_rate) @ imu_position

    midway = (before + after) / 2
    turn_by_errors = np.zeros((3, _ERRORS))
    turn_by_errors[:, _GYRO_BIAS] = -midway * seconds
    turn_by_errors[:, _TIME_OFFSET] = after @ summed.last_rate - before @ summed.first_rate
    gain_by_errors = np.zeros((3, _ERRORS))
    gain_by_errors[:, _ACCEL_BIAS] = -midway * seconds
    gain_by_errors[:, _GRAVITY] = np.eye(3) * seconds

    pose_by_pose = np.eye(6)
    pose_by_velocity = np.zeros((6, 6))
    pose_by_pose[:3, 3:] = -skew(carried)
    pose_by_velocity[:3, :3] = before * seconds
    pose_by_errors = np.vstack([gain_by_errors * seconds / 2, turn_by_errors])

    velocity_by_pose = np.zeros((6, 6))
    velocity_by_velocity = np.zeros((6, 6))
    velocity_by_pose[:3, 3:] = after.T @ skew(gravity * seconds)
    velocity_by_velocity[:3, :3] = summed.rotation.T
    linear_by_errors = after.T @ (gain_by_errors + skew(last_velocity) @ turn_by_errors)
    velocity_by_errors = np.vstack([linear_by_errors, -np.eye(3, _ERRORS)])
    return (
        Transition(
            make_pose(after, position), {POSE: pose_by_pose, VELOCITY: pose_by_velocity, IMU_ERRORS: pose_by_errors}
        ),
        Transition(
            np.concatenate([linear, summed.last_rate]),
            {POSE: velocity_by_pose, VELOCITY: velocity_by_velocity, IMU_ERRORS: velocity_by_errors},
        ),
    )
