"""Tempered sequential Monte Carlo over motions, on islands that do not mix, so that each may find its own mode."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array, compiled
from celloc.methods.fast.settings import Effort

_FIRST_DRAW_PER_PARTICLE = 4
_EFFECTIVE_SHARE = 0.3
_TEMPERING_STEPS = 0.7 ** np.arange(22)
_MOVES_PER_ROUND = 2
# A proposal is a share, log-uniform in this range, of the difference of two particles, with jitter in prior sigmas.
_SHORTEST_MOVE = 0.12
_LONGEST_MOVE = 0.8
_JITTER = 0.01
# What each of a move's uniform random numbers decides, after the six of its jitter.
_FIRST, _SECOND, _LENGTH, _VERDICT, _DRAWS_PER_MOVE = range(6, 11)
_LEAST_LOG_WEIGHT = -30


@dataclass(frozen=True, eq=False)
class Gaussian:
    mean: Array
    covariance: Array

    def within(self, pixels: float, metric: Array) -> "Gaussian":
        """The part whose motions move the image by about this much at most."""
        precision = np.linalg.inv(self.covariance)
        covariance = np.linalg.inv(precision + len(metric) * metric / pixels**2)
        return Gaussian(covariance @ precision @ self.mean, covariance)

    def log_density(self, motions: Array) -> Array:
        """Up to a constant."""
        offsets = motions - self.mean
        return -0.5 * (offsets @ np.linalg.inv(self.covariance) * offsets).sum(axis=-1)


def sample_posterior(
    log_likelihood: Callable[[Array], Array], prior: Gaussian, effort: Effort, rng: np.random.Generator
) -> tuple[Array, Array]:
    """(N, 6) motions, and the log posterior of each."""
    root = np.linalg.cholesky(prior.covariance).T
    island = np.arange(effort.islands)[:, None]
    # Particles are whitened: their prior is the standard normal.
    particles = rng.standard_normal((effort.islands, _FIRST_DRAW_PER_PARTICLE * effort.particles, 6))
    fits = log_likelihood(prior.mean + particles @ root)
    inverse_temperature = np.zeros((effort.islands, 1))
    for _ in range(effort.rounds):
        step, weights = _tempering_step(fits, 1 - inverse_temperature, _EFFECTIVE_SHARE * effort.particles)
        inverse_temperature += step
        survivors = _resample(weights, effort.particles, rng)
        particles = particles[island, survivors]
        fits = fits[island, survivors]
        for _ in range(_MOVES_PER_ROUND):
            draws = rng.random((*fits.shape, _DRAWS_PER_MOVE), np.float32)
            proposals = _proposals(particles, draws)
            proposed_fits = log_likelihood(prior.mean + proposals @ root)
            _accept(particles, fits, proposals, proposed_fits, inverse_temperature, draws)
    motions = (prior.mean + particles @ root).reshape(-1, 6)
    return motions, fits.ravel() + prior.log_density(motions)


@compiled
def _proposals(particles: Array, draws: Array) -> Array:
    """Differential evolution: differences between particles have the posterior's own shape."""
    proposals = np.empty_like(particles)
    islands, count, size = particles.shape
    for island in range(islands):
        for k in range(count):
            draw = draws[island, k]
            first = int(draw[_FIRST] * count)
            second = int(draw[_SECOND] * count)
            share = _LONGEST_MOVE * np.exp(np.log(_SHORTEST_MOVE / _LONGEST_MOVE) * draw[_LENGTH])
            for axis in range(size):
                step = share * (particles[island, first, axis] - particles[island, second, axis])
                proposals[island, k, axis] = particles[island, k, axis] + step + _JITTER * (draw[axis] - 0.5)
    return proposals


@compiled
def _accept(
    particles: Array, fits: Array, proposals: Array, proposed_fits: Array, inverse_temperature: Array, draws: Array
) -> None:
    """The Metropolis rule, in place."""
    islands, count, size = particles.shape
    for island in range(islands):
        for k in range(count):
            gain = inverse_temperature[island, 0] * (proposed_fits[island, k] - fits[island, k])
            for axis in range(size):
                gain += 0.5 * (particles[island, k, axis] ** 2 - proposals[island, k, axis] ** 2)
            if gain > np.log(draws[island, k, _VERDICT]):
                fits[island, k] = proposed_fits[island, k]
                for axis in range(size):
                    particles[island, k, axis] = proposals[island, k, axis]


def _tempering_step(fits: Array, left: Array, effective: float) -> tuple[Array, Array]:
    """For each island, the largest step that leaves this many effective particles, and their weights."""
    steps = (left * _TEMPERING_STEPS).astype(np.float32)
    relative = fits - fits.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(steps[:, :, None] * relative[:, None], _LEAST_LOG_WEIGHT))
    enough = weights.sum(axis=2) ** 2 >= effective * np.square(weights).sum(axis=2)
    enough[:, -1] = True
    chosen = np.arange(len(fits)), enough.argmax(axis=1)
    return steps[chosen][:, None], weights[chosen]


def _resample(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Systematic resampling on each island."""
    marks = (np.arange(count) + rng.random()) / count
    return np.array([np.searchsorted(total, marks * total[-1]) for total in weights.cumsum(axis=1, dtype=np.float64)])
