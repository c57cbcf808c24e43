"""The user's odometry, from wheels or anything else, as factors between the window's poses."""

from collections import deque
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import change_between, invert, moved
from celloc.tracking.agreement import Agreement, agrees
from celloc.tracking.kalman import Factor, KalmanFilter
from celloc.tracking.motion import PARTS, POSE, Movement, as_step, diagonal, held_pose, relative_pose
from celloc.tracking.settings import WheelNoise
from celloc.tracking.streams import Streams

_WHEEL_ERRORS = "wheel errors"
_GATE = 40.0
_STILL_SPAN_US = 200_000
_STILL_RATES = (0.005, 0.003)
_TOLERATED_RATES = (0.1, 0.25)
_LEARNING_RATE = 0.05
_MISFIT_LASTS_S = 0.4
_INTERPOLATED_ACCELERATION = np.array([2.0, 0.5])

CONTRADICTION_NOTE = (
    "The odometry was set aside while it contradicted the motion that the events show. Check that it is not frozen, "
    "and its axes (--extrinsic), its unit and its clock."
)


class _Reading(NamedTuple):
    T_start_end: Array
    spacing_s: float
    """The longest time between the samples that it was interpolated from."""


class Wheels:
    def __init__(self, estimator: KalmanFilter, streams: Streams, noise: WheelNoise) -> None:
        self._estimator = estimator
        self._streams = streams
        self._noise = noise
        self.agreement = Agreement()
        self._waiting_us: deque[int] = deque()
        """The times of the poses that the window keeps until the odometry reaches them."""
        self._misfit = np.zeros(6)
        """The mean square of the velocity that it misses on each axis: wheels feel no pitch or roll, for one."""

    @property
    def notes(self) -> list[str]:
        return [CONTRADICTION_NOTE] if self.agreement.ever_set_aside else []

    @property
    def in_use(self) -> bool:
        return _WHEEL_ERRORS in self._estimator

    def fuse(self, t_us: int) -> bool:
        """Add the estimator's pose to the window, and fuse all that has arrived. True if anything was."""
        estimator = self._estimator
        waiting = self._waiting_us
        samples_us = self._streams.odometry.t_us
        if self.agreement.set_aside or not len(samples_us) or samples_us[-1] < t_us - 2 * self._noise.latest_us:
            self.forget()
            return False
        estimator.clone(_clone(t_us), POSE)
        waiting.append(t_us)
        fused = False
        while len(waiting) > 1 and (waiting[1] <= samples_us[-1] or waiting[1] < t_us - self._noise.latest_us):
            if reading := self._reading(waiting[0], waiting[1]):
                fused |= self._fuse(waiting[0], waiting[1], reading)
            estimator.remove(_clone(waiting.popleft()))
        return fused

    def forget(self) -> None:
        self._estimator.remove(_WHEEL_ERRORS)
        while self._waiting_us:
            self._estimator.remove(_clone(self._waiting_us.pop()))

    def check(self, seen: Movement) -> bool:
        """Compare with what the events show. True if that has just set the odometry aside."""
        if not (reading := self._reading(seen.start_us, seen.end_us)):
            return False
        seconds = (seen.end_us - seen.start_us) / 1e6
        was_in_use = not self.agreement.set_aside
        claimed = as_step(reading.T_start_end)
        shown = as_step(seen.T_start_end)
        tolerances = seconds * np.array(_TOLERATED_RATES) + _interpolation_sigmas(seconds, reading.spacing_s)
        verdicts = [
            agrees(claimed[part], shown[part], seen.covariance[part, part], tolerance)
            for part, tolerance in zip(PARTS, tolerances, strict=True)
        ]
        self.agreement.record(*verdicts)
        if False not in verdicts:
            excess = ((claimed - shown) ** 2 - np.diag(seen.covariance)) / seconds**2
            self._misfit += _LEARNING_RATE * (excess - self._misfit)
        return was_in_use and self.agreement.set_aside

    def feels_still(self, t_us: int) -> bool | None:
        """Whether its latest samples show no motion; None if it is not in use."""
        samples_us = self._streams.odometry.t_us
        if self.agreement.set_aside or not len(samples_us) or samples_us[-1] < t_us - self._noise.latest_us:
            return None
        end_us = min(t_us, int(samples_us[-1]))
        if not (reading := self._reading(end_us - _STILL_SPAN_US, end_us)):
            return None
        rates = np.linalg.norm(as_step(reading.T_start_end).reshape(2, 3), axis=1) / (_STILL_SPAN_US / 1e6)
        return bool((rates < _STILL_RATES).all())

    def _reading(self, start_us: int, end_us: int) -> _Reading | None:
        samples = self._streams.odometry_around(start_us, end_us)
        if not samples.covers([start_us, end_us]).all():
            return None
        before, after = samples.at([start_us, end_us])
        return _Reading(invert(before) @ after, np.diff(samples.t_us).max() / 1e6)

    def _fuse(self, start_us: int, end_us: int, reading: _Reading) -> bool:
        estimator = self._estimator
        noise = self._noise
        seconds = (end_us - start_us) / 1e6
        if not self.in_use:
            estimator.add(_WHEEL_ERRORS, np.zeros(4), np.eye(4))
        estimator.fade(_WHEEL_ERRORS, seconds / noise.errors_last_s)
        step = as_step(reading.T_start_end)
        by_errors = np.zeros((6, 4))
        by_errors[:3, 0] = noise.scale_sigma * step[:3]
        by_errors[3:, 1:] = noise.turn_bias_sigma * seconds * np.eye(3)
        expected = relative_pose(held_pose(estimator, _clone(start_us)), held_pose(estimator, _clone(end_us)))
        residual = change_between(moved(expected.value, by_errors @ estimator[_WHEEL_ERRORS]), reading.T_start_end)

        amounts = np.append(np.linalg.norm(step.reshape(2, 3), axis=1), seconds)
        walk = amounts @ np.square([noise.per_root_metre, noise.per_root_radian, noise.per_root_second])
        # The steps between two samples all err alike.
        between = _interpolation_sigmas(seconds, reading.spacing_s) ** 2 * max(reading.spacing_s / seconds, 1)
        misfit = np.diag(np.maximum(self._misfit, 0)) * seconds * _MISFIT_LASTS_S
        covariance = diagonal(*np.sqrt(walk + between)) + misfit
        factor = Factor(residual, {**expected.jacobians, _WHEEL_ERRORS: by_errors}, covariance)
        if estimator.surprise(factor) > _GATE:
            return False
        estimator.update(factor)
        return True


def _clone(t_us: int) -> str:
    return f"pose for the wheels at {t_us}"


def _interpolation_sigmas(seconds: float, spacing_s: float) -> Array:
    return _INTERPOLATED_ACCELERATION * seconds * max(spacing_s - seconds, 0) / 4
