"""Whether the map looks the same from somewhere else: along a corridor, or one pillar further on.

Scores cannot show this. The network matches a rendering best near the pose that it was rendered from, so each of
several identical views would confirm itself. This test leaves the events out, and slides the map over itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.methods.fast.sampler import Gaussian

_POINTS, _SHIFTS, _ROUNDS, _ELITE = 200, 300, 3, 8
_DEPTH_SHARE, _DEPTH_METRES = 0.01, 0.03
_ON_A_SURFACE, _LEAST_ON_A_SURFACE = 0.1, 0.4
_PRIOR_SIGMAS = 2.2


class Slide(NamedTuple):
    shift: Array
    """Of the map, in the view's axes."""
    clash: float
    """The share of the points that it moves into space that the view shows to be empty."""


def easiest_slides(
    points: Array, inverse_depth: Array, grid: Camera, metres: float, prior: Gaussian, rng: np.random.Generator
) -> tuple[Slide, Slide]:
    """The shift of this many metres that changes the view least; and the longer one, within the prior, that does."""
    points = np.ascontiguousarray(points[rng.permutation(len(points))[:_POINTS]])
    nearest = cv2.dilate(inverse_depth.reshape(grid.height, grid.width), np.ones((3, 3), np.uint8))
    root = np.linalg.cholesky(prior.covariance[:3, :3])
    whiten = np.linalg.inv(root).T

    def on_the_sphere(shifts: Array) -> Array:
        return shifts * metres / np.linalg.norm(shifts, axis=1, keepdims=True)

    def in_the_prior(shifts: Array) -> Array:
        inside = np.linalg.norm((shifts - prior.mean[:3]) @ whiten, axis=1) < _PRIOR_SIGMAS
        return shifts[inside & (np.linalg.norm(shifts, axis=1) > metres)]

    def easiest(shifts: Array, allowed: Callable[[Array], Array]) -> Slide:
        best = Slide(np.zeros(3), 1.0)
        for step in 0.25 * metres * 0.4 ** np.arange(_ROUNDS):
            if not len(shifts := allowed(shifts)):
                break
            clashes = np.empty(len(shifts))
            _clashes(clashes, shifts, points, nearest, grid.intrinsics)
            elite = clashes.argsort()[:_ELITE]
            best = min(best, Slide(shifts[elite[0]], clashes[elite[0]]), key=lambda slide: slide.clash)
            shifts = np.resize(shifts[elite], (_SHIFTS // 3, 3)) + step * rng.standard_normal((_SHIFTS // 3, 3))
        return best

    draws = rng.standard_normal((_SHIFTS, 3))
    return easiest(draws, on_the_sphere), easiest(prior.mean[:3] + 1.3 * draws @ root.T, in_the_prior)


@compiled
def _clashes(clashes: Array, shifts: Array, points: Array, nearest: Array, intrinsics: Array) -> None:
    """Each shift is tried both ways. Where the map merely ends, only one way leaves it, so that does not count."""
    for k in range(len(shifts)):
        in_front, on_a_surface, fewest_off_the_map, seen = 0, 0, len(points), 0
        for sign in (-1.0, 1.0):
            off_the_map = 0
            for i in range(len(points)):
                z = points[i, 2] + sign * shifts[k, 2]
                u = (points[i, 0] + sign * shifts[k, 0]) / z * intrinsics[0] + intrinsics[2] + 0.5
                v = (points[i, 1] + sign * shifts[k, 1]) / z * intrinsics[1] + intrinsics[3] + 0.5
                if z > 0.2 and 0 <= u < nearest.shape[1] and 0 <= v < nearest.shape[0]:
                    surface = nearest[int(v), int(u)]
                    seen += 1
                    off_the_map += surface == 0
                    on_a_surface += abs(surface * z - 1) < _ON_A_SURFACE
                    in_front += 0 < surface * (z * (1 + _DEPTH_SHARE) + _DEPTH_METRES) < 1
            fewest_off_the_map = min(fewest_off_the_map, off_the_map)
        # A long shift can hide most points behind things, which shows no likeness.
        alike = on_a_surface >= _LEAST_ON_A_SURFACE * seen
        clashes[k] = (in_front + 2 * fewest_off_the_map + 1) / (seen + 1) if alike else 1.0
