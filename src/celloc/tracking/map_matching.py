"""Map matches as factors: where to search from, and how much of each answer to believe."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.linalg import block_diag

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.poses import change_between, moved
from celloc.limits import DEFAULT_INIT_ERROR, WRONG_DEGREES, wrong_metres
from celloc.localizer import Estimate, Localizer, guess_covariance
from celloc.tracking.kalman import Factor, KalmanFilter
from celloc.tracking.motion import POSE, both_axes, diagonal
from celloc.tracking.settings import MatchSettings

MATCHED = "pose of the match"
_VIEW_BIAS, _LASTING_BIAS = "view bias", "lasting bias"
_WIDEST_METRES, _WIDEST_DEGREES = (0.7, 2.0), 15.0
_NARROW_MARGIN = 2.0
_NARROW_SIGMAS = (0.009, 0.01)
# Chi-squared with six degrees of freedom, at 95% and at 99.99%.
_ORDINARY_SURPRISE, _CONTRADICTION = 12.6, 27.9
_LEARNING_RATE = 0.2
_USUAL_RATE = 0.1
_USUALLY_FREE, _FREE_SIGMAS = 0.4, 5.0
_MOST_ECHO = 0.9
_MOST_SCATTER = 9.0
_LEAST_FIT = 0.05
# For a model that has no calibrated probabilities.
_FIT_IF_TRUSTED, _FIT_IF_NOT = 0.95, 0.1


class Verdict(Enum):
    NO_POSE = auto()
    AGREES = auto()
    CONTRADICTS = auto()


@dataclass(frozen=True, eq=False)
class MatchRequest:
    """One call of the localizer. It shares nothing with the track, so it may run in another thread."""

    events: Events
    T_map_start: Array
    covariance: Array
    wide: bool
    displacement: Array | None = None
    """Of the start from the prediction."""

    def run(self, localizer: Localizer) -> Estimate:
        return localizer.localize(self.events, self.T_map_start, prior_covariance=self.covariance)


def fit_of(match: Estimate) -> float:
    """The probability that the events fit the map at the match's place."""
    if match.fit_probability is not None:
        return match.fit_probability
    return _FIT_IF_TRUSTED if match.trusted else _FIT_IF_NOT


