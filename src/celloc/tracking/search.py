"""Where to look for the camera, and how widely."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from celloc.arrays import Array
from celloc.geometry.poses import moved
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.localizer import Estimate, guess_covariance
from celloc.tracking.belief import Belief, within

_MARGIN = 2.0
_WIDEST_METRES, _WIDEST_DEGREES = 2.0, 15.0
_FARTHEST_DRAW = guess_covariance(15.0, 60.0)
_EDGE = 12.6  # Chi-squared with six degrees of freedom, at 95%.


@dataclass(frozen=True, eq=False)
class Search:
    """One call of the localizer, on behalf of one hypothesis."""

    belief: Belief
    T_map_guess: Array
    covariance: Array
    conclusive: bool = True
    """False for a shot in the dark, whose answer must be confirmed."""
    narrow: bool = False

    def cut_short(self, T_map_camera: Array) -> bool:
        """An answer at the edge of a narrow search may be only the nearest point to a better one outside it."""
        return self.narrow and not within(self.T_map_guess, T_map_camera, self.covariance, _EDGE)


@dataclass(frozen=True)
class Reach:
    """Sizes that suit the scene: half a metre is a small step in a street, and a large one in a room."""

    depth: float = 8.0

    def seeing(self, measurement: Estimate) -> Self:
        if measurement.matches is None or measurement.T_map_camera is None or not len(measurement.matches.points_map):
            return self
        distances = np.linalg.norm(measurement.matches.points_map - measurement.T_map_camera[:3, 3], axis=1)
        return type(self)(float(np.median(distances)))

    @property
    def speed_sigma(self) -> float:
        """How fast a camera may be going among things this far away."""
        return float(np.clip(self.depth / 2, 1, 12))

    @property
    def usual(self) -> Array:
        """The prior of a query from a rough guess."""
        metres, degrees = DEFAULT_INIT_ERROR
        return guess_covariance(float(np.clip(self.depth / 10, 0.2, metres)), degrees)

    @property
    def widest(self) -> Array:
        """The widest prior that one query can search well."""
        return guess_covariance(float(np.clip(self.depth / 4, 0.7, _WIDEST_METRES)), _WIDEST_DEGREES)

    def covers(self, belief: Belief) -> bool:
        return _fits(belief.covariance, 9 * self.widest)

    def is_sharp(self, belief: Belief) -> bool:
        return _fits(_MARGIN * belief.covariance, self.usual)

    def narrow(self, belief: Belief) -> Search:
        return Search(belief, belief.T_map_camera, _MARGIN * belief.covariance, narrow=True)

    def wide(self, belief: Belief) -> Search:
        """As wide as the belief needs, and never so narrow that the answer could be an echo of the prediction."""
        return Search(belief, belief.T_map_camera, _clipped(belief.covariance, self.usual, self.widest))

    def central(self, belief: Belief) -> Search:
        """Only the middle of a vague belief, where a wide search may have missed the camera."""
        return Search(belief, belief.T_map_camera, self.usual, conclusive=False)

    def drawn(self, belief: Belief, rng: np.random.Generator) -> Search:
        """One part of a belief that is too vague to search at once."""
        spread = _clipped(belief.covariance, self.usual, _FARTHEST_DRAW)
        centre = moved(belief.T_map_camera, np.linalg.cholesky(spread) @ rng.normal(size=6))
        return Search(belief, centre, self.wide(belief).covariance, conclusive=False)


def _fits(covariance: Array, bound: Array) -> bool:
    return all(np.linalg.eigvalsh(covariance[part, part])[-1] <= bound[part, part][0, 0] for part in np.s_[:3, 3:])


def _clipped(covariance: Array, least: Array, most: Array) -> Array:
    """Hold the position and the rotation blocks between those of two round covariances."""
    blocks = []
    for part in np.s_[:3, 3:]:
        variances, axes = np.linalg.eigh(covariance[part, part])
        blocks.append(axes * np.clip(variances, least[part, part][0, 0], most[part, part][0, 0]) @ axes.T)
    return block_diag(*blocks)
