"""The samples of an inertial measurement unit."""

from dataclasses import dataclass

from celloc.arrays import Array

GRAVITY = 9.81


@dataclass(frozen=True, eq=False)
class Imu:
    """(N,) int64 times in microseconds, in order, with (N, 3) readings in the IMU's own axes."""

    t_us: Array
    gyro: Array
    """rad/s."""
    accel: Array
    """Specific force in m/s²: at rest it points up."""
    T_imu_camera: Array | None = None
    """Where the file states it."""

    def __len__(self) -> int:
        return len(self.t_us)
