"""Tempered sequential Monte Carlo over motions, on islands that do not mix, so that each may find its own mode."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array

_FIRST_DRAW = 4
_SURVIVING_SHARE = 0.3
_STEP_CHOICES = 0.7 ** np.arange(22)


@dataclass(frozen=True)
class Effort:
    islands: int
    particles: int
    rounds: int


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Array
    covariance: Array

    def within(self, pixels: float, metric: Array) -> "Gaussian":
        """The part whose motions move the image by about this much at most."""
        precision = np.linalg.inv(self.covariance)
        covariance = np.linalg.inv(precision + 6 * metric / pixels**2)
        return Gaussian(covariance @ precision @ self.mean, covariance)

    def log_density(self, motions: Array) -> Array:
        offsets = motions - self.mean
        return -0.5 * (offsets @ np.linalg.inv(self.covariance) * offsets).sum(axis=-1)


def sample_posterior(
    log_likelihood: Callable[[Array], Array], prior: Gaussian, effort: Effort, rng: np.random.Generator
) -> tuple[Array, Array]:
    """(N, 6) motions, and the log posterior of each."""
    mean, root, count = prior.mean, np.linalg.cholesky(prior.covariance).T, effort.particles
    island = np.arange(effort.islands)[:, None]
    states = rng.standard_normal((effort.islands, _FIRST_DRAW * count, 6))
    fits, heat = log_likelihood(mean + states @ root), np.zeros((effort.islands, 1))
    for _ in range(effort.rounds):
        step, weights = _next_temperature(fits, 1 - heat, _SURVIVING_SHARE * count)
        survivors = _resample(weights, count, rng)
        states, fits, heat = states[island, survivors], fits[island, survivors], heat + step
        for _ in range(2):
            # Differences between particles have the posterior's own shape, so they make good steps.
            first, second = states[island, rng.integers(count, size=(2, effort.islands, count))]
            size = 0.8 * 0.15 ** rng.random((*fits.shape, 1))
            offers = states + size * (first - second) + 0.003 * rng.standard_normal(states.shape)
            offered = log_likelihood(mean + offers @ root)
            gain = heat * (offered - fits) - 0.5 * np.einsum("ijk,ijk->ij", offers + states, offers - states)
            taken = gain > -rng.standard_exponential(fits.shape)
            states[taken], fits[taken] = offers[taken], offered[taken]
    motions = (mean + states @ root).reshape(-1, 6)
    return motions, fits.ravel() + prior.log_density(motions)


def _next_temperature(fits: Array, left: Array, effective: float) -> tuple[Array, Array]:
    """For each island, the largest rise in heat that leaves this many effective particles, and their weights."""
    steps = (left * _STEP_CHOICES).astype(np.float32)
    weights = np.exp(np.maximum(steps[:, :, None] * (fits - fits.max(axis=1, keepdims=True))[:, None], -30))
    enough = weights.sum(axis=2) ** 2 >= effective * np.square(weights).sum(axis=2)
    enough[:, -1] = True
    chosen = np.arange(len(fits)), enough.argmax(axis=1)
    return steps[chosen][:, None], weights[chosen]


def _resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    marks = (np.arange(count) + rng.random()) / count
    return np.array([np.searchsorted(total, marks * total[-1]) for total in weights.cumsum(axis=1, dtype=np.float64)])
