"""A track's past: its states at every step, the poses between them, and the backward pass that smooths them."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import both_axes, change_between, moved
from celloc.localizer import Estimate
from celloc.tracking.kalman import Link
from celloc.tracking.settings import TrustSettings
from celloc.tracking.trust import WITHDRAWN, Standing, judged

# The links are large. A step is settled once this many have followed it, when it has long stopped changing.
_LAG_STEPS = 300


@dataclass(frozen=True, eq=False)
class Knot:
    """The track at one step."""

    t_us: int
    T_map_camera: Array
    velocity: Array
    covariance: Array
    """12x12: of the pose, then of the velocity."""
    standing: Standing


class Smoother:
    def __init__(self) -> None:
        self._settled: list[Knot] = []
        self._recent: list[tuple[Knot, Array, Link]] = []

    def add(self, knot: Knot, link: Link, cross_covariance: Array) -> None:
        """`link` leads from the last knot to this one, and `cross_covariance` is of its pose and velocity with all."""
        self._recent.append((knot, cross_covariance, link))
        if len(self._recent) >= 2 * _LAG_STEPS:
            self._settled += self._backward_pass()[:_LAG_STEPS]
            del self._recent[:_LAG_STEPS]

    def knots(self, settings: TrustSettings) -> list[Knot]:
        return _in_hindsight(self._settled + self._backward_pass(), settings)

    def _backward_pass(self) -> list[Knot]:
        size = self._recent[-1][1].shape[1] if self._recent else 0
        gradient = np.zeros(size)
        information = np.zeros((size, size))
        smoothed = []
        for knot, cross, link in reversed(self._recent):
            correction = cross @ gradient
            covariance = knot.covariance - cross @ information @ cross.T
            T_map_camera = moved(knot.T_map_camera, correction[:6])
            velocity = knot.velocity + correction[6:]
            covariance = (covariance + covariance.T) / 2
            if np.linalg.eigvalsh(covariance)[0] <= 0:  # Rounding, after a very long loss.
                covariance = knot.covariance
            smoothed.append(replace(knot, T_map_camera=T_map_camera, velocity=velocity, covariance=covariance))
            gradient = link.gradient + link.transition.T @ gradient
            information = link.information + link.transition.T @ information @ link.transition
        return smoothed[::-1]


def _in_hindsight(knots: list[Knot], settings: TrustSettings) -> list[Knot]:
    """A confirmation vouches for the unbroken stretch before it, and a relocation discredits what was not confirmed."""
    revised: list[Knot] = []
    voucher: Knot | None = None
    discredited = False
    for knot in reversed(knots):
        standing = knot.standing
        if revised and revised[-1].standing.stretch != standing.stretch:
            voucher = None
        if revised and revised[-1].standing.relocations != standing.relocations:
            discredited = True
        if standing.confirmed_us == knot.t_us:
            voucher = knot
            discredited = False
        if discredited and standing.support >= settings.confirmed:
            standing = replace(standing, support=0.0, doubt=WITHDRAWN)
        elif voucher and voucher.t_us - knot.t_us <= settings.hindsight_us and standing.support < settings.confirmed:
            standing = replace(standing, support=voucher.standing.support, confirmed_us=voucher.t_us)
        revised.append(replace(knot, standing=standing))
    return revised[::-1]


def interpolated(knots: Sequence[Knot], t_us: int, settings: TrustSettings) -> Estimate:
    """At a time that the knots cover: on the cubic between two of them, and trusted only as far as both are."""
    index = bisect_right(knots, t_us, key=lambda knot: knot.t_us)
    before = knots[index - 1]
    if before.t_us == t_us:
        return judged(t_us, before.T_map_camera, before.velocity, before.covariance, before.standing, settings)
    after = knots[index]
    span_us = after.t_us - before.t_us
    share = (t_us - before.t_us) / span_us
    first, last = (both_axes(knot.T_map_camera[:3, :3]) @ knot.velocity * span_us / 1e6 for knot in (before, after))
    change = share**2 * (3 - 2 * share) * change_between(before.T_map_camera, after.T_map_camera)
    change += share * (1 - share) * ((1 - share) * first - share * last)
    velocity = (1 - share) * before.velocity + share * after.velocity
    covariance = (1 - share) * before.covariance + share * after.covariance
    standing = min(before.standing, after.standing, key=lambda each: each.support)
    return judged(t_us, moved(before.T_map_camera, change), velocity, covariance, standing, settings)
