"""Sub-pixel refinement: Newton steps on the fine cost volume, smoothed by a Gaussian."""

from typing import NamedTuple

import numpy as np

from celloc.arrays import Array, compiled
from celloc.methods.fast.cost_volume import CostVolume
from celloc.methods.fast.motions import camera_points, image_jacobians, motion_pose, pixel_motions, pose_motion

# In cells, for each step: wide at first, to step over small bumps.
_SMOOTHING = (1.3, 1.0, 1.0, 0.75, 0.75, 0.75)
_LONGEST_STEP_IN_SMOOTHINGS = 0.7
# Flat and rising directions count as these shares of the steepest one.
_LEAST_CURVATURE_IN_A_STEP, _LEAST_CURVATURE = 0.05, 0.003
_REGION_GRID = np.array([6, 4])
_TAPS = 8
_ROOT_TWO_PI = float(np.sqrt(2 * np.pi))


class Refined(NamedTuple):
    motion: Array
    zoom: float
    """By how much of itself the true focal length seems longer than the calibration's."""
    inverse_hessian: Array
    """Of the score, by the motion and then, if it was free, by the zoom."""
    scores: Array
    """What each region of the image adds to the score."""
    influences: Array
    """(regions, 6 or 7): how far each region of the image pulls the answer. At a right one, none pulls far."""


def refine(volume: CostVolume, motion: Array, free_zoom: bool = False) -> Refined:
    """The zoom is freed once a motion has been refined, so fewer steps do."""
    grid = volume.grid
    points = camera_points(volume.points, motion)
    places = grid.project(points)
    jacobians = image_jacobians(points, grid)
    if free_zoom:
        jacobians = np.dstack([jacobians, places - [grid.cx, grid.cy]])
    rows = jacobians.reshape(2 * len(points), -1)
    unit = pixel_motions(rows.T @ rows / len(points)).T
    rows = rows @ unit
    column, row = np.clip(places / [grid.width, grid.height] * _REGION_GRID, 0, _REGION_GRID - 1).astype(int).T
    regions = row * _REGION_GRID[0] + column

    count = _REGION_GRID.prod()
    step = np.zeros(len(unit))
    for smoothing in _SMOOTHING[::2] if free_zoom else _SMOOTHING:
        at = places - volume.corners + (rows @ step).reshape(-1, 2)
        scores, gradients, hessian = np.zeros(count), np.zeros((count, len(unit))), np.zeros((len(unit), len(unit)))
        _add_derivatives(scores, gradients, hessian, volume.values, volume.weights, at, rows, regions, smoothing)
        influences = gradients @ _inverse(-hessian, _LEAST_CURVATURE_IN_A_STEP)
        change = influences.sum(axis=0)
        step += change * min(1, _LONGEST_STEP_IN_SMOOTHINGS * smoothing / (np.linalg.norm(change) + 1e-12))
    step = unit @ step
    refined = pose_motion(motion_pose(step[:6]) @ motion_pose(motion))
    inverse_hessian = unit @ _inverse(-hessian, _LEAST_CURVATURE) @ unit.T
    return Refined(refined, step[6] if free_zoom else 0.0, inverse_hessian, scores, influences @ unit.T)


def _inverse(curvature: Array, least: float) -> Array:
    values, axes = np.linalg.eigh(curvature)
    return axes / np.maximum(values, least * abs(values[-1]) + 1e-9) @ axes.T


@compiled
def _add_derivatives(
    scores: Array,
    gradients: Array,
    hessian: Array,
    values: Array,
    weights: Array,
    at: Array,
    jacobians: Array,
    regions: Array,
    smoothing: float,
) -> None:
    """Sum the windows, smoothed by a Gaussian, with their first and second derivatives by the motion."""
    kernel = np.empty((2, 3, _TAPS))
    precision = 1 / smoothing**2
    fall = np.exp(-precision)
    for i in range(len(values)):
        if not (0 <= at[i, 0] <= values.shape[2] - 1 and 0 <= at[i, 1] <= values.shape[1] - 1):
            continue
        left, top = int(at[i, 0]) - _TAPS // 2 + 1, int(at[i, 1]) - _TAPS // 2 + 1
        for axis in range(2):
            offset = (top if axis else left) - at[i, axis]
            height = np.exp(-0.5 * precision * offset * offset) / (_ROOT_TWO_PI * smoothing)
            ratio = np.exp(-precision * (offset + 0.5))
            for tap in range(_TAPS):
                slope = (offset + tap) * precision
                kernel[axis, 0, tap], kernel[axis, 1, tap] = height, height * slope
                kernel[axis, 2, tap] = height * (slope * slope - precision)
                height, ratio = height * ratio, ratio * fall
        value = dx = dy = dxx = dxy = dyy = 0.0
        for row in range(max(0, -top), min(_TAPS, values.shape[1] - top)):
            flat = sloped = curved = 0.0
            for column in range(max(0, -left), min(_TAPS, values.shape[2] - left)):
                cell = values[i, top + row, left + column]
                flat += cell * kernel[0, 0, column]
                sloped += cell * kernel[0, 1, column]
                curved += cell * kernel[0, 2, column]
            level, tilt, bend = kernel[1, 0, row], kernel[1, 1, row], kernel[1, 2, row]
            value, dx, dxx = value + flat * level, dx + sloped * level, dxx + curved * level
            dy, dxy, dyy = dy + flat * tilt, dxy + sloped * tilt, dyy + flat * bend
        scores[regions[i]] += weights[i] * value
        for a in range(len(hessian)):
            x, y = weights[i] * jacobians[2 * i, a], weights[i] * jacobians[2 * i + 1, a]
            gradients[regions[i], a] += dx * x + dy * y
            by_x, by_y = dxx * x + dxy * y, dxy * x + dyy * y
            for b in range(len(hessian)):
                hessian[a, b] += by_x * jacobians[2 * i, b] + by_y * jacobians[2 * i + 1, b]
