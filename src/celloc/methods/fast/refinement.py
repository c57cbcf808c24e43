"""Sub-pixel refinement: Newton steps on a cost volume that is smoothed by a Gaussian."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from celloc.arrays import Array, compiled
from celloc.methods.fast.cost_volume import CostVolume
from celloc.methods.fast.motions import camera_points, image_jacobians, motion_pose, pixel_motions, pose_motion
from celloc.methods.intrinsics import intrinsics_jacobians

LAST_SMOOTHING = 0.75
# In cells, for each step: wide at first, to step over small bumps.
_SMOOTHING = (1.3, 1.0, 1.0, *[LAST_SMOOTHING] * 3)
# The intrinsics are freed once a motion has been refined, so fewer steps do.
_SMOOTHING_WITH_INTRINSICS = _SMOOTHING[:-1]
_LONGEST_STEP_IN_SMOOTHINGS = 0.7
# Flat and rising directions count as these shares of the steepest one.
_LEAST_CURVATURE_IN_A_STEP = 0.05
_LEAST_CURVATURE = 0.003
_TAPS = 8
_ROOT_TWO_PI = float(np.sqrt(2 * np.pi))


@dataclass(frozen=True, eq=False)
class Derivatives:
    """Each point's share of the smoothed score, and its derivatives by the point's place in the image."""

    scores: Array
    slopes: Array
    """(N, 2)"""
    bends: Array
    """(N, 2, 2)"""
    jacobians: Array
    """(N, 2, parameters): how the places move with the parameters."""

    @cached_property
    def gradients(self) -> Array:
        """(N, parameters)"""
        return self.slopes[:, :1] * self.jacobians[:, 0] + self.slopes[:, 1:] * self.jacobians[:, 1]

    @property
    def gradient(self) -> Array:
        return self.slopes.ravel() @ self.jacobians.reshape(self.slopes.size, -1)

    @cached_property
    def curvature(self) -> Array:
        """The negative Hessian of the score."""
        size = self.jacobians.shape[-1]
        return -self.jacobians.reshape(-1, size).T @ self._bent.reshape(-1, size)

    def curvatures(self, groups: Array) -> Array:
        """The part of it that each group gives, for a (groups, N) matrix that says which points belong."""
        size = self.jacobians.shape[-1]
        each = np.einsum("nai,naj->nij", self.jacobians, self._bent).reshape(-1, size * size)
        return -(groups @ each).reshape(-1, size, size)

    @cached_property
    def _bent(self) -> Array:
        return self.bends @ self.jacobians


@dataclass(frozen=True, eq=False)
class Refined:
    motion: Array
    intrinsics_error: Array
    """Empty unless they were free."""
    derivatives: Derivatives
    """At the last step. Each of their parameters moves the image by one cell."""
    unit: Array
    """Its columns are those parameters, as a motion and then an error of the intrinsics."""

    def inverse_hessian(self, left_out: Array | None = None) -> Array:
        """Of the score; or, for (groups, N) memberships, of the score without each group."""
        whole = self.derivatives.curvature
        curvature = whole if left_out is None else whole - self.derivatives.curvatures(left_out)
        return self.unit @ _inverse(curvature, _LEAST_CURVATURE) @ self.unit.T

    def influences(self, groups: Array) -> Array:
        """(groups, parameters): how far each group of points pulls the answer. At a right one, none pulls far."""
        inverse = _inverse(self.derivatives.curvature, _LEAST_CURVATURE_IN_A_STEP)
        return groups @ self.derivatives.gradients @ inverse @ self.unit.T


def refine(volume: CostVolume, motion: Array, free_intrinsics: bool = False) -> Refined:
    points = camera_points(volume.points, motion)
    places = volume.grid.project(points)
    jacobians = image_jacobians(points, volume.grid)
    if free_intrinsics:
        jacobians = np.dstack([jacobians, intrinsics_jacobians(points, volume.grid)])
    rows = jacobians.reshape(2 * len(points), -1)
    unit = pixel_motions(rows.T @ rows / len(points)).T
    rows = rows @ unit

    step = np.zeros(len(unit))
    for smoothing in _SMOOTHING_WITH_INTRINSICS if free_intrinsics else _SMOOTHING:
        here = places + (rows @ step).reshape(-1, 2)
        derivatives = differentiate(volume, here, rows.reshape(jacobians.shape), smoothing)
        newton = _inverse(derivatives.curvature, _LEAST_CURVATURE_IN_A_STEP) @ derivatives.gradient
        step += newton * min(1, _LONGEST_STEP_IN_SMOOTHINGS * smoothing / (np.linalg.norm(newton) + 1e-12))
    step = unit @ step
    return Refined(pose_motion(motion_pose(step[:6]) @ motion_pose(motion)), step[6:], derivatives, unit)


def differentiate(volume: CostVolume, places: Array, jacobians: Array, smoothing: float) -> Derivatives:
    """With the points at these (N, 2) places of the volume's grid; `smoothing` is in its cells."""
    count = len(places)
    scores = np.zeros(count)
    slopes = np.zeros((count, 2))
    bends = np.zeros((count, 2, 2))
    _smoothed(scores, slopes, bends, volume.values, volume.weights, places - volume.corners, smoothing)
    return Derivatives(scores, slopes, bends, jacobians)


