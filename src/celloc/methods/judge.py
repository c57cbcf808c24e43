"""Turning a method's evidence into trust."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.limits import TRUST_SIGMAS, WRONG_DEGREES, wrong_metres


@dataclass(frozen=True)
class Check:
    """Passes if the weighted sum of the named evidence is at least `minimum`."""

    weights: dict[str, float]
    minimum: float
    reason: str
    """What a user is told when it does not pass."""


@dataclass(frozen=True)
class Judge:
    """A model's calibration; it is stored in the checkpoint."""

    checks: tuple[Check, ...]
    sigma_scale: float = 1.0
    """The method's standard deviations are multiplied by this."""

    def doubt(self, evidence: Mapping[str, float]) -> str:
        """The reason of the first check that does not pass; empty if the pose is trusted. NaN never passes."""
        for check in self.checks:
            if not sum(weight * evidence[name] for name, weight in check.weights.items()) >= check.minimum:
                return check.reason
        return ""


def share_of_limits(covariance: Array, depth: float) -> float:
    """Three sigmas along the worst axis, of position or rotation, over the error that is wrong at this scene depth.

    A pose may be trusted while this is at most 1.
    """
    metres = np.sqrt(np.linalg.eigvalsh(covariance[:3, :3])[-1])
    degrees = np.degrees(np.sqrt(np.linalg.eigvalsh(covariance[3:, 3:])[-1]))
    return TRUST_SIGMAS * float(max(metres / wrong_metres(depth), degrees / WRONG_DEGREES))
