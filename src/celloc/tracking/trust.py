"""Whether a track may be trusted: the map must have confirmed it, and its covariance must be inside the limits."""

import math
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.limits import TRUST_SIGMAS, WRONG_DEGREES, wrong_metres
from celloc.localizer import Estimate, Status
from celloc.methods.judge import chance_within_limits, share_of_limits
from celloc.tracking.map_matching import fit_of
from celloc.tracking.motion import diagonal
from celloc.tracking.settings import TrustSettings

NO_MATCH_YET = "the map has not been matched yet"
NO_MOTION = "the events show no motion: the camera is covered, or nothing shows that it stands still"
NOT_YET_CONFIRMED = "the map has not confirmed the track yet; waiting for the next matches to agree"
CONTRADICTED = "a match contradicts the track; waiting for the next ones to agree"
VIEW_CHANGED = "the view has changed abruptly; waiting for the map to confirm the track"
TOO_LOOSE = "the matches and the odometry leave the pose too loose"
WITHDRAWN = "later matches showed that the track had gone wrong"

_STRONG_FOR_A_HABIT = 3
_SUREST = 1e-4


@dataclass(frozen=True)
class Standing:
    """How a track stands with the map at one time."""

    support: float
    depth: float
    confirmed_us: int | None
    """When a match last confirmed it."""
    doubt: str
    """Why it would not be trusted."""
    seeing: bool
    stretch: int
    """Counts the times that it has lost sight of its view or has been moved."""
    relocations: int


class Support:
    """The log odds that a track is at the right place, summed over its matches."""

    def __init__(self, settings: TrustSettings, starts_known: bool) -> None:
        self._settings = settings
        self._starts_known = starts_known
        self.value = 0.0
        self.confirmed_us: int | None = None
        self._doubt = NO_MATCH_YET
        self._stretch = 0
        self._relocations = 0
        self._strong_in_a_row = 0
        self._strong_contradictions = 0
        self._best_fit = 1.0 if starts_known else 0.0
        """Of the recent matches that agreed."""

    @property
    def confirmed(self) -> bool:
        return self.value >= self._settings.confirmed

    def standing(self, depth: float, seeing: bool) -> Standing:
        return Standing(self.value, depth, self.confirmed_us, self._doubt, seeing, self._stretch, self._relocations)

    def is_strong(self, match: Estimate) -> bool:
        return match.trusted or fit_of(match) >= self._settings.strong_fit

    def take_fit(self, match: Estimate) -> None:
        """Where the map has fitted very well, one match that hardly does says more than where all are weak."""
        was_strong = self._strong_in_a_row >= _STRONG_FOR_A_HABIT
        self._strong_in_a_row = self._strong_in_a_row + 1 if fit_of(match) >= self._settings.strong_fit else 0
        if fit_of(match) < (self._settings.fit_to_confirm if was_strong else self._settings.refuting_fit):
            self.suspend(match.reason)

    def yields_to(self, match: Estimate) -> bool:
        """Whether the track should move to a wide search's answer that contradicts it."""
        if self.confirmed:
            return False
        if self.confirmed_us is not None:
            # Odometry from a confirmed place is better than a match that leaves the pose loose, however well it fits.
            return match.trusted and (self._strong_contradictions > 0 or self.value <= 0)
        return self.is_strong(match) or fit_of(match) > max(self._best_fit, self._settings.fit_to_confirm)

    def agreed(self, match: Estimate) -> None:
        settings = self._settings
        neutral = settings.fit_to_keep if self.confirmed else settings.fit_to_confirm
        evidence = settings.independence * (_softened_log_odds(fit_of(match)) - _softened_log_odds(neutral))
        evidence = min(max(evidence, -settings.against), settings.most_from_a_match)
        # The user's guess is itself evidence: one match confirms it, if between them they fix the pose.
        if self._doubt == NO_MATCH_YET and (match.trusted or (self._starts_known and evidence > 0)):
            evidence = settings.confirmed
        elif self.is_strong(match):
            evidence = settings.most_from_a_match
        self._add(evidence)
        if self.confirmed and evidence > 0:
            self.confirmed_us = match.t_us
        self._doubt = match.reason or (TOO_LOOSE if self.confirmed else NOT_YET_CONFIRMED)
        self._strong_contradictions = 0
        self._best_fit = max(fit_of(match), (self._best_fit + fit_of(match)) / 2)

    def found_nothing(self, match: Estimate) -> None:
        self._add(-self._settings.against)
        self._doubt = match.reason or TOO_LOOSE

    def contradicted(self, match: Estimate, mildly: bool) -> None:
        if not self.is_strong(match):
            self.found_nothing(match)
            return
        if self._strong_contradictions or not mildly:
            self.suspend(CONTRADICTED)
        self._strong_contradictions += 1

    def suspend(self, doubt: str) -> None:
        """Withdraw the confirmation, until one strong match or several weak ones renew it."""
        self.value = min(self.value, self._settings.confirmed - self._settings.most_from_a_match)
        self._doubt = doubt

    def lapse(self) -> None:
        """A search of a wide region finds more that fits by chance, so one match cannot renew a lost track."""
        self.value = min(self.value, 0.0)

    def begin_stretch(self) -> None:
        """What is confirmed from now on says nothing of what went before."""
        self._stretch += 1

    def relocated(self, fit: float) -> None:
        """To a place that a single match has found. Two more must agree."""
        self.value = 0.0
        self._doubt = CONTRADICTED
        self._strong_contradictions = 0
        self._best_fit = fit
        self._relocations += 1
        self.begin_stretch()

    def _add(self, evidence: float) -> None:
        self.value = min(max(self.value + evidence, self._settings.least_support), self._settings.most_support)


def judged(
    t_us: int, T_map_camera: Array, velocity: Array, covariance: Array, standing: Standing, settings: TrustSettings
) -> Estimate:
    """`covariance` is 12x12: of the pose, then of the velocity."""
    of_pose = covariance[:6, :6]
    if standing.support <= settings.refuted:
        # The estimator assumes that it is at the right place. Once the map refutes that, its covariance is no bound.
        of_pose = of_pose + settings.lost_share**2 * trusted_covariance(standing.depth)
    share = share_of_limits(of_pose, standing.depth)
    status = _status(share, standing, settings)
    doubt = standing.doubt if standing.seeing else NO_MOTION
    at_the_right_place = 1 / (1 + math.exp(-standing.support))
    return Estimate(
        t_us,
        status,
        "" if status == "ok" else doubt,
        T_map_camera.copy(),
        of_pose.copy(),
        velocity=velocity.copy(),
        velocity_covariance=covariance[6:, 6:].copy(),
        probability=at_the_right_place * chance_within_limits(share),
        since_confirmed_s=None if standing.confirmed_us is None else abs(t_us - standing.confirmed_us) / 1e6,
        depth_m=standing.depth,
    )


def trusted_covariance(depth: float) -> Array:
    """The widest that a trusted pose may have."""
    return diagonal(wrong_metres(depth), np.radians(WRONG_DEGREES)) / TRUST_SIGMAS**2


def _status(share_of_limit: float, standing: Standing, settings: TrustSettings) -> Status:
    if share_of_limit >= settings.lost_share:
        return "lost"
    if share_of_limit > 1:
        return "coasting"
    if standing.support >= settings.confirmed:
        return "ok"
    return "uncertain" if standing.seeing else "coasting"


def _softened_log_odds(probability: float) -> float:
    return math.log((probability + _SUREST) / (1 - probability + _SUREST))
