"""Whether the map looks the same from somewhere else: along a corridor, or one pillar further on.

Scores cannot show this. The network matches a rendering best near the pose that it was rendered from, so each of
several identical views would confirm itself. This test leaves the events out, and shifts the map over itself. Any one
object may have been moved since the map was made, so the one that shows a shift best is left out.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.methods.fast.groups import possible_objects
from celloc.methods.fast.sampler import Gaussian

MIN_VIEW_CHANGE = 0.04
"""A shift that changes less of the view than this cannot be seen."""

_POINTS = 200
# An evolutionary search: the best shifts of each round are jittered, by these shares of the shortest shift.
_SHIFTS = 300
_OFFSPRING = 100
_ELITE = 8
_JITTER_SHARES = (0.25, 0.1, 0.04)
_PRIOR_SIGMAS = 2.2
_PRIOR_OVERDRAW = 1.3
# A point is in front of a surface beyond these tolerances.
_DEPTH_SHARE = 0.01
_DEPTH_METRES = 0.03
_ON_A_SURFACE_SHARE_OF_DEPTH = 0.1
_LEAST_ON_A_SURFACE = 0.4
_NEAREST_METRES = 0.2


class Degeneracy(NamedTuple):
    shift: Array
    """Of the map, in the view's axes."""
    view_change: float
    """The share of the points that it moves into space that the view shows to be empty."""


def degeneracies(
    points: Array, inverse_depth: Array, grid: Camera, metres: float, prior: Gaussian, rng: np.random.Generator
) -> tuple[Degeneracy, Degeneracy]:
    """The shift of this many metres that changes the view least; and the longer one, within the prior, that does."""
    points = np.ascontiguousarray(points[rng.permutation(len(points))[:_POINTS]])
    others = np.ascontiguousarray(1 - possible_objects(points, rng).T, np.float32)
    shares = others.mean(axis=0)
    nearest = cv2.dilate(inverse_depth.reshape(grid.height, grid.width), np.ones((3, 3), np.uint8))
    root = np.linalg.cholesky(prior.covariance[:3, :3])
    whiten = np.linalg.inv(root).T

    def on_the_sphere(shifts: Array) -> Array:
        return shifts * metres / np.linalg.norm(shifts, axis=1, keepdims=True)

    def in_the_prior(shifts: Array) -> Array:
        inside = np.linalg.norm((shifts - prior.mean[:3]) @ whiten, axis=1) < _PRIOR_SIGMAS
        return shifts[inside & (np.linalg.norm(shifts, axis=1) > metres)]

    def least_visible(shifts: Array, allowed: Callable[[Array], Array]) -> Degeneracy:
        best = Degeneracy(np.zeros(3), 1.0)
        for jitter in _JITTER_SHARES:
            if not len(shifts := allowed(shifts)):
                break
            changes = np.empty(len(shifts))
            _view_changes(changes, shifts, points, others, shares, nearest, grid.intrinsics)
            elite = changes.argsort()[:_ELITE]
            best = min(best, Degeneracy(shifts[elite[0]], changes[elite[0]]), key=lambda each: each.view_change)
            shifts = np.resize(shifts[elite], (_OFFSPRING, 3)) + jitter * metres * rng.standard_normal((_OFFSPRING, 3))
        return best

    draws = rng.standard_normal((_SHIFTS, 3))
    free_direction = least_visible(draws, on_the_sphere)
    repetition = least_visible(prior.mean[:3] + _PRIOR_OVERDRAW * draws @ root.T, in_the_prior)
    return free_direction, repetition


@compiled
def _view_changes(
    changes: Array, shifts: Array, points: Array, others: Array, shares: Array, nearest: Array, intrinsics: Array
) -> None:
    """Each shift is tried both ways. Where the map merely ends, only one way leaves it, so that does not count.

    For each object, a column of `others` marks the points that are not on it, and `shares` has their share.
    """
    in_front = np.empty(len(shares), np.float32)
    off_the_map = np.empty((2, len(shares)), np.float32)
    for k in range(len(shifts)):
        seen = on_a_surface = 0
        in_front[:] = 0
        off_the_map[:] = 0
        for way, sign in enumerate((-1.0, 1.0)):
            for i in range(len(points)):
                z = points[i, 2] + sign * shifts[k, 2]
                u = (points[i, 0] + sign * shifts[k, 0]) / z * intrinsics[0] + intrinsics[2] + 0.5
                v = (points[i, 1] + sign * shifts[k, 1]) / z * intrinsics[1] + intrinsics[3] + 0.5
                if not (z > _NEAREST_METRES and 0 <= u < nearest.shape[1] and 0 <= v < nearest.shape[0]):
                    continue
                surface = nearest[int(v), int(u)]
                seen += 1
                on_a_surface += 1 if abs(surface * z - 1) < _ON_A_SURFACE_SHARE_OF_DEPTH else 0
                if surface == 0:
                    for left_out in range(len(shares)):
                        off_the_map[way, left_out] += others[i, left_out]
                elif surface * (z * (1 + _DEPTH_SHARE) + _DEPTH_METRES) < 1:
                    for left_out in range(len(shares)):
                        in_front[left_out] += others[i, left_out]
        changes[k] = 1.0
        # A long shift can hide most points behind things, which shows no likeness.
        if on_a_surface >= _LEAST_ON_A_SURFACE * seen:
            for left_out in range(len(shares)):
                changed = in_front[left_out] + 2 * min(off_the_map[0, left_out], off_the_map[1, left_out])
                changes[k] = min(changes[k], (changed + 1) / (seen * shares[left_out] + 1))
