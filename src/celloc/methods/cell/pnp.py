"""A pose from correspondences with outliers: PoseLib, or OpenCV on platforms for which PoseLib has no wheel."""

from importlib.util import find_spec

import cv2
import numpy as np
import torch

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import make_pose, transform
from celloc.maps.render import NEAR_METRES
from celloc.methods.base import NoPose
from celloc.methods.cell.pose_solver import Correspondences, levenberg_marquardt

MIN_INLIERS = 30
# Unrelated matches agree with some pose by chance, at about this rate or less.
_MIN_INLIER_SHARE = 0.05
_MIN_ITERATIONS = 50
_MAX_ITERATIONS = 1000
_HUBER_PIXELS = 1.0
_REFINEMENT_STEPS = 15


def ransac_pose(points: Array, pixels: Array, view: Camera, threshold: float, seed: int) -> Array:
    """The transform that takes (N, 3) points into the camera that saw them at `pixels`."""
    if len(points) < MIN_INLIERS:
        raise NoPose(f"only {len(points)} correspondences were selected, and a pose needs {MIN_INLIERS}")
    solver = _with_poselib if find_spec("poselib") else _with_opencv
    pose = solver(np.ascontiguousarray(points), np.ascontiguousarray(pixels), view, threshold, seed)
    inliers = reprojection_errors(pose, points, pixels, view) < threshold
    if inliers.sum() < max(MIN_INLIERS, _MIN_INLIER_SHARE * len(points)):
        raise NoPose(f"too few inliers: only {inliers.sum()} of {len(points)} correspondences agree on a pose")
    return pose


def reprojection_errors(pose: Array, points: Array, pixels: Array, view: Camera) -> Array:
    """Pixels; infinite for a point behind the camera."""
    moved = transform(pose, points)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(moved[:, 2] > NEAR_METRES / 2, np.hypot(*(view.project(moved) - pixels).T), np.inf)


def _with_poselib(points: Array, pixels: Array, view: Camera, threshold: float, seed: int) -> Array:
    import poselib

    camera = {"model": "PINHOLE", "width": view.width, "height": view.height, "params": view.intrinsics.tolist()}
    search = {
        "max_reproj_error": threshold,
        "min_iterations": _MIN_ITERATIONS,
        "max_iterations": _MAX_ITERATIONS,
        "seed": seed,
    }
    refinement = {"loss_type": "HUBER", "loss_scale": _HUBER_PIXELS}
    found, _ = poselib.estimate_absolute_pose(pixels, points, camera, search, refinement)
    return make_pose(found.R, found.t)


def _with_opencv(points: Array, pixels: Array, view: Camera, threshold: float, seed: int) -> Array:
    search = cv2.UsacParams()
    search.threshold = threshold
    search.maxIterations = _MAX_ITERATIONS
    search.randomGeneratorState = seed
    search.confidence = 0.9999
    found, _, turn, shift, _ = cv2.solvePnPRansac(points, pixels, view.matrix, None, params=search)
    if not found:
        raise NoPose(f"too few inliers: no pose fits the {len(points)} correspondences")
    pose = make_pose(cv2.Rodrigues(turn)[0], shift[:, 0])
    inliers = reprojection_errors(pose, points, pixels, view) < threshold
    matches = Correspondences.of_frame(points[inliers], pixels[inliers], view, _HUBER_PIXELS)
    start = torch.from_numpy(pose)[None]
    return levenberg_marquardt(matches, torch.ones(1, inliers.sum()), start, _REFINEMENT_STEPS)[0].numpy()
