"""The extrinsic and the time offset with which a body's poses best fit the camera's trusted ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import change_between, invert, moved
from celloc.geometry.quaternions import matrix_quaternion
from celloc.geometry.trajectory import Trajectory

MIN_POSES = 10
_STEPS = 8
_MAX_SPEED_GAP_US = 1_000_000
_MAX_TIME_SIGMA_S = 0.02
_MIN_AGREEMENT_SIGMAS = 4
_OUTLIER_SIGMAS = 5


@dataclass(frozen=True, eq=False)
class Calibration:
    poses: int
    T_body_camera: Array
    sigma_m: float
    sigma_deg: float
    time_offset_s: float | None
    """The whole value for --time-offset. None where the motion does not determine it."""
    time_sigma_s: float | None

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "T_body_camera": self.T_body_camera.tolist()}

    def __str__(self) -> str:
        position = " ".join(f"{value:.3f}" for value in self.T_body_camera[:3, 3])
        quaternion = " ".join(f"{v:.5f}" for v in matrix_quaternion(self.T_body_camera[:3, :3]))
        extrinsic = (
            f"The extrinsic that best fits {self.poses} trusted poses is {position} {quaternion} "
            f"(tx ty tz qx qy qz qw; sigma {100 * self.sigma_m:.1f} cm, {self.sigma_deg:.2f} deg)"
        )
        if self.time_offset_s is None or self.time_sigma_s is None:
            return (
                f"{extrinsic}. The motion does not determine the time offset, so an error in it is part of that "
                "extrinsic: record with changes of speed and turns."
            )
        return f"{extrinsic}, with --time-offset {self.time_offset_s:.4f} (sigma {1000 * self.time_sigma_s:.1f} ms)."


def fit_calibration(
    trusted: Trajectory, guesses: Trajectory, T_body_camera: Array, time_offset_s: float = 0.0
) -> Calibration | None:
    """`guesses` are the camera's poses that were made with this extrinsic and offset. None if there are too few."""
    if np.count_nonzero(guesses.covers(trusted.t_us)) < MIN_POSES:
        return None
    delay_s, time_sigma_s = _fit_delay(trusted, guesses) or (0.0, None)
    covered = guesses.covers(_earlier(trusted.t_us, delay_s))
    guessed = guesses.at(_earlier(trusted.t_us[covered], delay_s))
    correction, misfits, inliers = _fit_correction(guessed, trusted.poses[covered])
    variances = np.array([_variance_of_sum(axis) for axis in misfits[inliers].T]) / inliers.sum() ** 2
    if time_sigma_s is not None:
        variances += (np.nanmean(_velocities(trusted.t_us, trusted.poses), axis=0) * time_sigma_s) ** 2
    sigma_m, sigma_rad = np.sqrt(variances.reshape(2, 3).sum(axis=1)).tolist()
    return Calibration(
        poses=int(inliers.sum()),
        T_body_camera=T_body_camera @ correction,
        sigma_m=sigma_m,
        sigma_deg=float(np.degrees(sigma_rad)),
        time_offset_s=None if time_sigma_s is None else time_offset_s + delay_s,
        time_sigma_s=time_sigma_s,
    )


def _fit_delay(trusted: Trajectory, guesses: Trajectory) -> tuple[float, float] | None:
    """Seconds to add to the guesses' times, and their sigma.

    A delay shows as a misfit that follows the velocity. Noise in the guesses looks like changes of velocity, and least
    squares would be sure of a delay that is not there, so the trusted poses' velocity serves as the instrument.
    """
    delay_s = 0.0
    for _ in range(_STEPS):
        covered = guesses.covers(_earlier(trusted.t_us, delay_s))
        t_us, found = trusted.t_us[covered], trusted.poses[covered]
        if len(t_us) < MIN_POSES:
            return None
        guessed = guesses.at(_earlier(t_us, delay_s))
        correction, misfits, inliers = _fit_correction(guessed, found)
        columns = np.array([misfits, _velocities(t_us, guessed @ correction), _velocities(t_us, found)])
        usable = np.isfinite(columns).all(axis=(0, 2)) & inliers & np.roll(inliers, 1) & np.roll(inliers, -1)
        if usable.sum() < MIN_POSES:
            return None
        columns = columns[:, usable] / _spread(misfits)
        misfits, velocities, instrument = columns - columns.mean(axis=1, keepdims=True)
        agreement = (instrument * velocities).sum()
        if agreement <= 1e-6:
            return None
        delay_s -= float((instrument * misfits).sum() / agreement)
    # With steady motion, only the two trajectories' noise makes their velocities agree or not.
    by_chance = np.sqrt(((instrument * velocities) ** 2).sum())
    sigma_s = float(np.sqrt(_variance_of_sum((instrument * misfits).sum(axis=1))) / agreement)
    return (delay_s, sigma_s) if agreement > _MIN_AGREEMENT_SIGMAS * by_chance and sigma_s < _MAX_TIME_SIGMA_S else None


def _fit_correction(guessed: Array, found: Array) -> tuple[Array, Array, Array]:
    """The constant pose that takes guesses to answers, what is left of each misfit, and which are not outliers."""
    differences = invert(guessed) @ found
    correction = moved(np.eye(4), np.median(change_between(np.eye(4), differences), axis=0))
    misfits = change_between(correction, differences)
    worst_axis = np.abs(misfits / _spread(misfits)).max(axis=1)
    inliers = worst_axis <= max(_OUTLIER_SIGMAS, np.median(worst_axis))
    mean = misfits[inliers].mean(axis=0)
    return moved(correction, mean), misfits - mean, inliers


def _velocities(t_us: Array, poses: Array) -> Array:
    """In the camera's axes, from each pose's two neighbours, so free of its own noise. NaN at the ends and at gaps."""
    gaps_us = t_us[2:] - t_us[:-2]
    seconds = np.where((gaps_us > 0) & (gaps_us <= _MAX_SPEED_GAP_US), gaps_us / 1e6, np.nan)
    changes = change_between(poses[:-2], poses[2:]).reshape(-1, 2, 3) @ poses[1:-1, :3, :3]
    return np.pad(changes.reshape(-1, 6) / seconds[:, None], ((1, 1), (0, 0)), constant_values=np.nan)


def _spread(misfits: Array) -> Array:
    """Each axis's standard deviation, whatever a few outliers do."""
    return np.maximum(1.48 * np.median(np.abs(misfits), axis=0), 1e-4)


def _variance_of_sum(terms: Array) -> float:
    """Neighbouring frames err alike, so many of them say less than their number suggests."""
    power = float(terms @ terms)
    likeness = np.clip(terms[1:] @ terms[:-1] / max(power, 1e-30), 0, 0.95)
    return float(power * (1 + likeness) / (1 - likeness))


def _earlier(t_us: Array, seconds: float) -> Array:
    return t_us - round(1e6 * float(np.clip(seconds, -1e6, 1e6)))
