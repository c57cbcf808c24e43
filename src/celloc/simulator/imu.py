"""An IMU fixed to the camera, with the bias and noise of a consumer MEMS part."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from celloc.arrays import Array
from celloc.geometry.imu import GRAVITY, Imu
from celloc.geometry.poses import invert
from celloc.geometry.trajectory import Trajectory


@dataclass(frozen=True)
class ImuModel:
    """Noise and random walks are densities, as in Kalibr's files. Biases are the spread at switching on."""

    rate_hz: float = 200.0
    gyro_noise: float = 5e-4
    gyro_bias: float = 0.01
    gyro_random_walk: float = 5e-5
    accel_noise: float = 5e-3
    accel_bias: float = 0.1
    accel_random_walk: float = 1e-3
    delay_s: float = 0.0
    """How much later than the truth the samples are stamped."""


TYPICAL_IMU = ImuModel()


def simulate_imu(
    truth: Trajectory, rng: np.random.Generator, model: ImuModel = TYPICAL_IMU, T_imu_camera: Array | None = None
) -> Imu:
    """The readings along a camera's true poses, in a z-up map. By default the IMU is at the camera, in its axes."""
    T_map_imu = truth.poses if T_imu_camera is None else truth.poses @ invert(T_imu_camera)
    knots = (truth.t_us - truth.t_us[0]) / 1e6
    seconds = np.arange(int(knots[-1] * model.rate_hz) + 1) / model.rate_hz
    attitude = RotationSpline(knots, Rotation.from_matrix(T_map_imu[:, :3, :3]))
    acceleration = CubicSpline(knots, T_map_imu[:, :3, 3])(seconds, 2)
    specific_force = attitude(seconds).inv().apply(acceleration + np.array([0, 0, GRAVITY]))

    def errors(noise: float, bias: float, random_walk: float) -> Array:
        white, steps = rng.standard_normal((2, len(seconds), 3))
        root_rate = np.sqrt(model.rate_hz)
        return noise * root_rate * white + rng.normal(0, bias, 3) + random_walk / root_rate * steps.cumsum(axis=0)

    return Imu(
        truth.t_us[0] + np.round((seconds + model.delay_s) * 1e6).astype(np.int64),
        attitude(seconds, 1) + errors(model.gyro_noise, model.gyro_bias, model.gyro_random_walk),
        specific_force + errors(model.accel_noise, model.accel_bias, model.accel_random_walk),
        T_imu_camera,
    )
