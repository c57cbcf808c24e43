"""Tempered sequential Monte Carlo over motions, on islands that do not mix, so that each may find its own mode."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.methods.fast.settings import Effort

_FIRST_DRAW_PER_PARTICLE = 4
_EFFECTIVE_SHARE = 0.3
_TEMPERING_STEPS = 0.7 ** np.arange(22)
_MOVES_PER_ROUND = 2
# A proposal is a share, log-uniform in this range, of the difference of two particles, with jitter in prior sigmas.
_SHORTEST_MOVE, _LONGEST_MOVE = 0.12, 0.8
_JITTER = 0.003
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
        particles, fits = particles[island, survivors], fits[island, survivors]
        for _ in range(_MOVES_PER_ROUND):
            proposals = _proposals(particles, rng)
            proposed_fits = log_likelihood(prior.mean + proposals @ root)
            prior_gain = -0.5 * np.einsum("ijk,ijk->ij", proposals + particles, proposals - particles)
            gain = inverse_temperature * (proposed_fits - fits) + prior_gain
            accepted = gain > -rng.standard_exponential(fits.shape)
            particles[accepted], fits[accepted] = proposals[accepted], proposed_fits[accepted]
    motions = (prior.mean + particles @ root).reshape(-1, 6)
    return motions, fits.ravel() + prior.log_density(motions)


def _proposals(particles: Array, rng: np.random.Generator) -> Array:
    """Differential evolution: differences between particles have the posterior's own shape."""
    islands, count, _ = particles.shape
    first, second = particles[np.arange(islands)[:, None], rng.integers(count, size=(2, islands, count))]
    share = _LONGEST_MOVE * (_SHORTEST_MOVE / _LONGEST_MOVE) ** rng.random((islands, count, 1))
    return particles + share * (first - second) + _JITTER * rng.standard_normal(particles.shape)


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
