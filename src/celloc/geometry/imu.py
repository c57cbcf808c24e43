"""An inertial measurement unit's samples."""

from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError

GRAVITY = 9.81


@dataclass(frozen=True, eq=False)
class Imu:
    """At (N,) int64 microseconds, in order: (N, 3) angular rates in rad/s and specific forces in m/s².

    Both are in the IMU's own axes, and `accel` points up at rest. `T_imu_camera` is None where it is not known.
    """

    t_us: Array
    gyro: Array
    accel: Array
    T_imu_camera: Array | None = None

    def __post_init__(self) -> None:
        if not self.gyro.shape == self.accel.shape == (len(self.t_us), 3):
            raise InputError(f"An IMU needs three rates and three accelerations for each of its {len(self)} times.")
        if (np.diff(self.t_us) < 0).any():
            raise InputError("An IMU's times must not go backwards. Sort the samples by time.")

    def __len__(self) -> int:
        return len(self.t_us)


@dataclass(frozen=True, eq=False)
class ImuMount:
    T_imu_camera: Array
    shift_us: int = 0
    """Added to the IMU's times, it puts them on the camera's clock."""
