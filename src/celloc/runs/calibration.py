"""The extrinsic and the time offset with which a body's poses best fit the camera's trusted ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import change_between, invert, moved
from celloc.geometry.quaternions import matrix_quaternion
from celloc.geometry.trajectory import Trajectory

MIN_POSES = 10
_DELAY_STEPS = 6
_MAX_DELAY_S = 1e6
_MAX_SPEED_GAP_US = 1_000_000
_MAX_TIME_SIGMA_S = 0.02
_MIN_AGREEMENT_SIGMAS = 4
# A method's lag differs by about this between simulated sites.
_UNSURE_SHARE_OF_LAG = 0.4
_REWEIGHTINGS = 10
_DEGREES_OF_FREEDOM = 5
_OUTLIER_SIGMAS = 10
_SIGMAS_PER_MEDIAN = 1.48
_LEAST_SPREAD = 1e-4
# With few poses, the correlations between the axes are mostly chance. They count half at this many.
_POSES_FOR_CORRELATIONS = 4
_MAX_AUTOCORRELATION = 0.95
_TINY = 1e-30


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
                "extrinsic: record for longer, with changes of speed and turns."
            )
        return f"{extrinsic}, with --time-offset {self.time_offset_s:.4f} (sigma {1000 * self.time_sigma_s:.1f} ms)."


@dataclass(frozen=True, eq=False)
class _Correction:
    """The constant pose that takes guesses to answers."""

    pose: Array
    misfits: Array
    """(N, 6): what is left of each."""
    weights: Array
    """Student's, and 0 for an outlier."""
    whitening: Array
    """6x6. A sideways shift and a turn look much alike to a camera, so their errors are far from independent."""


def fit_calibration(
    trusted: Trajectory,
    guesses: Trajectory,
    T_body_camera: Array,
    time_offset_s: float = 0.0,
    shared_error: float = 0.0,
    apparent_lag_s: float = 0.0,
) -> Calibration | None:
    """`guesses` are the camera's poses that were made with this extrinsic and offset. None if there are too few.

    The sigmas cover the poses' scatter, and `shared_error` times one pose's, which no number of them averages out.
    `apparent_lag_s` is that of the method which found the poses. It is no part of the offset.
    """
    if np.count_nonzero(guesses.covers(trusted.t_us)) < MIN_POSES:
        return None
    delay_s, time_sigma_s = _fit_delay(trusted, guesses, shared_error, apparent_lag_s) or (0.0, None)
    _, guessed, found = _paired(trusted, guesses, delay_s)
    correction = _fit_correction(guessed, found)
    terms = correction.misfits * correction.weights[:, None] / correction.weights.sum()
    variances = np.array([_variance_of_sum(axis) for axis in terms.T])
    variances += shared_error**2 * np.average(correction.misfits**2, axis=0, weights=correction.weights)
    if time_sigma_s is not None:
        variances += (np.nanmean(_velocities(trusted.t_us, trusted.poses), axis=0) * time_sigma_s) ** 2
    sigma_m, sigma_rad = np.sqrt(variances.reshape(2, 3).sum(axis=1)).tolist()
    return Calibration(
        poses=int(np.count_nonzero(correction.weights)),
        T_body_camera=T_body_camera @ correction.pose,
        sigma_m=sigma_m,
        sigma_deg=float(np.degrees(sigma_rad)),
        time_offset_s=None if time_sigma_s is None else time_offset_s + delay_s,
        time_sigma_s=time_sigma_s,
    )


