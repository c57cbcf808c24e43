"""Poses over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.geometry.poses import change_between, moved


@dataclass(frozen=True, eq=False)
class Trajectory:
    """(N, 4, 4) poses at (N,) int64 times in microseconds, in order of time."""

    t_us: Array
    poses: Array

    def __post_init__(self) -> None:
        if self.poses.shape != (len(self.t_us), 4, 4):
            raise InputError(f"A trajectory needs one 4x4 pose for each of its {len(self.t_us)} times.")
        if (np.diff(self.t_us) < 0).any():
            raise InputError("A trajectory's times must not go backwards. Sort the poses by time.")

    def __len__(self) -> int:
        return len(self.t_us)

    def covers(self, t_us: ArrayLike) -> Array:
        times = np.asarray(t_us)
        if not len(self):
            return np.zeros(times.shape, bool)
        return (self.t_us[0] <= times) & (times <= self.t_us[-1])

    def at(self, t_us: ArrayLike) -> Array:
        """Interpolate at one time or many. Never extrapolates."""
        times = np.asarray(t_us)
        if not self.covers(times).all():
            raise InputError("A pose was asked for outside the times of its trajectory. Check that the clocks agree.")
        before = np.searchsorted(self.t_us, times, side="right") - 1
        after = np.minimum(before + 1, len(self) - 1)
        share = (times - self.t_us[before]) / np.maximum(self.t_us[after] - self.t_us[before], 1)
        start = self.poses[before]
        return moved(start, np.asarray(share)[..., None] * change_between(start, self.poses[after]))