class MapMatching:
    def __init__(self, estimator: KalmanFilter, settings: MatchSettings) -> None:
        self._estimator, self._settings = estimator, settings
        self._displacement = np.zeros(3)
        self._echo = 0.0
        """The share of a displacement by which the answers follow it. At 1 they only repeat where they started."""
        self._scatter = 1.0
        """How much more the answers scatter than they claim, in variance."""
        self._free = np.zeros((3, 3))
        """For each direction of the map, the share of recent matches that left it free."""
        self._weights, self._precisions = np.zeros((2, 6))
        for name in (_VIEW_BIAS, _LASTING_BIAS):
            estimator.add(name, np.zeros(6), np.eye(6))

    def travelled(self, depths: float) -> None:
        self._estimator.fade(_VIEW_BIAS, depths / self._settings.view_lasts_depths)
        self._estimator.fade(_LASTING_BIAS, depths / self._settings.lasts_depths)

    def narrow_request(self, events: Events, depth: float) -> MatchRequest:
        """A network matches best near the pose that the map was rendered from, so an answer that agrees with its start
        proves nothing. Start to one side and the other in turn, along the track's least certain axis."""
        covariance = _clipped(_NARROW_MARGIN * self._estimator.covariance(POSE), np.zeros((6, 6)), _narrow_prior(depth))
        axis = np.linalg.eigh(covariance[:3, :3])[1][:, -1]
        side = -1 if axis @ self._displacement > 0 else 1
        self._displacement = side * self._settings.displacement * wrong_metres(depth) * axis
        covariance[:3, :3] += np.outer(self._displacement, self._displacement)
        T_map_start = moved(self._estimator[POSE], np.append(self._displacement, np.zeros(3)))
        return MatchRequest(events, T_map_start, covariance, False, self._displacement)

    def is_sharp(self, depth: float) -> bool:
        """Whether a narrow search would cover the prediction."""
        covariance, usual = _NARROW_MARGIN * self._estimator.covariance(POSE), 4 * _narrow_prior(depth)
        return all(np.linalg.eigvalsh(covariance[part, part])[-1] <= usual[part, part][0, 0] for part in np.s_[:3, 3:])

    def expect(self) -> None:
        """Keep the present pose in the window until its match has come back."""
        self._estimator.add(MATCHED, self._estimator[POSE], np.zeros((6, 6)), {POSE: np.eye(6)})

    def fuse(self, request: MatchRequest, match: Estimate, depth: float) -> Verdict:
        """Fuse the match along the directions that it observes, unless it contradicts the track."""
        if match.T_map_camera is None or match.covariance is None:
            return Verdict.NO_POSE
        estimator = self._estimator
        miss = change_between(estimator[MATCHED], match.T_map_camera)
        covariance = match.covariance.copy()
        covariance[:3, :3] += self._lately_free(covariance[:3, :3], depth)
        if request.displacement is not None:
            covariance[:3, :3] += self._echo_variance(miss[:3], covariance[:3, :3], request.displacement)
            miss[:3] -= max(self._echo, 0) * request.displacement
        factor = self._factor(miss, covariance, max(fit_of(match), _LEAST_FIT), depth)
        if not len(factor.residual):
            return Verdict.NO_POSE

        surprise = estimator.surprise(factor)
        learned = self._scatter * np.exp(
            _LEARNING_RATE / 2 * (min(surprise, _ORDINARY_SURPRISE) / len(factor.residual) - 1)
        )
        self._scatter = float(np.clip(learned, 1, _MOST_SCATTER))
        if surprise > _CONTRADICTION:
            return Verdict.CONTRADICTS
        robust = max(surprise / _ORDINARY_SURPRISE, 1) ** 2
        estimator.update(Factor(factor.residual, factor.jacobians, robust * factor.noise))
        return Verdict.AGREES

    def _lately_free(self, covariance: Array, depth: float) -> Array:
        """Where structure repeats, each match names only one of the places that it cannot rule out, or misses them all.
        Their long axes would then cross in a point. So a direction that recent matches left free stays free."""
        variances, axes = np.linalg.eigh(covariance)
        free = axes[:, variances > wrong_metres(depth) ** 2]
        self._free += _LEARNING_RATE * (free @ free.T - self._free)
        if not free.size and np.trace(self._free) < _USUALLY_FREE:
            return np.zeros((3, 3))
        return (_FREE_SIGMAS * wrong_metres(depth)) ** 2 * self._free / np.trace(self._free)

    def _echo_variance(self, miss: Array, covariance: Array, displacement: Array) -> Array:
        """An answer that comes back only part of the way has measured only that part of the track's error."""
        length = np.linalg.norm(displacement)
        axis = displacement / length
        followed = np.clip(miss @ axis / length, -1, 2)
        self._echo += _LEARNING_RATE * (followed - self._echo)
        returned = 1 - np.clip(self._echo, 0, _MOST_ECHO)
        return (axis @ covariance @ axis) * (1 / returned**2 - 1) * np.outer(axis, axis)

    def _factor(self, miss: Array, covariance: Array, fit: float, depth: float) -> Factor:
        """Neighbouring matches repeat most of their error. Two biases hold that, in the camera's axes and in sigmas."""
        estimator, settings = self._estimator, self._settings
        units = np.repeat([wrong_metres(depth), np.radians(WRONG_DEGREES)], 3)
        variances, directions = np.linalg.eigh(covariance / np.outer(units, units))
        observed = directions[:, variances < 1].T
        rows, to_map = observed / units, both_axes(estimator[MATCHED][:3, :3])
        # A doubtful match is more likely to be far out, and so are its neighbours.
        own = np.sqrt(variances[variances < 1] * self._scatter / fit)[:, None] * observed @ to_map
        least = np.repeat([settings.least_sigma[0] * depth, settings.least_sigma[1]], 3)
        lasting = np.sqrt(settings.lasting_share * self._scatter * self._usual_variances(own, observed @ to_map) * units**2 + least**2)
        biases = {_VIEW_BIAS: np.sqrt(settings.view_share) * own, _LASTING_BIAS: rows @ to_map * lasting}
        residual = rows @ miss - sum(jacobian @ estimator[name] for name, jacobian in biases.items())
        return Factor(residual, {MATCHED: rows, **biases}, (1 - settings.view_share - settings.lasting_share) * own @ own.T)

    def _usual_variances(self, own: Array, observed: Array) -> Array:
        """On each axis, of the better recent matches. A bias that varied with each one's sigma would seem observable."""
        shares = (observed**2).sum(axis=0)
        precisions = shares**2 / np.maximum((own**2).sum(axis=0) / self._scatter, 1e-12)
        self._weights += _USUAL_RATE * (shares**2 - self._weights)
        self._precisions += _USUAL_RATE * (shares * precisions - self._precisions)
        return (self._weights + 1e-6) / (self._precisions + 1e-6)


def wide_request(events: Events, T_map_start: Array, covariance: Array, depth: float) -> MatchRequest:
    """As wide as the covariance needs and one query can search, and never so narrow that it could be an echo."""
    widest = guess_covariance(float(np.clip(depth / 4, *_WIDEST_METRES)), _WIDEST_DEGREES)
    return MatchRequest(events, T_map_start, _clipped(covariance, _usual_prior(depth), widest), True)


def _clipped(covariance: Array, least: Array, most: Array) -> Array:
    """Hold the position and the rotation blocks between those of two round covariances."""
    blocks = []
    for part in np.s_[:3, 3:]:
        variances, axes = np.linalg.eigh(covariance[part, part])
        blocks.append(axes * np.clip(variances, least[part, part][0, 0], most[part, part][0, 0]) @ axes.T)
    return np.asarray(block_diag(*blocks))


def _narrow_prior(depth: float) -> Array:
    """The widest that still takes only one rendering."""
    return diagonal(_NARROW_SIGMAS[0] * depth, _NARROW_SIGMAS[1])


def _usual_prior(depth: float) -> Array:
    """That of a rough guess: half a metre is a small step in a street, and a large one in a room."""
    metres, degrees = DEFAULT_INIT_ERROR
    return guess_covariance(float(np.clip(depth / 10, 0.4 * metres, metres)), degrees)
