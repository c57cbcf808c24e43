"""Choosing the correspondences that go to the solver."""

import numpy as np

from celloc.arrays import Array
from celloc.methods.cell.settings import Selection

_FLOORS = {"all": 1.0, "floor0": 0.0, "floor0.5": 0.5}
_QUANTILES = {"median": 0.5, "top10": 0.9}


def keep_probability(confidence: Array, rule: Selection) -> Array:
    """Each correspondence's chance of being kept: Eq. 7, or 0 and 1 for a hard cut. Equal confidences all stay."""
    if rule in _QUANTILES:
        cut = np.quantile(confidence, _QUANTILES[rule])
        return ((confidence > cut) | (confidence == confidence.max())).astype(float)
    span = np.ptp(confidence)
    relative = (confidence - confidence.min()) / span if span > 0 else np.ones_like(confidence)
    return _FLOORS[rule] + (1 - _FLOORS[rule]) * relative


def select(confidence: Array, rule: Selection, rng: np.random.Generator) -> Array:
    """The indices of the kept correspondences."""
    return np.flatnonzero(rng.random(len(confidence)) < keep_probability(confidence, rule))
