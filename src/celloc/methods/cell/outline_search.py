"""Not in the paper: the pose, near the network's, at which the map's outlines lie best along lines of events.

It needs no learning, so it is a second opinion on any network. It can also finish what a short run's network began.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, offset_pose, rotated_covariance
from celloc.limits import WRONG_DEGREES, wrong_metres
from celloc.maps.occlusion import visible_depth
from celloc.maps.point_map import PointMap
from celloc.methods.cell import outlines
from celloc.methods.cell.pose_solver import mean_information, pixel_jacobians
from celloc.methods.judge import scene_depth

_MIN_POINTS = 40
_MAX_POINTS = 800
# Steps are whitened: one unit, in any direction, moves the outlines by about a pixel.
_WIDE_SPREAD = 3.0
_NARROW_SPREAD = 0.7
_CHANCE_SPREAD = 4.0
_CLIMBS = 6
_ROUNDS = 14
_DRAWS = 160
_ELITE = 20
_KEPT_SPREAD_SHARE = 0.25
_BLUR_OVER_SPREAD = 0.15
_LEAST_BLUR_PIXELS = 0.3
# Distant outlines hardly move with the position; this keeps the steps within the reach of the linear model.
_LONGEST_STEP_METRES = 0.5
# Errors along one outline are alike, so hundreds of points are worth this many independent ones.
_INDEPENDENT_POINTS = 3
_NOISE_PIXELS = 0.5
_AMPLE_LEAD = 2.0


@dataclass(frozen=True, eq=False)
class OutlineFit:
    T_map_camera: Array
    covariance: Array
    alignment: float
    """How much better the outlines lie on events than by chance, in standard deviations."""
    lead: float
    """The same, over the best rival that the search found far enough away to be wrong."""


def fit_outlines(
    events: Events, point_map: PointMap, camera: Camera, starts: Sequence[Array], rng: np.random.Generator
) -> OutlineFit | None:
    """The best fit near any of the starting poses; None where the map shows too few outlines."""
    view = outlines.outline_view(camera)
    lines = outlines.line_image(events, camera, view)
    fits = (_fit_near(start, lines, point_map, view, rng) for start in starts)
    return max((fit for fit in fits if fit), key=lambda fit: fit.alignment, default=None)


def _fit_near(
    T_map_start: Array, lines: Array, point_map: PointMap, view: Camera, rng: np.random.Generator
) -> OutlineFit | None:
    wide = _Search.from_pose(lines, point_map, view, T_map_start, rng)
    if wide is None:
        return None
    # A false peak usually has some of the outlines right, so each climb sets out from the best peak so far.
    best = np.zeros(6)
    peaks = []
    for _ in range(_CLIMBS):
        peaks.append(wide.climb(best, _WIDE_SPREAD, rng))
        scores = wide.scores(np.array(peaks))
        best = peaks[scores.argmax()]
    rivals = [score for score, peak in zip(scores, peaks, strict=True) if wide.share_of_limits(peak - best) > 1]

    narrow = _Search.from_pose(lines, point_map, view, wide.pose(best), rng) or wide
    step = best if narrow is wide else narrow.climb(np.zeros(6), _NARROW_SPREAD, rng)
    chance = narrow.scores(rng.normal(0, _CHANCE_SPREAD, (_DRAWS, 6)))
    spread = chance.std() + 1e-9
    alignment = (narrow.scores(step[None])[0] - chance.mean()) / spread
    lead = min((scores.max() - max(rivals)) / spread, _AMPLE_LEAD) if rivals else _AMPLE_LEAD
    return OutlineFit(narrow.pose(step), narrow.covariance(step), float(alignment), float(lead))


class _Search:
    """The outlines seen from one pose. A small step moves each along its normal, in proportion to the step."""

    def __init__(self, T_map_view: Array, view: Camera, points: Array, normals: Array, profiles: Array) -> None:
        self._T_map_view = T_map_view
        self._profiles = profiles
        self._limit_metres = wrong_metres(scene_depth(points[:, 2]))
        self._weak_prior = np.diag([_LONGEST_STEP_METRES**-2] * 3 + [1.0] * 3)
        information = mean_information(points, view, np.ones(len(points))) + self._weak_prior
        self._to_motion = np.linalg.cholesky(np.linalg.inv(information))
        self._jacobian = np.einsum("na,nai->ni", normals, pixel_jacobians(points, view))
        self._to_columns = (outlines.STEPS_PER_PIXEL * self._jacobian @ self._to_motion).T.astype(np.float32)

    @classmethod
    def from_pose(
        cls, lines: Array, point_map: PointMap, view: Camera, T_map_view: Array, rng: np.random.Generator
    ) -> "_Search | None":
        pixels, points, normals = outlines.outline_points(visible_depth(point_map, view, T_map_view), view)
        if len(points) < _MIN_POINTS:
            return None
        kept = rng.permutation(len(points))[:_MAX_POINTS]
        profiles = outlines.line_profiles(lines, pixels[kept], normals[kept])
        return cls(T_map_view, view, points[kept], normals[kept], profiles)

    def climb(self, mean: Array, spread: float, rng: np.random.Generator) -> Array:
        """The cross-entropy method, on profiles that sharpen as its draws close in."""
        root: Array = spread * np.eye(6)
        for _ in range(_ROUNDS):
            steps = mean + rng.normal(size=(_DRAWS, 6)) @ root.T
            blur = max(_BLUR_OVER_SPREAD * float(np.linalg.norm(root)), _LEAST_BLUR_PIXELS)
            elite = steps[np.argsort(self.scores(steps, blur))[-_ELITE:]]
            # About the old mean, so that the draws stay wide for as long as the mean moves.
            scatter = (elite - mean).T @ (elite - mean) / _ELITE
            root = np.linalg.cholesky((1 - _KEPT_SPREAD_SHARE) * scatter + _KEPT_SPREAD_SHARE * root @ root.T)
            mean = elite.mean(axis=0)
        return mean

    def scores(self, steps: Array, blur: float = _LEAST_BLUR_PIXELS) -> Array:
        return self._strengths(steps, blur).mean(axis=1)

    def pose(self, step: Array) -> Array:
        return self._T_map_view @ invert(offset_pose(self._to_motion @ step))

    def share_of_limits(self, step: Array) -> float:
        shift, turn = np.linalg.norm((self._to_motion @ step).reshape(2, 3), axis=1)
        return float(max(shift / self._limit_metres, np.degrees(turn) / WRONG_DEGREES))

    def covariance(self, step: Array) -> Array:
        """In map axes, from the outlines that meet events. Each tells nothing along its own length."""
        weights = np.maximum(self._strengths(step[None], _LEAST_BLUR_PIXELS)[0], 0)
        information = self._jacobian.T @ (self._jacobian * weights[:, None]) / (weights.sum() + 1e-9)
        covariance = np.linalg.inv(_INDEPENDENT_POINTS * information / _NOISE_PIXELS**2 + self._weak_prior)
        return rotated_covariance((covariance + covariance.T) / 2, self._T_map_view[:3, :3])

    def _strengths(self, steps: Array, blur: float) -> Array:
        """(steps, points)"""
        count, length = self._profiles.shape
        columns = np.clip(steps.astype(np.float32) @ self._to_columns + length / 2, 0, length - 1).astype(np.int32)
        return outlines.blurred(self._profiles, blur).take(columns + length * np.arange(count, dtype=np.int32))
