"""Poses that a search still considers, and how each is improved with a rendering of its own."""

import math
from dataclasses import dataclass, replace

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import pose_distance
from celloc.limits import wrong_metres
from celloc.localizer import guess_covariance
from celloc.methods.base import NoPose, Prior
from celloc.methods.fast.encoders import COARSE
from celloc.methods.fast.motions import motion_metric
from celloc.methods.fast.query import Query
from celloc.methods.fast.sampler import sample_posterior
from celloc.methods.fast.settings import Effort
from celloc.methods.judge import scene_depth

ERROR_DEGREES = 4.0
_APART_RADIANS = math.radians(8)
_APART_IN_ERRORS = 1.5
_ERROR_IN_WRONG_METRES = 1.5
_OTHER_VIEW_RADIANS = math.radians(30)
_SAME_SHAPE = 0.94
_POINTS = 200
_REACH_RADIANS = math.radians(9)
_EFFORT = Effort(1, 160, 6)


@dataclass(frozen=True, eq=False)
class Candidate:
    T_map_camera: Array
    score: float
    """Comparable with those of the same stage of a search."""
    error_metres: float
    """How far off it may be on each axis, if it is the right one."""
    depth: float = math.inf
    """Of the scene from there, once that has been rendered."""
    same_shape_share: float = 0.0
    """Of a look-alike: the share of the known view's shape that the map has here too."""

    @property
    def covariance(self) -> Array:
        return guess_covariance(self.error_metres, ERROR_DEGREES)

    def stands_for(self, T_map_cameras: Array) -> Array:
        """Whether each of these poses is so near that it is the same answer."""
        metres, radians = pose_distance(self.T_map_camera, T_map_cameras)
        return (metres <= _APART_IN_ERRORS * self.error_metres) & (radians <= _APART_RADIANS)

    def others_among(self, candidates: list["Candidate"]) -> list["Candidate"]:
        return [each for each in candidates if not self.stands_for(each.T_map_camera)]

    def may_be_a_twin_of(self, other: "Candidate") -> bool:
        """It has the same shape, or shows other things altogether. Otherwise it is the same view, only misplaced."""
        metres, radians = pose_distance(self.T_map_camera, other.T_map_camera)
        same_shape = max(self.same_shape_share, other.same_shape_share) >= _SAME_SHAPE
        return same_shape or bool(metres > other.depth or radians > _OTHER_VIEW_RADIANS)


def distinct(candidates: list[Candidate]) -> list[Candidate]:
    """The best first, without those that a better one stands for, or that show nothing."""
    left = sorted((each for each in candidates if each.score > 0), key=lambda each: -each.score)
    kept = []
    while left:
        kept.append(best := left[0])
        apart = ~best.stands_for(np.array([each.T_map_camera for each in left]))
        left = [left[n] for n in np.flatnonzero(apart)]
    return kept


def polished(query: Query, view: Camera, seed: int, candidate: Candidate) -> Candidate:
    """The best pose near a candidate, by the map's own descriptors from there."""
    settings = query.settings.solver
    rng = np.random.default_rng(seed)
    try:
        rendered = query.render(view, candidate.T_map_camera)
    except NoPose:
        return replace(candidate, score=0.0)
    keypoints = rendered.spread(COARSE, _POINTS)
    prior = Prior(candidate.T_map_camera, candidate.covariance)
    region = rendered.search_region(prior, motion_metric(keypoints.points, view), settings.prior_widening)
    scores = rendered.cost_volume(keypoints, region.mean, _REACH_RADIANS * view.fx).scores
    motions, log_posterior = sample_posterior(lambda each: settings.nats_per_score * scores(each), region, _EFFORT, rng)
    best = motions[log_posterior.argmax()]
    depth = scene_depth(keypoints.points[:, 2])
    error_metres = min(candidate.error_metres, _ERROR_IN_WRONG_METRES * wrong_metres(depth))
    return Candidate(rendered.pose(best), float(scores(best)), error_metres, depth, candidate.same_shape_share)
