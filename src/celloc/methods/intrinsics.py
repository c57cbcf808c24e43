"""What matches say about the camera's calibration.

A wrong focal length passes for a step along the view, and a wrong principal point for a turn. Only a small remainder
shows in the image, so one match measures such errors roughly, and a run measures them well.

An error has five entries, which are what must be added to the calibration: a share of the focal length, the principal
point's x and y in focal lengths, and the radial coefficients k1 and k2.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera

# With a real map and a real lens, even a right calibration seems off by about this, in every match alike.
_SEEMS_OFF_BY = np.array([0.004, 0.004, 0.004, 0.008, 0.008])
# Matches that see the same things share most of their error. A run counts as this many independent ones, and as one
# more for each change of view: a way as long as the scene is deep, or a turn of this many radians.
_FEWEST_INDEPENDENT = 2.0
_MOST_INDEPENDENT = 6.0
_RADIANS_PER_VIEW = 0.5
# In sigmas. A match further than this from the others loses weight, as under Student's t.
_OUTLYING = 3.0
_REWEIGHTINGS = 5


class Fault(NamedTuple):
    """A way in which calibrations are wrong."""

    name: str
    chance: float
    sigmas: tuple[float, float, float, float, float]


NO_FAULT = Fault("nothing", 0.874, (0, 0, 0, 0, 0))
WRONG_FOCAL = Fault("focal length", 0.1, (0.025, 0, 0, 0, 0))
_WRONG_DISTORTION = Fault("distortion", 0.02, (0, 0, 0, 0.15, 0.08))
_WRONG_CENTRE = Fault("principal point", 0.005, (0, 0.03, 0.03, 0, 0))
_ALL_WRONG = Fault("whole calibration", 0.001, (0.03, 0.03, 0.03, 0.15, 0.08))
_FAULTS = (NO_FAULT, WRONG_FOCAL, _WRONG_DISTORTION, _WRONG_CENTRE, _ALL_WRONG)
# One poor match mimics the rarer faults too easily, so it must show them far more clearly than a run.
_FAULTS_OF_ONE_MATCH = (
    NO_FAULT,
    WRONG_FOCAL,
    _WRONG_DISTORTION._replace(chance=0.004),
    _WRONG_CENTRE._replace(chance=0.0002),
    _ALL_WRONG._replace(chance=0.0001),
)


class Explanation(NamedTuple):
    """A fault, its posterior probability, and the Gaussian posterior of the error if it is the true one."""

    fault: Fault
    probability: float
    error: Array
    covariance: Array


class IntrinsicsFit(NamedTuple):
    """The error that fits best when the pose is free too, with no prior."""

    error: Array
    covariance: Array
    pose_per_error: Array
    """6x5: the change of the pose, in the map's axes, when the calibration is corrected by an error."""

    def explanations(self, faults: Sequence[Fault] = _FAULTS) -> list[Explanation]:
        """The likeliest first."""
        priors = np.array([np.diag(np.square(fault.sigmas)) for fault in faults])
        totals = priors + self.covariance + np.diag(_SEEMS_OFF_BY**2)
        precisions = np.linalg.inv(totals)
        misfits = precisions @ self.error @ self.error + np.linalg.slogdet(totals)[1]
        odds = np.array([fault.chance for fault in faults]) * np.exp((misfits.min() - misfits) / 2)
        gains = priors @ precisions
        found = map(Explanation, faults, odds / odds.sum(), gains @ self.error, priors - gains @ priors)
        return sorted(found, key=lambda each: -each.probability)

    def allowance(self) -> tuple[Array, Array]:
        """For one match: the error to correct its pose for, and the mean square of what may be left.

        Only a focal length is corrected for.
        """
        explanations = self.explanations(_FAULTS_OF_ONE_MATCH)
        likeliest = explanations[0]
        corrected_for = likeliest.error if likeliest.fault is WRONG_FOCAL else np.zeros(len(self.error))
        return corrected_for, mean_square(explanations, corrected_for)


def mean_square(explanations: Sequence[Explanation], corrected_for: Array | float = 0.0) -> Array:
    """Of the error that a correction leaves, with each explanation weighed by its probability."""
    total = np.zeros_like(explanations[0].covariance)
    for each in explanations:
        miss = each.error - corrected_for
        total += each.probability * (each.covariance + np.outer(miss, miss))
    return total


def independent_views(poses: Array, depth: float) -> float:
    """How many independent matches those from these (N, 4, 4) poses are worth."""
    metres = np.linalg.norm(np.ptp(poses[:, :3, 3], axis=0))
    radians = np.linalg.norm(np.ptp(poses[:, :3, 2], axis=0))
    return float(min(_FEWEST_INDEPENDENT + metres / depth + radians / _RADIANS_PER_VIEW, _MOST_INDEPENDENT))


def pooled(fits: Sequence[IntrinsicsFit], independent: float) -> IntrinsicsFit:
    """The robust mean of several matches' fits, made with one calibration. It moves the pose as the last does."""
    errors = np.array([fit.error for fit in fits])
    precisions = np.linalg.inv([fit.covariance for fit in fits])
    weights = np.ones(len(fits))
    for _ in range(_REWEIGHTINGS):
        weighted = weights[:, None, None] * precisions
        covariance = np.linalg.inv(weighted.sum(axis=0))
        mean = covariance @ np.einsum("nij,nj->i", weighted, errors)
        squares = np.einsum("ni,nij,nj->n", errors - mean, precisions, errors - mean)
        weights = np.minimum(1, (_OUTLYING**2 + len(mean)) / (_OUTLYING**2 + squares))
    return IntrinsicsFit(mean, covariance * max(1, len(fits) / independent), fits[-1].pose_per_error)


def intrinsics_jacobians(points: Array, view: Camera) -> Array:
    """(N, 2, 5): pixels that the points move in a pinhole view for a small error."""
    plane = points[:, :2] / points[:, 2:]
    radius_squared = np.square(plane).sum(axis=1, keepdims=True)
    along_x, along_y = np.broadcast_to(np.eye(2)[:, None], (2, *plane.shape))
    columns = np.stack([plane, along_x, along_y, plane * radius_squared, plane * radius_squared**2], axis=-1)
    return columns * np.array([view.fx, view.fy])[:, None]


def corrected(camera: Camera, error: Array) -> Camera:
    """To first order: a large error needs measuring again."""
    focal, centre_x, centre_y, k1, k2 = error.tolist()
    if k1 or k2:
        old_k1, old_k2, *others = camera.distortion or (0.0, 0.0, 0.0, 0.0)
        lens = "radtan" if camera.lens == "pinhole" else camera.lens
        camera = replace(camera, lens=lens, distortion=(old_k1 + k1, old_k2 + k2, *others))
    centred = replace(camera, cx=camera.cx + centre_x * camera.fx, cy=camera.cy + centre_y * camera.fy)
    return replace(centred, fx=camera.fx * (1 + focal), fy=camera.fy * (1 + focal))
