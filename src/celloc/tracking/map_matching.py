"""Map matches as factors: how much of each to believe, and in which directions."""

from enum import Enum, auto

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import both_axes, change_between
from celloc.limits import WRONG_DEGREES, wrong_metres
from celloc.localizer import Estimate
from celloc.tracking.kalman import Factor, KalmanFilter
from celloc.tracking.match_plan import Probe
from celloc.tracking.motion import POSE, displace_window
from celloc.tracking.settings import MatchNoise

MATCHED = "pose of the match"
_VIEW_BIAS = "view bias"
_LASTING_BIAS = "lasting bias"
# Chi-squared with six degrees of freedom, at 95% and at 99.99%.
_ORDINARY_SURPRISE = 12.6
_CONTRADICTION = 27.9
# For a model that has no calibrated probabilities.
_FIT_IF_TRUSTED = 0.99
_FIT_IF_NOT = 0.1
_TINY = 1e-6


class Verdict(Enum):
    NO_POSE = auto()
    AGREES = auto()
    STRAYS = auto()
    """It disagrees, but even if it is right the track is not wrong yet."""
    CONTRADICTS = auto()


def fit_of(match: Estimate) -> float:
    """The probability that the events fit the map at the match's place."""
    if match.fit_probability is not None:
        return match.fit_probability
    return _FIT_IF_TRUSTED if match.trusted else _FIT_IF_NOT


