"""From the network's prediction to a pose: selection, RANSAC, edge refinement, and the evidence."""

import math
from dataclasses import replace

import numpy as np

from celloc.geometry.poses import invert, transform
from celloc.maps.render import depth_points
from celloc.methods.base import Matches, NoPose, Solution
from celloc.methods.cell.pnp import MIN_INLIERS, ransac_pose, reprojection_errors
from celloc.methods.cell.prediction import Prediction
from celloc.methods.cell.refinement import refined
from celloc.methods.cell.selection import select
from celloc.methods.cell.settings import Inference
from celloc.methods.cell.trust import pose_covariance, residual_radians


def solve(prediction: Prediction, settings: Inference, rng: np.random.Generator) -> Solution:
    outputs = (prediction.flow, prediction.edges, prediction.confidence)
    if not all(np.isfinite(image).all() for image in outputs if image is not None):
        raise NoPose("the network's output is not finite: its training diverged")
    view = prediction.view
    filled = prediction.depth > 0
    pixels, points = depth_points(prediction.depth, view)
    flow = prediction.flow[filled]
    weights = np.ones(len(points))
    if prediction.confidence is not None:
        confidence = prediction.confidence[filled].astype(np.float64)
        kept = select(confidence, settings.selection, rng)
        pixels = pixels[kept]
        points = points[kept]
        flow = flow[kept]
        weights = confidence[kept]

    found = pixels + flow
    given = found
    solver_view = view
    if settings.published_rounding:
        given = pixels + np.trunc(flow)
        solver_view = replace(view, fy=view.fx)
    T_camera_guess = ransac_pose(points, given, solver_view, settings.threshold, int(rng.integers(1 << 31)))
    errors = reprojection_errors(T_camera_guess, points, found, view)
    T_refined_guess = refined(prediction, T_camera_guess, settings.refinement, settings.anchor)
    refined_errors = reprojection_errors(T_refined_guess, points, found, view)
    # Wrong edges can drag the pose anywhere. A refinement that gives up half of the inliers is not one.
    if 2 * np.sum(refined_errors < settings.threshold) >= np.sum(errors < settings.threshold):
        T_camera_guess = T_refined_guess
        errors = refined_errors

    inliers = errors < settings.threshold
    if inliers.sum() < MIN_INLIERS:
        raise NoPose(f"too few inliers: only {inliers.sum()} correspondences agree with the final pose")
    T_map_camera = prediction.T_map_guess @ invert(T_camera_guess)
    noise = residual_radians(errors[inliers], view)
    covariance = pose_covariance(transform(T_camera_guess, points[inliers]), noise, view, T_map_camera[:3, :3])
    evidence = {"inlier_share": float(inliers.mean()), "log_residual": math.log(noise)}
    matches = Matches(transform(prediction.T_map_guess, points), found, weights, view, float(filled.mean()))
    return Solution(T_map_camera, covariance, evidence, matches)
