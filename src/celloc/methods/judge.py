"""Turning a method's evidence and covariance into trust."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.limits import TRUST_SIGMAS, WRONG_DEGREES, wrong_metres
from celloc.maps.render import NEAR_METRES

WRONG_PLACE = "wrong_place"
REASONS = {
    "free_direction": "the shapes in view leave a direction free, as in a corridor",
    "repeated_structure": (
        "the map looks the same a little further on, as in repeated structure or walls that were mapped twice: "
        "give a closer guess and initial error"
    ),
    WRONG_PLACE: (
        "the events do not match the map here: check the guess, the calibration and the clocks, or widen the search"
    ),
    "rival": "a second pose fits the events as well: give a closer guess and initial error",
    "near_miss": (
        "the match is too weak to rule out a near miss: more of the map's outlines must be in view, and moving"
    ),
    "loose": "three sigmas reach past the error that counts as wrong: nearer outlines, in more directions, would help",
}
"""What users are told. Checkpoints hold only the keys, so the words can change."""


@dataclass(frozen=True)
class Check:
    """Passes if the weighted sum of the named evidence is at least `minimum`."""

    weights: dict[str, float]
    minimum: float
    reason: str
    """What a user is told when it does not pass: a key of `REASONS`, or the words themselves."""
    chance: float | None = None
    """If the sum is the log odds of a right pose, plus a constant: the probability of one at `minimum`."""

    def margin(self, evidence: Mapping[str, float]) -> float:
        """By how much it passes. Evidence that is NaN never does."""
        total = sum(weight * evidence[name] for name, weight in self.weights.items())
        return -math.inf if math.isnan(total) else total - self.minimum

    def probability(self, evidence: Mapping[str, float]) -> float | None:
        if self.chance is None:
            return None
        log_odds = self.margin(evidence) + math.log(self.chance / (1 - self.chance))
        return (1 + math.tanh(log_odds / 2)) / 2


@dataclass(frozen=True)
class Regression:
    """How to fit the logistic `Check` of the same reason to a model's successes and failures."""

    reason: str
    signs: dict[str, int]
    """Each piece of evidence may count only for a pose (1), only against it (-1), or either way (0)."""
    chance: float
    wrong_place_only: bool = False
    """Whether it learns only from failures that have no right answer, and not from near misses."""


@dataclass(frozen=True)
class Judge:
    """A model's calibration; it is stored in the checkpoint."""

    checks: tuple[Check, ...]
    sigma_scale: float = 1.0
    """The method's standard deviations are multiplied by this."""

    def doubt(self, evidence: Mapping[str, float]) -> str:
        """The reason of the first check that does not pass; empty if the pose is trusted."""
        for check in self.checks:
            if not check.margin(evidence) >= 0:
                return REASONS.get(check.reason, check.reason)
        return ""

    def verdict(self, evidence: Mapping[str, float], covariance: Array, depth: float) -> str:
        """As `doubt`; but three sigmas of the covariance, already scaled, must also stay within the limits."""
        return self.doubt(evidence) or ("" if share_of_limits(covariance, depth) <= 1 else REASONS["loose"])

    def probability(self, evidence: Mapping[str, float]) -> float | None:
        """The lowest that any check gives to a right pose; None if none of them is calibrated."""
        probabilities = (check.probability(evidence) for check in self.checks)
        return min((each for each in probabilities if each is not None), default=None)

    def fit_probability(self, evidence: Mapping[str, float]) -> float | None:
        """That the events fit the map at this place, however loosely they fix the pose; None if not calibrated."""
        return next((check.probability(evidence) for check in self.checks if check.reason == WRONG_PLACE), None)


def scene_depth(depths: Array) -> float:
    """The typical depth of a view's points. Near ones count more, as they do for the pose."""
    if not len(depths):
        return math.inf
    return float(1 / np.mean(1 / np.maximum(depths, NEAR_METRES)))


def share_of_limits(covariance: Array, depth: float) -> float:
    """Three sigmas along the worst axis, of position or rotation, over the error that is wrong at this scene depth.

    A pose may be trusted while this is at most 1.
    """
    if not np.isfinite(covariance).all():
        return math.inf
    metres = np.sqrt(np.linalg.eigvalsh(covariance[:3, :3])[-1])
    degrees = np.degrees(np.sqrt(np.linalg.eigvalsh(covariance[3:, 3:])[-1]))
    return TRUST_SIGMAS * float(max(metres / wrong_metres(depth), degrees / WRONG_DEGREES))


def chance_within_limits(share: float) -> float:
    """That a Gaussian error along the worst axis is not wrong, from `share_of_limits`."""
    return math.erf(TRUST_SIGMAS / share / math.sqrt(2))
