"""Turning a method's evidence into trust."""

from collections.abc import Mapping
from dataclasses import dataclass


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
