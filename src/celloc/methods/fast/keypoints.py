"""Choosing the points of a rendering that a pose will rest on."""

from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.methods.fast.depth_input import cell_points

# The power of a random number that divides each point's promise.
_CHANCE_IN_THE_DRAW = 0.5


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
        """The most promising points, with enough chance in the draw that they do not all lie on one thing.

        A point on a bare wall fits anywhere, whatever its weight. So its promise also counts how quickly its logits
        change from place to place, which the events' `feature_contrast` tells.
        """
        descriptors = self.descriptors[level]
        sharpness = np.einsum("ij,ij->i", descriptors @ contrast, descriptors)[self.rows]
        weights = self.weights[self.rows, level]
        luck = rng.standard_exponential(len(self.inverse_depth), np.float32)[self.usable] + 1e-9
        promise = weights * sharpness / luck**_CHANCE_IN_THE_DRAW
        chosen = np.sort(np.argpartition(-promise, min(count, len(promise) - 1))[:count])
        points = cell_points(self.view, self.usable[chosen], self.inverse_depth)
        return Keypoints(level, points, weights[chosen] + 1e-12, descriptors[self.rows[chosen]])


def feature_contrast(features: Array) -> Array:
    """(C, C): the second moment of the change in (rows, columns, C) features over two cells, across and down."""
    here = features[:-2:3, :-2:3]
    steps = np.concatenate([features[2::3, :-2:3] - here, features[:-2:3, 2::3] - here]).reshape(-1, features.shape[2])
    return steps.T @ steps / len(steps)
