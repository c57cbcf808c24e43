"""Checked IMU samples from the numbers in a file."""

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.geometry.imu import GRAVITY, Imu

# The range of most gyroscopes.
_FASTEST_RADIANS_A_SECOND = np.radians(2000)
_GRAVITY_TOLERANCE = 0.35


def imu_from(t_us: Array, gyro: Array, accel: Array) -> Imu:
    """In order of time, each time once, without the rows of NaN that stand for lost samples."""
    if not gyro.shape == accel.shape == (len(t_us), 3):
        raise InputError("The IMU's times, rates and accelerations differ in number. Export it again.")
    rows = np.flatnonzero(np.isfinite(gyro).all(axis=1) & np.isfinite(accel).all(axis=1))
    if not len(rows):
        raise InputError("It holds no IMU samples. Check that the IMU was recording.")
    t_us, first_at_time = np.unique(t_us[rows], return_index=True)
    gyro = gyro[rows[first_at_time]].astype(np.float64)
    accel = accel[rows[first_at_time]].astype(np.float64)
    if np.percentile(np.abs(gyro).max(axis=1), 99) > _FASTEST_RADIANS_A_SECOND:
        raise InputError("Its angular rates are too high to be in rad/s. Convert them from degrees.")
    # Livox's driver, among others, gives accelerations in g.
    return Imu(t_us, gyro, accel * GRAVITY if _is_about(accel, 1.0) else accel)


def imu_from_unnamed(t_us: Array, six_columns: Array) -> Imu:
    """EuRoC puts the rates first, and the Event-Camera Dataset and MVSEC the accelerations. Gravity tells which."""
    first = six_columns[:, :3]
    second = six_columns[:, 3:]
    if shows_gravity(first) == shows_gravity(second):
        raise InputError(
            "It does not show which columns are the accelerations. "
            "Add a header line, such as 'time gx gy gz ax ay az', and give rad/s and m/s²."
        )
    return imu_from(t_us, second, first) if shows_gravity(first) else imu_from(t_us, first, second)


def shows_gravity(vectors: Array) -> bool:
    return _is_about(vectors, GRAVITY)


def _is_about(vectors: Array, length: float) -> bool:
    lengths = np.hypot.reduce(vectors[np.isfinite(vectors).all(axis=1)], axis=1)
    return bool(len(lengths) and abs(np.median(lengths) / length - 1) < _GRAVITY_TOLERANCE)
