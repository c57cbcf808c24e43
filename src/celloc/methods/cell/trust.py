"""A solved pose's covariance, and the evidence for it.

Inliers say little here: any smooth flow, even none at all, is close to that of some pose. So the main evidence leaves
the network out, and asks where the map's own outlines fall on events.
"""

import math
from dataclasses import replace

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, pose_distance, rotated_covariance, transform
from celloc.limits import WRONG_DEGREES, wrong_metres
from celloc.methods.base import Solution
from celloc.methods.cell.outline_search import OutlineFit
from celloc.methods.cell.pose_solver import mean_information
from celloc.methods.judge import WRONG_PLACE, Check, Judge, Regression, scene_depth, share_of_limits

_NEAR_MISS = "near_miss"
_MOST_DISAGREEMENT = 0.6

JUDGE = Judge(
    (
        Check({"inlier_share": 1}, 0.3, "under a third of the correspondences agree on this pose"),
        Check({"alignment": 1}, 6.0, WRONG_PLACE),
        Check({"log_disagreement": -1}, -math.log(_MOST_DISAGREEMENT), _NEAR_MISS),
    )
)
"""For a model that has not been calibrated."""

_FIT = {"alignment": 1, "inlier_share": 1, "log_residual": -1, "log_disagreement": -1}
REGRESSIONS = (
    Regression(WRONG_PLACE, _FIT, 0.6, wrong_place_only=True),
    Regression(_NEAR_MISS, _FIT | {"lead": 1, "log_sigma": -1}, 0.9),
)

# A network's errors are smooth, and most of them pass for a change of pose and leave no residual. So thousands of
# correspondences are worth only this many independent ones.
_INDEPENDENT_POINTS = 8
_MIN_NOISE_RADIANS = np.radians(0.1)
# Shares of the limits of a wrong pose: closer agreement says no more, and nor does a wider gap.
_DISAGREEMENT_RANGE = (0.05, 20.0)


def residual_radians(errors: Array, view: Camera) -> float:
    """The noise of one coordinate, from the inliers' reprojection errors in pixels."""
    return math.hypot(math.sqrt(np.mean(errors**2) / 2) / view.fx, _MIN_NOISE_RADIANS)


def pose_covariance(points_camera: Array, noise_radians: float, view: Camera, rotation_map_camera: Array) -> Array:
    """6x6 in map axes, from the inliers."""
    information = mean_information(points_camera, view, np.ones(len(points_camera))) / (noise_radians * view.fx) ** 2
    # A step moves the points, and the opposite change moves the camera: the two have one covariance.
    covariance = rotated_covariance(np.linalg.inv(_INDEPENDENT_POINTS * information), rotation_map_camera)
    return (covariance + covariance.T) / 2


def with_second_opinion(solution: Solution, fit: OutlineFit | None, takes_its_pose: bool) -> Solution:
    """Add the outlines' evidence to the network's."""
    depth = scene_depth(transform(invert(solution.T_map_camera), solution.matches.points_map)[:, 2])
    disagreement = math.inf
    if fit is not None:
        metres, radians = pose_distance(solution.T_map_camera, fit.T_map_camera)
        disagreement = max(float(metres) / wrong_metres(depth), math.degrees(radians) / WRONG_DEGREES)
        if takes_its_pose:
            solution = replace(solution, T_map_camera=fit.T_map_camera, covariance=fit.covariance)
    evidence = {
        "alignment": fit.alignment if fit else 0.0,
        "lead": fit.lead if fit else 0.0,
        "log_disagreement": math.log(np.clip(disagreement, *_DISAGREEMENT_RANGE)),
        "log_sigma": math.log(share_of_limits(solution.covariance, depth)),
    }
    return replace(solution, evidence=solution.evidence | evidence)
