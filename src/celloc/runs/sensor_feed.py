"""A recording's odometry and IMU, as a tracker takes them."""

import numpy as np

from celloc.geometry.imu import Imu
from celloc.geometry.trajectory import Trajectory
from celloc.tracking.tracker import Tracker


class SensorFeed:
    """Gives a tracker the samples of a recording's other sensors as its events reach them."""

    def __init__(self, tracker: Tracker, odometry: Trajectory | None, imu: Imu | None) -> None:
        self._tracker, self._odometry, self._imu = tracker, odometry, imu
        self._poses_given = self._readings_given = 0

    def feed_until(self, t_us: int) -> None:
        """And one sample more, to interpolate to."""
        if (odometry := self._odometry) is not None:
            due = slice(self._poses_given, int(np.searchsorted(odometry.t_us, t_us)) + 1)
            for sample_us, pose in zip(odometry.t_us[due].tolist(), odometry.poses[due], strict=True):
                self._tracker.push_odometry(sample_us, pose)
            self._poses_given = due.stop
        if (imu := self._imu) is not None:
            due = slice(self._readings_given, int(np.searchsorted(imu.t_us, t_us)) + 1)
            self._tracker.push_imu(imu.t_us[due], imu.gyro[due], imu.accel[due])
            self._readings_given = due.stop
