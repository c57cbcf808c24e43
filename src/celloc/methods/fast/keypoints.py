"""Choosing the points of a rendering that a pose will rest on."""

import math
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.methods.fast.depth_input import cell_points
from celloc.methods.fast.encoders import DEPTH_STRIDE

# The power of a random number that divides each point's promise.
_CHANCE_IN_THE_DRAW = 0.5
_BLOCKS_FOR_A_POINT = 3


@dataclass(frozen=True, eq=False)
class Keypoints:
    level: int
    points: Array
    """(N, 3), in the frame of the rendered view."""
    weights: Array
    descriptors: Array


@dataclass(frozen=True, eq=False)
class MapFeatures:
    """The depth encoder's output for one rendering."""

    view: Camera
    inverse_depth: Array
    """(cells,), row by row; 0 where there is no surface."""
    depth_share: float
    usable: Array
    """The cells that may become keypoints."""
    rows: Array
    """Where each usable cell is in `descriptors` and `weights`, whose image may be cut short and mirrored."""
    descriptors: tuple[Array, Array]
    weights: Array

    def select(self, level: int, count: int, contrast: Array, rng: np.random.Generator) -> Keypoints:
        """The most promising points, with enough chance in the draw that they do not all lie on one thing."""
        luck = rng.standard_exponential(len(self.inverse_depth), np.float32)[self.usable] + 1e-9
        promise = self._promise(level, contrast) / luck**_CHANCE_IN_THE_DRAW
        return self._keypoints(level, _highest(promise, count))

    def spread(self, level: int, count: int, contrast: Array) -> Keypoints:
        """At most one point from each block of the image. Neighbours err together, so a second one says little more."""
        promise = self._promise(level, contrast)
        side = max(round(math.sqrt(len(self.inverse_depth) / count / _BLOCKS_FOR_A_POINT)), 1)
        best = np.full((self.view.height // DEPTH_STRIDE // side + 1, self.view.width // DEPTH_STRIDE // side + 1), -1)
        _best_of_blocks(best, promise, self.usable, self.view.width // DEPTH_STRIDE, side)
        best = best[best >= 0]
        return self._keypoints(level, best[_highest(promise[best], count)])

    def _promise(self, level: int, contrast: Array) -> Array:
        """A point on a bare wall fits anywhere, whatever its weight. So its promise also counts how quickly its logits
        change from place to place, which the events' `feature_contrast` tells."""
        descriptors = self.descriptors[level]
        return (self.weights[:, level] * np.einsum("ij,ij->i", descriptors @ contrast, descriptors))[self.rows]

    def _keypoints(self, level: int, chosen: Array) -> Keypoints:
        points = cell_points(self.view, self.usable[chosen], self.inverse_depth)
        rows = self.rows[chosen]
        return Keypoints(level, points, self.weights[rows, level] + 1e-12, self.descriptors[level][rows])


def _highest(values: Array, count: int) -> Array:
    return np.sort(np.argpartition(-values, min(count, len(values) - 1))[:count])


@compiled
def _best_of_blocks(best: Array, promise: Array, cells: Array, columns: int, side: int) -> None:
    for i in range(len(cells)):
        block = cells[i] // columns // side, cells[i] % columns // side
        if best[block] < 0 or promise[i] > promise[best[block]]:
            best[block] = i


def feature_contrast(features: Array) -> Array:
    """(C, C): the second moment of the change in (rows, columns, C) features over two cells, across and down."""
    here = features[:-2:3, :-2:3]
    steps = np.concatenate([features[2::3, :-2:3] - here, features[:-2:3, 2::3] - here]).reshape(-1, features.shape[2])
    return steps.T @ steps / len(steps)
