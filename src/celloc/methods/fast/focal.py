"""Allowing for a wrong focal length, which otherwise passes for a step along the view."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from celloc.arrays import Array

# Most calibrations are right, though with a real map they seem a little off. These are shares of the focal length.
_WRONG_CHANCE, _WRONG_BY, _SEEMS_OFF_BY = 0.1, 0.02, 0.004


class FocalAllowance(NamedTuple):
    correction: Array
    """To add to the motion that was found with the calibration as given."""
    covariance: Array


def focal_allowance(zoom: float, covariance: Array) -> FocalAllowance:
    """From the zoom that fits best, and the 7x7 covariance of the motion and that zoom.

    The likelier of a right and a wrong calibration gives the pose, and the covariance reaches toward the other.
    """
    variance, motion_per_zoom = covariance[6, 6] + _SEEMS_OFF_BY**2, covariance[:6, 6] / covariance[6, 6]
    believed = _WRONG_BY**2 / (_WRONG_BY**2 + variance)
    wrong = expit(logit(_WRONG_CHANCE) + (np.log1p(-believed) + believed * zoom**2 / variance) / 2)
    spread = wrong * believed * variance + min(wrong, 1 - wrong) * (believed * zoom) ** 2
    correction = believed * zoom * (wrong > 0.5)
    return FocalAllowance(correction * motion_per_zoom, spread * np.outer(motion_per_zoom, motion_per_zoom))
