"""Watching a track's matches for a wrong calibration, whose error is the same in all of them and never averages out."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from celloc.arrays import Array
from celloc.localizer import Estimate
from celloc.methods.intrinsics import NO_FAULT, IntrinsicsFit, independent_views, mean_square, pooled
from celloc.methods.judge import share_of_limits

MIN_MATCHES = 3
_KEPT = 64
_REASON = "the matches agree that the camera's calibration is wrong: calibrate it again"


class IntrinsicsWatch:
    def __init__(self) -> None:
        self.matches: deque[Estimate] = deque(maxlen=_KEPT)
        """The latest that tell of the calibration."""
        self.notes: list[str] = []
        self._pose_covariance: Array | None = None

    def add(self, match: Estimate) -> None:
        if not telling([match]):
            return
        self.matches.append(replace(match, matches=None))
        fit = pooled_fit(self.matches)
        explanations = fit.explanations()
        likeliest = explanations[0]
        if len(self.matches) < MIN_MATCHES or likeliest.fault is NO_FAULT:
            self.notes = []
            self._pose_covariance = None
            return
        self.notes = [f"The camera's {likeliest.fault.name} seems wrong, and sigma allows for it. Calibrate it again."]
        self._pose_covariance = fit.pose_per_error @ mean_square(explanations) @ fit.pose_per_error.T

    def allowed_for(self, estimate: Estimate) -> Estimate:
        """A track's estimate, whose covariance covers what a wrong calibration does to it. That may end its trust."""
        if self._pose_covariance is None or estimate.covariance is None or estimate.depth_m is None:
            return estimate
        covariance = estimate.covariance + self._pose_covariance
        if estimate.trusted and share_of_limits(covariance, estimate.depth_m) > 1:
            return replace(estimate, covariance=covariance, status="uncertain", reason=_REASON, probability=None)
        return replace(estimate, covariance=covariance)


def telling(estimates: Iterable[Estimate]) -> list[Estimate]:
    """The matches that measured the intrinsics, and were probably at the right place."""
    return [each for each in estimates if each.intrinsics is not None and each.fits_map]


def pooled_fit(matches: Sequence[Estimate]) -> IntrinsicsFit:
    """Of `telling` matches."""
    poses = np.array([each.T_map_camera for each in matches])
    depth = float(np.median([each.depth_m or np.inf for each in matches]))
    return pooled([each.intrinsics for each in matches if each.intrinsics is not None], independent_views(poses, depth))