def _fit_delay(
    trusted: Trajectory, guesses: Trajectory, shared_error: float, apparent_lag_s: float
) -> tuple[float, float] | None:
    """Seconds to add to the guesses' times, and their sigma.

    A delay shows as a misfit that follows the velocity. Noise in the guesses looks like changes of velocity, and least
    squares would be sure of a delay that is not there, so the trusted poses' velocity serves as the instrument.
    """
    delay_s = 0.0
    for _ in range(_DELAY_STEPS):
        t_us, guessed, found = _paired(trusted, guesses, delay_s)
        if len(t_us) < MIN_POSES:
            return None
        correction = _fit_correction(guessed, found)
        columns = np.array([correction.misfits, _velocities(t_us, guessed @ correction.pose), _velocities(t_us, found)])
        inliers = correction.weights > 0
        usable = np.isfinite(columns).all(axis=(0, 2)) & inliers & np.roll(inliers, 1) & np.roll(inliers, -1)
        if usable.sum() < MIN_POSES:
            return None
        weights = correction.weights[usable]
        columns = columns[:, usable] @ correction.whitening
        misfits, velocities, instrument = columns - np.average(columns, axis=1, weights=weights, keepdims=True)
        instrument *= weights[:, None]
        agreement = (instrument * velocities).sum()
        if agreement <= _TINY:
            return None
        delay_s -= float((instrument * misfits).sum() / agreement)
        if abs(delay_s) > _MAX_DELAY_S:
            return None
    # With steady motion, only the two trajectories' noise makes their velocities agree or not.
    by_chance = np.sqrt(((instrument * velocities) ** 2).sum())
    terms = (instrument * misfits).sum(axis=1) / agreement
    sigma_s = float(np.sqrt(_variance_of_sum(terms) + shared_error**2 * len(terms) * terms @ terms))
    delay_s -= apparent_lag_s
    sigma_s = float(np.hypot(sigma_s, _UNSURE_SHARE_OF_LAG * apparent_lag_s))
    determined = agreement > _MIN_AGREEMENT_SIGMAS * by_chance and sigma_s < _MAX_TIME_SIGMA_S
    return (delay_s, sigma_s) if determined and len(_paired(trusted, guesses, delay_s)[0]) >= MIN_POSES else None


def _paired(trusted: Trajectory, guesses: Trajectory, delay_s: float) -> tuple[Array, Array, Array]:
    """The times that both cover, with the delayed guess and the trusted pose at each."""
    earlier_us = trusted.t_us - round(1e6 * delay_s)
    covered = guesses.covers(earlier_us)
    guessed = guesses.at(earlier_us[covered]) if covered.any() else np.empty((0, 4, 4))
    return trusted.t_us[covered], guessed, trusted.poses[covered]


def _fit_correction(guessed: Array, found: Array) -> _Correction:
    """Fits a multivariate Student's t to the differences, starting from their medians."""
    differences = invert(guessed) @ found
    median = moved(np.eye(4), np.median(change_between(np.eye(4), differences), axis=0))
    changes = change_between(median, differences)
    mean = np.zeros(6)
    covariance = np.diag((_SIGMAS_PER_MEDIAN * np.median(np.abs(changes), axis=0)) ** 2)
    for _ in range(_REWEIGHTINGS):
        whitening = np.linalg.cholesky(np.linalg.inv(covariance + _LEAST_SPREAD**2 * np.eye(6)))
        squares = (((changes - mean) @ whitening) ** 2).sum(axis=1)
        weights = (_DEGREES_OF_FREEDOM + 6) / (_DEGREES_OF_FREEDOM + squares)
        weights[squares > max(_OUTLIER_SIGMAS**2, np.median(squares))] = 0
        mean = np.average(changes, axis=0, weights=weights)
        covariance = np.cov(changes.T, aweights=weights, ddof=0)
        shrinkage = _POSES_FOR_CORRELATIONS / (_POSES_FOR_CORRELATIONS + len(changes))
        covariance += shrinkage * (np.diag(covariance.diagonal()) - covariance)
    return _Correction(moved(median, mean), changes - mean, weights, whitening)


def _velocities(t_us: Array, poses: Array) -> Array:
    """In the camera's axes, from each pose's two neighbours, so free of its own noise. NaN at the ends and at gaps."""
    gaps_us = t_us[2:] - t_us[:-2]
    seconds = np.where((gaps_us > 0) & (gaps_us <= _MAX_SPEED_GAP_US), gaps_us / 1e6, np.nan)
    changes = change_between(poses[:-2], poses[2:]).reshape(-1, 2, 3) @ poses[1:-1, :3, :3]
    return np.pad(changes.reshape(-1, 6) / seconds[:, None], ((1, 1), (0, 0)), constant_values=np.nan)


def _variance_of_sum(terms: Array) -> float:
    """Neighbouring frames err alike, so many of them say less than their number suggests."""
    power = float(terms @ terms)
    autocorrelation = np.clip(terms[1:] @ terms[:-1] / max(power, _TINY), 0, _MAX_AUTOCORRELATION)
    return float(power * (1 + autocorrelation) / (1 - autocorrelation))
