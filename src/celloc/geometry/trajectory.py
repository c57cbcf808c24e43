"""Poses over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.geometry.poses import change_between, moved

# A step of up to three usual ones is no gap, within these bounds.
_USUAL_STEPS = 3
_SHORTEST_GAP_US = 350_000
_LONGEST_STEP_US = 2_000_000
# Across a longer time than this, the motion on either side says nothing of that in between.
_LONGEST_STEADY_GAP_US = 3_000_000
_SAFE_METRES = 0.1
_SAFE_RADIANS = np.radians(1)
# Velocities are measured over this long, so that jitter does not pass for a change of speed.
_VELOCITY_SPAN_US = 300_000


@dataclass(frozen=True, eq=False)
class Trajectory:
    """(N, 4, 4) poses at (N,) int64 times in microseconds, in order of time.

    `gaps`, if given, marks each of the N - 1 steps across which the pose is not known.
    """

    t_us: Array
    poses: Array
    gaps: Array | None = None

    def __post_init__(self) -> None:
        if self.poses.shape != (len(self.t_us), 4, 4):
            raise InputError(f"A trajectory needs one 4x4 pose for each of its {len(self.t_us)} times.")
        if (np.diff(self.t_us) < 0).any():
            raise InputError("A trajectory's times must not go backwards. Sort the poses by time.")
        if self.gaps is not None and self.gaps.shape != (max(len(self) - 1, 0),):
            raise InputError("A trajectory's gaps need one entry for each step between its poses.")

    def __len__(self) -> int:
        return len(self.t_us)

    def covers(self, t_us: ArrayLike) -> Array:
        """Whether each time is that of a pose, or lies between two that are not a gap apart."""
        times = np.asarray(t_us)
        if not len(self):
            return np.zeros(times.shape, bool)
        inside = (self.t_us[0] <= times) & (times <= self.t_us[-1])
        if self.gaps is None or len(self) == 1:
            return inside
        step = np.clip(np.searchsorted(self.t_us, times, side="right") - 1, 0, len(self) - 2)
        return inside & ~(self.gaps[step] & (self.t_us[step] < times) & (times < self.t_us[step + 1]))

    def at(self, t_us: ArrayLike) -> Array:
        """Interpolate at one time or many. Never extrapolates, and never bridges a gap."""
        times = np.asarray(t_us)
        if not self.covers(times).all():
            raise InputError(
                "A pose was asked for outside the times of its trajectory, or in a gap between them. "
                "Check that the clocks agree."
            )
        before = np.searchsorted(self.t_us, times, side="right") - 1
        after = np.minimum(before + 1, len(self) - 1)
        share = (times - self.t_us[before]) / np.maximum(self.t_us[after] - self.t_us[before], 1)
        start = self.poses[before]
        return moved(start, np.asarray(share)[..., None] * change_between(start, self.poses[after]))


def find_gaps(t_us: Array, poses: Array) -> Array:
    """The unusually long steps, but for those that are safe to interpolate: a stop, or a moment of steady motion."""
    steps_us = np.diff(t_us)
    if not steps_us.any():
        return np.zeros(len(steps_us), bool)
    gaps = steps_us > np.clip(_USUAL_STEPS * np.median(steps_us[steps_us > 0]), _SHORTEST_GAP_US, _LONGEST_STEP_US)
    if not gaps.any():
        return gaps
    start = np.flatnonzero(gaps)
    end = start + 1
    across = change_between(poses[start], poses[end])
    earlier = np.maximum(np.searchsorted(t_us, t_us[start] - _VELOCITY_SPAN_US, side="right") - 1, 0)
    later = np.minimum(np.searchsorted(t_us, t_us[end] + _VELOCITY_SPAN_US), len(t_us) - 1)
    is_steady = steps_us[start] <= _LONGEST_STEADY_GAP_US
    for first, last in ((earlier, start), (end, later)):
        span_us = t_us[last] - t_us[first]
        continued = change_between(poses[first], poses[last]) * (steps_us[start] / np.maximum(span_us, 1))[:, None]
        # A parabola that sets off at that velocity strays from the chord by a quarter of this difference.
        is_steady &= (span_us > 0) & _is_small((continued - across) / 4)
    gaps[start] = ~(_is_small(across) | is_steady)
    return gaps


def _is_small(changes: Array) -> Array:
    metres = np.linalg.norm(changes[:, :3], axis=1)
    radians = np.linalg.norm(changes[:, 3:], axis=1)
    return (metres <= _SAFE_METRES) & (radians <= _SAFE_RADIANS)
