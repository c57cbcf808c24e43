"""The sub-pixel finish: Newton steps on smoothed tables."""

from typing import NamedTuple

import numpy as np

from celloc.arrays import Array, compiled
from celloc.methods.fast.tables import Tables, motion_pose, pose_motion
from celloc.methods.fast.views import image_jacobians, pixel_motions

# In cells: wide at first, to step over small bumps.
_SMOOTHING = (1.3, 1.0, 1.0, 0.75, 0.75, 0.75)
_REGION_GRID = np.array([6, 4])
_TAPS = 8


class Polished(NamedTuple):
    motion: Array
    zoom: float
    """By how much of itself the true focal length seems longer than the calibration's."""
    looseness: Array
    """The inverse of the score's curvature, by the motion and then, if it was free, by the zoom."""
    scores: Array
    """What each region of the image adds to the score."""
    pulls: Array
    """(regions, 6 or 7): how far each region of the image pulls the answer. At a right one, none pulls far."""


def polish(tables: Tables, motion: Array, free_zoom: bool = False) -> Polished:
    """The zoom is freed once a motion has been polished, so fewer steps do."""
    points, grid, size = tables.seen(motion), tables.grid, 6 + free_zoom
    places = grid.project(points)
    column, row = np.clip(places / [grid.width, grid.height] * _REGION_GRID, 0, _REGION_GRID - 1).astype(int).T
    jacobians = np.dstack([image_jacobians(points, grid), places - [grid.cx, grid.cy]])[..., :size].reshape(-1, size)
    unit = pixel_motions(jacobians.T @ jacobians / len(points)).T
    regions, jacobians = row * _REGION_GRID[0] + column, jacobians @ unit

    step, count = np.zeros(size), _REGION_GRID.prod()
    for smoothing in _SMOOTHING[:: 1 + free_zoom]:
        scores, gradients, hessian = np.zeros(count), np.zeros((count, size)), np.zeros((size, size))
        at = places - tables.corners + (jacobians @ step).reshape(-1, 2)
        sums = scores, gradients, hessian, np.empty((2, 3, _TAPS))
        _add_derivatives(*sums, tables.values, tables.weights, at, jacobians, regions, smoothing)
        pulls = gradients @ _inverse(-hessian, least=0.05)
        change = pulls.sum(axis=0)
        step += change * min(1, 0.7 * smoothing / (np.linalg.norm(change) + 1e-12))
    step = unit @ step
    finished = pose_motion(motion_pose(step[:6]) @ motion_pose(motion))
    return Polished(finished, step[6:].sum(), unit @ _inverse(-hessian, least=0.003) @ unit.T, scores, pulls @ unit.T)


def _inverse(curvature: Array, least: float) -> Array:
    """Flat and rising directions count as this share of the steepest one."""
    values, axes = np.linalg.eigh(curvature)
    return axes / np.maximum(values, least * abs(values[-1]) + 1e-9) @ axes.T


@compiled
def _add_derivatives(
    scores: Array,
    gradients: Array,
    hessian: Array,
    kernel: Array,
    values: Array,
    weights: Array,
    at: Array,
    jacobians: Array,
    regions: Array,
    smoothing: float,
) -> None:
    """Sum the tables, smoothed by a Gaussian, with their first and second derivatives by the motion."""
    precision = 1 / smoothing**2
    fall = np.exp(-precision)
    for i in range(len(values)):
        if not (0 <= at[i, 0] <= values.shape[2] - 1 and 0 <= at[i, 1] <= values.shape[1] - 1):
            continue
        left, top = int(at[i, 0]) - _TAPS // 2 + 1, int(at[i, 1]) - _TAPS // 2 + 1
        for axis in range(2):
            offset = (top if axis else left) - at[i, axis]
            height = np.exp(-0.5 * precision * offset * offset) / (2.5066 * smoothing)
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