class MapMatching:
    def __init__(self, estimator: KalmanFilter, noise: MatchNoise) -> None:
        self._estimator = estimator
        self._noise = noise
        self._echoes = np.zeros(3)
        """For each of the camera's axes, the share of a displacement that the answers follow. At 1 they only echo."""
        self._scatter = 1.0
        """How much more the answers scatter than they claim, in variance."""
        self._free = np.zeros((3, 3))
        """For each direction of the map, the share of recent matches that left it free."""
        self._weights = np.zeros(6)
        self._precisions = np.zeros(6)
        """Running sums, for each of the camera's axes, of how far recent matches observed it and how sharply."""
        for name in (_VIEW_BIAS, _LASTING_BIAS):
            estimator.add(name, np.zeros(6), np.eye(6))

    @property
    def expecting(self) -> bool:
        return MATCHED in self._estimator

    def travelled(self, depths: float) -> None:
        self._estimator.fade(_VIEW_BIAS, depths / self._noise.view_lasts_depths)
        self._estimator.fade(_LASTING_BIAS, depths / self._noise.lasts_depths)

    def relocated(self) -> None:
        """What was learned of the matches may have been learned at the wrong place."""
        self._echoes = np.zeros(3)
        self._scatter = np.sqrt(self._scatter)

    def expect(self) -> None:
        """Keep the present pose in the window until its match has come back."""
        self._estimator.clone(MATCHED, POSE)

    def fuse(self, match: Estimate, probe: Probe | None, depth: float, ghosts: float) -> Verdict:
        """Fuse the match along the directions that it observes, unless it contradicts the track."""
        if match.T_map_camera is None or match.covariance is None:
            return Verdict.NO_POSE
        miss = change_between(self._estimator[MATCHED], match.T_map_camera)
        covariance = match.covariance.copy()
        covariance[:3, :3] += self._lately_free(covariance[:3, :3], depth)
        axes = _orbits(self._estimator[MATCHED], depth)
        covariance += (self._noise.ghost_sigma * ghosts * wrong_metres(depth)) ** 2 * axes @ axes.T
        if probe:
            self._learn_echo(miss, probe)
            miss -= max(self._echoes[probe.axis], 0) * probe.displacement
        covariance += self._echo_variance(covariance, axes, depth)
        factor = self._factor(miss, covariance, max(fit_of(match), self._noise.least_fit), depth)
        if not len(factor.residual):
            return Verdict.NO_POSE

        surprise = self._estimator.surprise(factor)
        excess = min(surprise, _CONTRADICTION) / len(factor.residual) - 1
        learned = self._scatter * np.exp(self._noise.learning_rate / 2 * excess)
        self._scatter = float(np.clip(learned, 1, self._noise.most_scatter))
        if surprise > _CONTRADICTION:
            share = np.linalg.norm(miss / _limits(depth))
            if share > self._noise.harmless_share:
                return Verdict.CONTRADICTS if share > self._noise.stray_share else Verdict.STRAYS
            # Either claims too much, but both are near enough to be right.
            displace_window(self._estimator, np.eye(4), MATCHED, np.outer(miss, miss) / 4)
            surprise = self._estimator.surprise(factor)
        robust_scale = max(surprise / _ORDINARY_SURPRISE, 1) ** 2
        self._estimator.update(Factor(factor.residual, factor.jacobians, robust_scale * factor.noise))
        return Verdict.AGREES

    def _lately_free(self, covariance: Array, depth: float) -> Array:
        """Where structure repeats, each match names only one of the places that it cannot rule out, or misses them all.
        Their long axes would then cross in a point. So a direction that recent matches left free stays free."""
        variances, axes = np.linalg.eigh(covariance)
        free = axes[:, variances > wrong_metres(depth) ** 2]
        self._free += self._noise.learning_rate * (free @ free.T - self._free)
        if not free.size and np.trace(self._free) < self._noise.usually_free_share:
            return np.zeros((3, 3))
        return (self._noise.free_sigma * wrong_metres(depth)) ** 2 * self._free / np.trace(self._free)

    def _learn_echo(self, miss: Array, probe: Probe) -> None:
        shift = probe.displacement[:3]
        followed = np.clip(miss[:3] @ shift / (shift @ shift), -1, 2)
        self._echoes[probe.axis] += self._noise.echo_learning_rate * (followed - self._echoes[probe.axis])

    def _echo_variance(self, covariance: Array, axes: Array, depth: float) -> Array:
        """An answer that comes back only part of the way has measured only that part of the track's error."""
        claimed = np.diag(axes[:3].T @ covariance[:3, :3] @ axes[:3])
        returned = 1 - np.clip(self._echoes, 0, self._noise.most_echo)
        free = (self._noise.free_sigma * wrong_metres(depth)) ** 2
        return axes * np.where(self._echoes > self._noise.most_echo, free, claimed * (1 / returned**2 - 1)) @ axes.T

    def _factor(self, miss: Array, covariance: Array, fit: float, depth: float) -> Factor:
        """Neighbouring matches repeat most of their error. Two biases hold that, in the camera's axes and in sigmas."""
        noise = self._noise
        limits = _limits(depth)
        variances, directions = np.linalg.eigh(covariance / np.outer(limits, limits))
        observed = variances < 1
        rows = directions[:, observed].T / limits
        in_camera = directions[:, observed].T @ both_axes(self._estimator[MATCHED][:3, :3])
        # A doubtful match is more likely to be far out, and so are its neighbours.
        root = np.sqrt(variances[observed] / fit)[:, None] * in_camera
        least = np.repeat([noise.least_sigma[0] * depth, noise.least_sigma[1]], 3) / limits
        lasting = np.sqrt(noise.lasting_share * self._scatter * self._usual_variances(root, in_camera) + least**2)
        biases = {_VIEW_BIAS: np.sqrt(noise.view_share * self._scatter) * root, _LASTING_BIAS: in_camera * lasting}
        residual = rows @ miss - sum(jacobian @ self._estimator[name] for name, jacobian in biases.items())
        own_share = 1 - noise.view_share - noise.lasting_share
        return Factor(residual, {MATCHED: rows, **biases}, own_share * self._scatter * root @ root.T)

    def _usual_variances(self, root: Array, in_camera: Array) -> Array:
        """Those of the better recent matches. A bias that varied with each one's own sigma would seem observable."""
        observed_shares = (in_camera**2).sum(axis=0)
        variances = np.maximum((root**2).sum(axis=0), _TINY**2) / np.maximum(observed_shares, _TINY)
        rate = self._noise.learning_rate / 2
        self._weights += rate * (observed_shares**2 - self._weights)
        self._precisions += rate * (observed_shares**2 / variances - self._precisions)
        return (self._weights + _TINY) / (self._precisions + _TINY)


def _orbits(T_map_camera: Array, depth: float) -> Array:
    """(6, 3): a shift of one metre along each of the camera's axes, with the turn that keeps the scene in place."""
    turns = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 0]]) / depth
    return both_axes(T_map_camera[:3, :3]) @ np.vstack([np.eye(3), turns])


def _limits(depth: float) -> Array:
    """The error that is wrong, on each of the six axes."""
    return np.repeat([wrong_metres(depth), np.radians(WRONG_DEGREES)], 3)
