"""Motions, the solver's unknowns, and how far they move the image.

A motion takes points from the rendered view to the camera. Its six entries are a shift, then a rotation vector.
"""

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import make_pose, rotation_matrix, transform

MIN_DEPTH_METRES = 0.05
# In square pixels for a unit of motion: it bounds a motion that does not move the image at all.
_METRIC_DAMPING = 0.01


def motion_pose(motions: Array) -> Array:
    """(..., 6) motions as (..., 4, 4) `T_camera_view`."""
    return make_pose(rotation_matrix(motions[..., 3:]), motions[..., :3])


def pose_motion(T_camera_view: Array) -> Array:
    return np.concatenate([T_camera_view[:3, 3], cv2.Rodrigues(T_camera_view[:3, :3])[0][:, 0]])


def camera_points(points_view: Array, motion: Array) -> Array:
    """The points in the camera's frame, held in front of it."""
    return np.maximum(transform(motion_pose(motion), points_view), [-np.inf, -np.inf, MIN_DEPTH_METRES])


def image_jacobians(points: Array, view: Camera) -> Array:
    """(N, 2, 6): pixels that the points move for a small motion."""
    inverse = 1 / points[:, 2]
    x, y = points[:, 0] * inverse, points[:, 1] * inverse
    zero = np.zeros(len(points))
    along_x = view.fx * np.array([inverse, zero, -x * inverse, -x * y, 1 + x * x, -y])
    along_y = view.fy * np.array([zero, inverse, -y * inverse, -1 - y * y, x * y, x])
    return np.array([along_x, along_y]).transpose(2, 0, 1)


def motion_metric(points: Array, view: Camera) -> Array:
    """The 6x6 matrix M for which a small motion x moves the points by a mean of x' M x square pixels."""
    rows = image_jacobians(points, view).reshape(-1, 6)
    return rows.T @ rows / len(points)


def motion_pixels(motions: Array, metric: Array) -> Array:
    """The root mean square of the pixels by which each of (..., 6) motions moves the points."""
    return np.sqrt((motions @ metric * motions).sum(axis=-1))


def spread_pixels(covariance: Array, metric: Array) -> float:
    """The same for a random motion of this covariance."""
    return float(np.sqrt(np.trace(metric @ covariance)))


def pixel_motions(metric: Array) -> Array:
    """Motions, as rows, each of which moves the image by a pixel, and in a way that the others cannot."""
    return np.linalg.inv(np.linalg.cholesky(metric + _METRIC_DAMPING * np.eye(len(metric))))
