"""The camera's motion from a keyframe, from its features' reprojection errors.

The unknowns are the motion (6), and the errors that change every feature's depth at once: the keyframe's pose against
the map's surfaces (6) and the scale (1). Parallax shows how far each surface really is, so the same features also hold
the camera's height, tilt and distance from the walls, without which odometry on a road runs away.
"""

from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.geometry.poses import change_between, moved
from celloc.tracking.keyframe import FeatureMatches, Keyframe

MOTION = slice(0, 6)
SURFACE_POSE = slice(6, 12)
SCALE = slice(12, 13)
UNKNOWNS = 13
_PIXEL_SIGMA = 0.4
_CORRELATION_SCALE = 0.22
# The width of the robust loss in each round, in sigmas: graduated, so that a poor prediction does no harm.
_LOSS_WIDTHS = (24.0, 12.0, 6.0, 3.0, 2.0, 2.0, 2.0)
_INLIER_SIGMAS = 3.0


@dataclass(frozen=True, eq=False)
class Alignment:
    T_keyframe_camera: Array
    depth_errors: Array
    """(7,) the surface's pose and the scale at the solution."""
    information: Array
    """(13, 13) from the features alone, at the solution."""
    gradient: Array
    covariance: Array
    """(13, 13) with the prior."""
    inliers: Array
    """Of the feature matches."""


def align(
    keyframe: Keyframe,
    matches: FeatureMatches,
    view: Camera,
    T_predicted: Array,
    depth_errors: Array,
    prior: Array,
    reach_pixels: float = np.inf,
) -> Alignment:
    """Iteratively reweighted Gauss-Newton from the prediction, which has the (13, 13) covariance `prior`.

    The loss is never wider than the prediction's `reach_pixels`, so features with wrong depths cannot draw it away.
    """
    surfaces = keyframe.surfaces
    chosen = matches.features
    rays = view.rays(keyframe.pixels[chosen])
    seen = view.rays(matches.pixels)
    by_errors = np.column_stack([surfaces.by_pose[chosen], np.ones(len(chosen))])
    # A patch that has changed is placed less well.
    sigmas = _PIXEL_SIGMA / view.fx * np.sqrt(1 + ((1 - matches.correlation) / _CORRELATION_SCALE) ** 2)
    features = np.column_stack(
        [rays[:, :2], seen[:, :2], sigmas, surfaces.inverse_depth[chosen], surfaces.sigma[chosen]]
    )
    prior_information = np.linalg.inv(prior)

    pose = T_predicted
    errors = depth_errors
    distances = np.empty(len(chosen))
    for width in np.clip(reach_pixels / _PIXEL_SIGMA, _LOSS_WIDTHS[-1], _LOSS_WIDTHS):
        information, gradient = _normal_equations(features, by_errors, pose, pose[:3, 3], errors, width, distances)
        offset = np.concatenate([change_between(T_predicted, pose), errors - depth_errors])
        step = np.linalg.solve(information + prior_information, gradient - prior_information @ offset)
        pose = moved(pose, step[MOTION])
        errors = errors + step[MOTION.stop :]
    # A filter that took the depths' effect from the measured shift would learn to explain its noise by a smaller scale.
    shift = T_predicted[:3, 3]
    information, gradient = _normal_equations(features, by_errors, pose, shift, errors, _LOSS_WIDTHS[-1], distances)
    covariance = np.linalg.inv(information + prior_information)
    return Alignment(pose, errors, information, gradient, covariance, distances < _INLIER_SIGMAS**2)


def _normal_equations(
    features: Array, by_errors: Array, pose: Array, shift: Array, errors: Array, width: float, distances: Array
) -> tuple[Array, Array]:
    rows: Array = np.zeros((len(features), 2, UNKNOWNS + 1))
    _linearize(
        rows, distances, features, by_errors, np.ascontiguousarray(pose), shift.copy(), by_errors @ errors, width
    )
    rows = rows.reshape(-1, UNKNOWNS + 1)
    products = rows.T @ rows
    return products[:UNKNOWNS, :UNKNOWNS], products[:UNKNOWNS, UNKNOWNS]


@compiled
def _linearize(
    rows: Array,
    distances: Array,
    features: Array,
    by_errors: Array,
    pose: Array,
    shift: Array,
    corrections: Array,
    width: float,
) -> None:
    """Two whitened, weighted rows for each feature, along its epipolar line and across it: derivatives, then residual.

    The feature's own error in depth is marginalized out; it only loosens the row along the line.
    """
    point = np.empty(3)
    by_point = np.empty(3)
    for i in range(len(features)):
        ray_x, ray_y, seen_x, seen_y, sigma, mapped, depth_sigma = features[i]
        mapped *= np.exp(corrections[i])
        nearness = mapped
        x = y = z = along_x = along_y = parallax = 0.0
        # Linearize at the depth that the feature itself prefers: where the map has none, its guess is far off.
        for attempt in range(2):
            if attempt:
                miss = (seen_x - x) * along_x + (seen_y - y) * along_y
                own = depth_sigma**2 * parallax * miss / (sigma**2 + (depth_sigma * parallax) ** 2)
                nearness = max(mapped + own, 0.0)
            point[0] = ray_x - nearness * pose[0, 3]
            point[1] = ray_y - nearness * pose[1, 3]
            point[2] = 1 - nearness * pose[2, 3]
            z = max(_column(pose, 2, point), 0.05)
            x, y = _column(pose, 0, point) / z, _column(pose, 1, point) / z
            forward = _column(pose, 2, pose[:, 3])
            along_x = (x * forward - _column(pose, 0, pose[:, 3])) / z + 1e-12
            along_y = (y * forward - _column(pose, 1, pose[:, 3])) / z
            parallax = np.sqrt(along_x**2 + along_y**2)
            along_x, along_y = along_x / parallax, along_y / parallax

        distances[i] = 0.0
        for across in range(2):
            axis_x, axis_y = (-along_y, along_x) if across else (along_x, along_y)
            by_depth = 0.0 if across else parallax
            weight = 1 / np.sqrt(sigma**2 + (depth_sigma * by_depth) ** 2)
            for k in range(3):
                by_point[k] = (
                    weight * (axis_x * (pose[k, 0] - x * pose[k, 2]) + axis_y * (pose[k, 1] - y * pose[k, 2])) / z
                )
            row = rows[i, across]
            # Along the line, a derivative at the preferred depth would follow the residual, and lengthen every step.
            lever = nearness if across else mapped
            for k in range(3):
                row[k] = -lever * by_point[k]
                row[3 + k] = by_point[(k + 1) % 3] * point[(k + 2) % 3] - by_point[(k + 2) % 3] * point[(k + 1) % 3]
            by_share = -lever * (by_point[0] * shift[0] + by_point[1] * shift[1] + by_point[2] * shift[2])
            for k in range(by_errors.shape[1]):
                row[6 + k] = by_share * by_errors[i, k]
            row[UNKNOWNS] = weight * ((seen_x - x) * axis_x + (seen_y - y) * axis_y + by_depth * (nearness - mapped))
            distances[i] += row[UNKNOWNS] ** 2
        rows[i] *= 1 / (1 + distances[i] / width**2)  # The root of Geman-McClure's weight.


@compiled
def _column(pose: Array, column: int, vector: Array) -> float:
    return pose[0, column] * vector[0] + pose[1, column] * vector[1] + pose[2, column] * vector[2]
