"""Whether a track may be trusted: the map must have confirmed it, and its covariance must be inside the limits."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erf, expit, logit

from celloc.arrays import Array
from celloc.limits import TRUST_SIGMAS, WRONG_DEGREES, wrong_metres
from celloc.localizer import Estimate, Status
from celloc.methods.judge import share_of_limits
from celloc.tracking.motion import diagonal
from celloc.tracking.settings import TrustSettings

NO_MATCH_YET = "the map has not been matched yet"
NO_MOTION = "the events show no motion: the camera is covered, or nothing shows that it stands still"
NOT_YET_CONFIRMED = "the map has not confirmed the track yet; waiting for the next matches to agree"
CONTRADICTED = "a match contradicts the track; waiting for the next ones to agree"
VIEW_CHANGED = "the view has changed abruptly; waiting for the map to confirm the track"
TOO_LOOSE = "the matches and the odometry leave the pose too loose"
WITHDRAWN = "later matches showed that the track had gone wrong"

_MOST_AGAINST = 1.0
_WEAK_CONTRADICTION = 0.7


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


class Support:
    """The log odds that a track is at the right place, summed over its matches."""

    def __init__(self, settings: TrustSettings, head_start: float) -> None:
        self._settings = settings
        self.value = head_start
        self.confirmed_us: int | None = None
        self.doubt = NO_MATCH_YET

    @property
    def confirmed(self) -> bool:
        return self.value >= self._settings.confirmed

    def agreed(self, match: Estimate, fit: float) -> None:
        settings = self._settings
        evidence = logit(np.clip(fit, 1e-3, 1 - 1e-3)) - logit(settings.neutral_fit)
        self._add(float(np.clip(evidence, -_MOST_AGAINST, settings.most_from_a_match)))
        if self.confirmed and evidence > 0:
            self.confirmed_us = match.t_us
        self.doubt = match.reason or (TOO_LOOSE if self.confirmed else NOT_YET_CONFIRMED)

    def found_nothing(self, match: Estimate) -> None:
        self._add(-_WEAK_CONTRADICTION)
        self.doubt = match.reason or TOO_LOOSE

    def contradicted(self, match: Estimate) -> None:
        if match.trusted:
            self.suspend(CONTRADICTED)
        else:
            self.found_nothing(match)

    def suspend(self, doubt: str) -> None:
        """Withdraw the confirmation, until one strong match or several weak ones renew it."""
        self.value = min(self.value, self._settings.confirmed - self._settings.most_from_a_match)
        self.doubt = doubt

    def lapse(self) -> None:
        """A search of a wide region finds more that fits by chance, so one match cannot renew a lost track."""
        self.value = min(self.value, 0.0)

    def restart(self) -> None:
        """For a new place that a single match has found. Two more must agree."""
        self.value = 0.0
        self.doubt = CONTRADICTED

    def _add(self, evidence: float) -> None:
        self.value = float(np.clip(self.value + evidence, self._settings.refuted - 1, self._settings.most_support))


def doubted(covariance: Array, standing: Standing, settings: TrustSettings) -> Array:
    """The estimator assumes that it is at the right place. Once the map refutes that, its covariance is no bound."""
    if standing.support > settings.refuted:
        return covariance
    sigmas = settings.lost_share / TRUST_SIGMAS
    return covariance + diagonal(sigmas * wrong_metres(standing.depth), sigmas * np.radians(WRONG_DEGREES))


def judged(
    t_us: int, T_map_camera: Array, velocity: Array, covariance: Array, standing: Standing, settings: TrustSettings
) -> Estimate:
    """`covariance` is 12x12: of the pose, then of the velocity."""
    of_velocity = covariance[6:, 6:]
    covariance = doubted(covariance[:6, :6], standing, settings)
    share = share_of_limits(covariance, standing.depth)
    status: Status = "coasting"
    if share >= settings.lost_share:
        status = "lost"
    elif share <= 1 and standing.support >= settings.confirmed:
        status = "ok"
    elif share <= 1 and standing.seeing:
        status = "uncertain"
    return Estimate(
        t_us,
        status,
        "" if status == "ok" else standing.doubt if standing.seeing else NO_MOTION,
        T_map_camera,
        covariance,
        velocity=velocity,
        velocity_covariance=of_velocity,
        probability=float(expit(standing.support) * erf(TRUST_SIGMAS / share / np.sqrt(2))),
        since_confirmed_s=None if standing.confirmed_us is None else abs(t_us - standing.confirmed_us) / 1e6,
        depth_m=standing.depth,
    )
