"""An error-state Kalman filter whose states come and go, so that it can hold a sliding window of past poses.

A state is a vector, or a 4x4 pose whose error is a six-entry change in map axes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import moved

Jacobians = Mapping[str, Array]
"""Derivatives by the errors of the named states."""


@dataclass(frozen=True, eq=False)
class Factor:
    """A linearized measurement: residual = sum of jacobian @ error, plus noise."""

    residual: Array
    jacobians: Jacobians
    noise: Array


@dataclass(frozen=True, eq=False)
class Transition:
    """A state's next value, and how its error follows from the present errors."""

    value: Array
    jacobians: Jacobians


@dataclass(eq=False)
class Link:
    """What the measurements between two checkpoints say of the state at the first. These are the terms of the
    modified Bryson-Frazier smoother, which inverts no covariance: clones make ours singular."""

    transition: Array
    gradient: Array
    information: Array

    @classmethod
    def empty(cls, size: int) -> "Link":
        return cls(np.eye(size), np.zeros(size), np.zeros((size, size)))


class KalmanFilter:
    def __init__(self) -> None:
        self._values: dict[str, Array] = {}
        self._slices: dict[str, slice] = {}
        self._covariance = np.zeros((0, 0))
        self._link = Link.empty(0)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Array:
        return self._values[name]

    def covariance(self, *names: str) -> Array:
        """The joint covariance of these states."""
        index = self._index(names)
        return self._covariance[np.ix_(index, index)]

    def spread(self, jacobians: Jacobians) -> Array:
        """The covariance of a linear function of the errors."""
        rows = self._rows(jacobians)
        return rows @ self._covariance @ rows.T

    def add(self, name: str, value: Array, noise: Array, jacobians: Jacobians | None = None) -> None:
        """A new state, or a fresh start for an old one. With `jacobians` it is a clone of others, plus the noise."""
        if name not in self:
            size = len(self._covariance)
            extra = len(noise)
            self._slices[name] = slice(size, size + extra)
            grown = np.zeros((size + extra, size + extra))
            grown[:size, :size] = self._covariance
            self._covariance = grown
            self._link.transition = np.vstack([self._link.transition, np.zeros((extra, len(self._link.gradient)))])
        self.predict({name: Transition(value, jacobians or {})}, noise)

    def clone(self, name: str, source: str) -> None:
        """Keep a state's present value in the window."""
        unit = np.eye(len(self.covariance(source)))
        self.add(name, self[source], 0 * unit, {source: unit})

    def remove(self, name: str) -> None:
        """Marginalize a state out, if it is there."""
        if name not in self:
            return
        del self._values[name]
        kept = self._index(tuple(self._values))
        self._covariance = self._covariance[np.ix_(kept, kept)]
        self._link.transition = self._link.transition[kept]
        del self._slices[name]
        start = 0
        for other, place in self._slices.items():
            self._slices[other] = slice(start, start + place.stop - place.start)
            start = self._slices[other].stop

    def predict(self, transitions: Mapping[str, Transition], process_noise: Array) -> None:
        """Move these states on together; the others stay. The noise is in their order."""
        index = self._index(tuple(transitions))
        rows = np.zeros((len(index), len(self._covariance)))
        start = 0
        for name, transition in transitions.items():
            stop = start + self._slices[name].stop - self._slices[name].start
            for source, jacobian in transition.jacobians.items():
                rows[start:stop, self._slices[source]] = jacobian
            self._values[name] = transition.value
            start = stop
        cross = rows @ self._covariance
        self._covariance[index] = cross
        self._covariance[:, index] = cross.T
        self._covariance[np.ix_(index, index)] = cross @ rows.T + process_noise
        self._link.transition[index] = rows @ self._link.transition

    def disturb(self, name: str, noise: Array) -> None:
        """Add process noise to one state."""
        self._covariance[self._slices[name], self._slices[name]] += noise

    def fade(self, name: str, lifetimes: float) -> None:
        """Move on a Gauss-Markov state of unit variance."""
        remains = np.exp(-lifetimes)
        unit = np.eye(len(self[name]))
        self.predict({name: Transition(remains * self[name], {name: remains * unit})}, (1 - remains**2) * unit)

    def poses(self) -> list[str]:
        return [name for name, value in self._values.items() if value.ndim == 2]

    def surprise(self, factor: Factor) -> float:
        """The squared Mahalanobis distance of a measurement from its prediction."""
        return mahalanobis(factor.residual, self.spread(factor.jacobians) + factor.noise)

    def update(self, factor: Factor) -> None:
        rows = self._rows(factor.jacobians)
        cross = self._covariance @ rows.T
        weight = np.linalg.inv(rows @ cross + factor.noise)
        gain = cross @ weight
        # Joseph's form stays positive when a sharp measurement meets a very vague state.
        kept = np.eye(len(gain)) - gain @ rows
        covariance = kept @ self._covariance @ kept.T + gain @ factor.noise @ gain.T
        self._covariance = (covariance + covariance.T) / 2

        correction = gain @ factor.residual
        for name, value in self._values.items():
            self._values[name] = corrected(value, correction[self._slices[name]])

        seen = rows @ self._link.transition
        self._link.gradient += seen.T @ (weight @ factor.residual)
        self._link.information += seen.T @ weight @ seen
        self._link.transition -= gain @ seen

    def checkpoint(self, *names: str) -> tuple[Link, Array]:
        """The link from the last checkpoint to this one, and the covariance of these states with all the states."""
        link = self._link
        self._link = Link.empty(len(self._covariance))
        return link, self._covariance[self._index(names)]

    def _index(self, names: tuple[str, ...]) -> Array:
        return np.array([i for name in names for i in range(self._slices[name].start, self._slices[name].stop)], int)

    def _rows(self, jacobians: Jacobians) -> Array:
        rows = np.zeros((len(next(iter(jacobians.values()))), len(self._covariance)))
        for name, jacobian in jacobians.items():
            rows[:, self._slices[name]] = jacobian
        return rows


def corrected(value: Array, error: Array) -> Array:
    return moved(value, error) if value.ndim == 2 else value + error


def block_diagonal(*blocks: Array) -> Array:
    """As SciPy's, which a tracker would otherwise have to import."""
    ends = np.cumsum([len(block) for block in blocks])
    matrix = np.zeros((ends[-1], ends[-1]))
    for block, end in zip(blocks, ends, strict=True):
        matrix[end - len(block) : end, end - len(block) : end] = block
    return matrix


def mahalanobis(residual: Array, covariance: Array) -> float:
    """Squared."""
    return float(residual @ np.linalg.solve(covariance, residual))
