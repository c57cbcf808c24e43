"""A Kalman filter on a pose and its velocity, as immutable values, so that several hypotheses can live side by side.

Errors have twelve entries in map axes: a pose's six-entry change, then its rate.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from celloc.arrays import Array
from celloc.geometry.poses import change_between, invert, moved
from celloc.geometry.trajectory import Trajectory

# Pairs are for position (metres), then rotation (radians), on each axis.
_ACCELERATION = np.array([2.0, 1.0])
_ACCELERATION_LASTS_S = 0.1
_AGILITY_RANGE = np.array([0.25, 0.06]), np.array([100.0, 400.0])
_SCATTER_RANGE = 0.25, 16.0
_LEARNING_RATE, _MAX_SURPRISE = 0.1, 6.0
_TURN_LASTS_S = 1.0
_PATH_SAMPLES = (np.arange(16) + 0.5) / 16
_JOLT = np.array([0.05, np.radians(1)])
_GATE = 22.5  # Chi-squared with six degrees of freedom, at 99.9%.
# Most of a measurement's error comes from the map and the view, so its neighbours repeat it and it cannot average out.
_REPEATED_SHARE = 0.75
# Odometry's errors for each metre, radian and second: those that average out, and those that add up.
_ODOMETRY_NOISE = np.array([[0.005, 0, 0.01], [0, 0.005, 0.002]])
_ODOMETRY_DRIFT = np.array([[0.04, 0.02, 0.02], [np.radians(0.15), 0.04, np.radians(0.5)]])
_UNKNOWN_TURN_RATE = 0.5


@dataclass(frozen=True, eq=False)
class Belief:
    t_us: int
    T_map_camera: Array
    velocity: Array
    state_covariance: Array
    shared_covariance: Array
    """The error that recent measurements share. The filter cannot see it, so it is added to what it reports."""
    agility: Array = field(default_factory=lambda: np.ones(2))
    """Scales the variance of the motion in position and in rotation; learned from how well predictions come true."""
    scatter: Array = field(default_factory=lambda: np.full(2, 1 - _REPEATED_SHARE))
    """The part of a measurement's variance that changes from one to the next; learned in the same way."""
    last_miss: Array = field(default_factory=lambda: np.zeros((2, 3)))
    """How far the last measurement was from its prediction, in standard deviations."""
    odometer: Array = field(default_factory=lambda: np.zeros(3))
    """Metres, radians and seconds of odometry since the last measurement."""

    @classmethod
    def start(cls, t_us: int, T_map_camera: Array, covariance: Array, speed_sigma: float) -> Self:
        """A pose whose velocity is unknown."""
        state_covariance = block_diag(covariance, _diagonal(np.array([speed_sigma, _UNKNOWN_TURN_RATE]) ** 2))
        return cls(t_us, T_map_camera, np.zeros(6), state_covariance, np.zeros((6, 6)))

    @property
    def covariance(self) -> Array:
        """Of the pose."""
        return self.state_covariance[:6, :6] + self.shared_covariance

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self.velocity[:3]))

    def predicted(self, t_us: int) -> Self:
        """Carry on at the same speed. The path bends as the camera turns, and a turn dies away."""
        seconds = (t_us - self.t_us) / 1e6
        fading = np.tanh(np.append(_PATH_SAMPLES, 1) * seconds / _TURN_LASTS_S)
        turns = _TURN_LASTS_S * fading[:, None] * self.velocity[3:]
        linear = Rotation.from_rotvec(turns).as_matrix() @ self.velocity[:3]
        transition = _transition(seconds)
        return replace(
            self,
            t_us=t_us,
            T_map_camera=moved(self.T_map_camera, np.append(seconds * linear[:-1].mean(axis=0), turns[-1])),
            velocity=np.append(linear[-1], (1 - fading[-1] ** 2) * self.velocity[3:]),
            state_covariance=transition @ self.state_covariance @ transition.T + _motion_noise(seconds, self.agility),
        )

    def paused(self, t_us: int, moving_us: int, doubt_us: int) -> Self:
        """The prediction for a camera that has moved for `moving_us`, give or take `doubt_us`, and otherwise stood."""
        ahead = self.predicted(self.t_us + moving_us)
        slip = np.append(ahead.velocity * doubt_us / 1e6, np.zeros(6))
        return replace(ahead, t_us=t_us, state_covariance=ahead.state_covariance + np.outer(slip, slip))

    def along(self, odometry: Trajectory, t_us: int) -> Self:
        """Follow the odometry for as much of the time up to `t_us` as it covers. The rest is left to predict."""
        if not len(odometry):
            return self
        start_us, end_us = max(self.t_us, int(odometry.t_us[0])), min(t_us, int(odometry.t_us[-1]))
        if end_us <= start_us:
            return self
        before, after = odometry.at([start_us, end_us])
        last = np.searchsorted(odometry.t_us, end_us)
        spacing_s = (odometry.t_us[last] - odometry.t_us[last - 1]) / 1e6
        return self.predicted(start_us)._moved_by(invert(before) @ after, end_us, spacing_s)

    def _moved_by(self, T_before_after: Array, t_us: int, spacing_s: float) -> Self:
        """Odometry measures the step, so sparse odometry gives way to the velocity that the filter already knows."""
        seconds, target = (t_us - self.t_us) / 1e6, self.T_map_camera @ T_before_after
        step = change_between(self.T_map_camera, target)
        amounts = np.append(np.linalg.norm(step.reshape(2, 3), axis=1), seconds)
        agility = np.maximum(self.agility, 1)
        interpolation = agility * (_ACCELERATION * seconds * max(spacing_s - seconds, 0) / 2) ** 2
        noise = _diagonal((_ODOMETRY_NOISE @ amounts) ** 2 + interpolation)

        ahead, motion = self.predicted(t_us), _motion_noise(seconds, self.agility)
        innovation = change_between(ahead.T_map_camera, target)
        spread = self.state_covariance[6:, 6:] * seconds**2 + motion[:6, :6] + noise
        # A sudden change that the odometry has felt is a manoeuvre, not a sign that the earlier state was wrong.
        manoeuvre = _motion_noise(seconds, agility * _mahalanobis(innovation, spread))
        cross = _transition(seconds) @ self.state_covariance[:, 6:] * seconds + (motion + manoeuvre)[:, :6]
        ahead = replace(ahead, state_covariance=ahead.state_covariance + manoeuvre)
        ahead = ahead._corrected(innovation, cross, spread + manoeuvre[:6, :6])

        odometer = self.odometer + amounts
        drift = agility * ((_ODOMETRY_DRIFT @ odometer) ** 2 - (_ODOMETRY_DRIFT @ self.odometer) ** 2)
        lever = np.eye(12)
        lever[:3, 3:6] = np.cross(step[:3], np.eye(3))
        covariance = lever @ ahead.state_covariance @ lever.T + block_diag(_diagonal(drift), np.zeros((6, 6)))
        return replace(ahead, state_covariance=covariance, odometer=odometer)

    def admits(self, T_map_camera: Array, covariance: Array) -> bool:
        """Whether a measurement could be of this camera, allowing for a jolt."""
        spread = self.covariance + covariance + self._scattered(covariance) + _diagonal(_JOLT**2)
        return within(self.T_map_camera, T_map_camera, spread)

    def updated(self, T_map_camera: Array, covariance: Array) -> Self:
        """Fuse a measurement that was made at this time."""
        innovation = change_between(self.T_map_camera, T_map_camera)
        spread = self.state_covariance[:6, :6] + self._scattered(covariance)
        fused = self._corrected(innovation, self.state_covariance[:, :6], spread)._learning(innovation, spread)
        return replace(fused, shared_covariance=_REPEATED_SHARE * covariance, odometer=np.zeros(3))

    def _scattered(self, covariance: Array) -> Array:
        scale = np.sqrt(_diagonal(self.scatter))
        return scale @ covariance @ scale

    def _learning(self, innovation: Array, spread: Array) -> Self:
        """Large misses that keep their direction are a manoeuvre; those that flip it are the measurements' noise."""
        miss = np.array([np.linalg.solve(np.linalg.cholesky(spread[i, i]), innovation[i]) for i in np.s_[:3, 3:]])
        miss /= np.sqrt(np.maximum((miss**2).mean(axis=1, keepdims=True) / _MAX_SURPRISE, 1))
        excess, repeated = (miss**2).mean(axis=1) - 1, (miss * self.last_miss).mean(axis=1)
        agility = np.clip(self.agility * np.exp(_LEARNING_RATE * (excess + repeated / 2)), *_AGILITY_RANGE)
        scatter = np.clip(self.scatter * np.exp(_LEARNING_RATE * (excess / 2 - repeated)), *_SCATTER_RANGE)
        return replace(self, agility=agility, scatter=scatter, last_miss=miss)

    def restarted(self, T_map_camera: Array, covariance: Array, speed_sigma: float) -> Self:
        """Start again from a measurement alone. The velocity, as the camera sees it, is kept as a weak hint."""
        fresh = self.start(self.t_us, T_map_camera, (1 - _REPEATED_SHARE) * covariance, speed_sigma)
        velocity = self.velocity.reshape(2, 3) @ self.T_map_camera[:3, :3] @ T_map_camera[:3, :3].T
        return replace(fresh, velocity=velocity.ravel(), shared_covariance=_REPEATED_SHARE * covariance)

    def _corrected(self, innovation: Array, cross: Array, spread: Array) -> Self:
        gain = np.linalg.solve(spread, cross.T).T
        correction, covariance = gain @ innovation, self.state_covariance - gain @ cross.T
        return replace(
            self,
            T_map_camera=moved(self.T_map_camera, correction[:6]),
            velocity=self.velocity + correction[6:],
            state_covariance=(covariance + covariance.T) / 2,
        )


def within(centre: Array, pose: Array, covariance: Array, limit: float = _GATE) -> bool:
    """Whether the squared Mahalanobis distance between two poses is under the limit."""
    return _mahalanobis(change_between(centre, pose), covariance) < limit


def _mahalanobis(change: Array, covariance: Array) -> float:
    return float(change @ np.linalg.solve(covariance, change))


def _diagonal(variances: Array) -> Array:
    return np.diag(np.repeat(variances, 3))


def _transition(seconds: float) -> Array:
    return np.eye(12) + seconds * np.eye(12, k=6)


def _motion_noise(seconds: float, agility: Array) -> Array:
    """An acceleration may last through a gap of any length, so a long prediction spreads with the square of time."""
    density = agility * _ACCELERATION**2 * max(seconds, _ACCELERATION_LASTS_S)
    return np.kron([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]], _diagonal(density))
