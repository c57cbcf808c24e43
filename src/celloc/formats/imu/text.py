"""IMU samples in text: EuRoC, the Event-Camera Dataset's `imu.txt`, and any table whose header names the columns."""

import re

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table import TextTable
from celloc.formats.containers.time_columns import TimeColumns
from celloc.formats.imu.checked import imu_from, imu_from_unnamed, shows_gravity
from celloc.formats.parts import MICROSECONDS_IN, Address
from celloc.geometry.imu import Imu

_GYRO = r"g|w|w_rs_s|omega|gyr|gyro|gyroscope|ang_?vel|angular_?(velocity|rate)"
_ACCEL = r"a|a_rs_s|acc|accel|accelerometer|acceleration|lin_?acc|linear_?acceleration"
_UNNAMED_WIDTH = 7
_LEAST_ROWS = 10
# The middle, on a logarithmic scale, of the thousandfold range from 10 Hz to 10 kHz.
_MIDDLE_STEP_US = 3200


def looks_like_imu(table: TextTable) -> bool:
    if table.vector(_GYRO) and table.vector(_ACCEL):
        return True
    if table.width != _UNNAMED_WIDTH or table.vector("") or len(rows := table.first_rows) < _LEAST_ROWS:
        return False
    is_timed = np.percentile(np.diff(rows[:, 0]), 10) > 0
    return is_timed and shows_gravity(rows[:, 1:4]) != shows_gravity(rows[:, 4:])


def read_imu(table: TextTable, address: Address) -> Imu:
    gyro = table.vector(_GYRO)
    accel = table.vector(_ACCEL)
    if not (gyro and accel) and table.width != _UNNAMED_WIDTH:
        raise InputError(
            f"Its {table.width} columns are not a time, three angular rates and three accelerations. "
            "Name them in a header line, such as 'time gx gy gz ax ay az'."
        )
    rows = table.rows()
    time = TimeColumns.of(table)
    t_us = time.microseconds(rows, address.unit or time.unit or _unit_by_rate(rows[:, time.column]))
    if not (gyro and accel):
        return imu_from_unnamed(t_us, rows[:, 1:])
    in_degrees = re.search("deg|°|dps", table.names[gyro[0]])
    return imu_from(t_us, np.radians(rows[:, gyro]) if in_degrees else rows[:, gyro], rows[:, accel])


def _unit_by_rate(times: Array) -> str:
    """Only one unit gives a rate that an IMU can have."""
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    if not len(steps):
        return "s"
    log_step = np.log(np.median(steps))
    return min(MICROSECONDS_IN, key=lambda unit: abs(log_step + np.log(MICROSECONDS_IN[unit] / _MIDDLE_STEP_US)))