def _inverse(curvature: Array, least: float) -> Array:
    values, axes = np.linalg.eigh(curvature)
    return axes / np.maximum(values, least * abs(values[..., -1:]) + 1e-9)[..., None, :] @ axes.mT


@compiled
def _smoothed(
    scores: Array, slopes: Array, bends: Array, values: Array, weights: Array, at: Array, smoothing: float
) -> None:
    kernel = np.empty((2, 3, _TAPS))
    precision = 1 / smoothing**2
    fall = np.exp(-precision)
    for i in range(len(values)):
        if not (0 <= at[i, 0] <= values.shape[2] - 1 and 0 <= at[i, 1] <= values.shape[1] - 1):
            continue
        left, top = int(at[i, 0]) - _TAPS // 2 + 1, int(at[i, 1]) - _TAPS // 2 + 1
        # For each axis, the Gaussian and its two derivatives. A recurrence spares all but two exponentials.
        for axis in range(2):
            offset = (top if axis else left) - at[i, axis]
            height = np.exp(-0.5 * precision * offset * offset) / (_ROOT_TWO_PI * smoothing)
            ratio = np.exp(-precision * (offset + 0.5))
            for tap in range(_TAPS):
                slope = (offset + tap) * precision
                kernel[axis, 0, tap] = height
                kernel[axis, 1, tap] = height * slope
                kernel[axis, 2, tap] = height * (slope * slope - precision)
                height *= ratio
                ratio *= fall
        value = dx = dy = dxx = dxy = dyy = 0.0
        for row in range(max(0, -top), min(_TAPS, values.shape[1] - top)):
            flat = sloped = curved = 0.0
            for column in range(max(0, -left), min(_TAPS, values.shape[2] - left)):
                cell = values[i, top + row, left + column]
                flat += cell * kernel[0, 0, column]
                sloped += cell * kernel[0, 1, column]
                curved += cell * kernel[0, 2, column]
            value += flat * kernel[1, 0, row]
            dx += sloped * kernel[1, 0, row]
            dy += flat * kernel[1, 1, row]
            dxx += curved * kernel[1, 0, row]
            dxy += sloped * kernel[1, 1, row]
            dyy += flat * kernel[1, 2, row]
        weight = weights[i]
        scores[i] = weight * value
        slopes[i, 0] = weight * dx
        slopes[i, 1] = weight * dy
        bends[i, 0, 0] = weight * dxx
        bends[i, 1, 1] = weight * dyy
        bends[i, 0, 1] = bends[i, 1, 0] = weight * dxy
