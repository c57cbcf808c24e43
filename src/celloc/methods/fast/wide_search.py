"""The search of the whole prior, on a small image: for the best pose, and for the best of those that contradict it."""

from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, moved
from celloc.methods.base import NoPose, Prior
from celloc.methods.fast.look import Look, Query
from celloc.methods.fast.network import COARSE
from celloc.methods.fast.sampler import Effort, sample_posterior
from celloc.methods.fast.tables import NATS_PER_SCORE, pose_motion
from celloc.methods.fast.views import motion_metric, useless_metres

_MAX_RENDERS = 3
_SETTLED_PIXELS = 8.0
_APART_PIXELS = 8.0
_POINTS = 300
_FIRST_SEARCH, _NEAR_SEARCH, _RIVAL_SEARCH = Effort(4, 256, 8), Effort(1, 200, 5), Effort(3, 256, 8)
_MIN_STARTS, _MAX_STARTS, _PRIOR_PIXELS_PER_START = 3, 10, 15
_CONVINCING_SCORE, _CONVINCING_LEAD = 3.6, 0.05


@dataclass(frozen=True, eq=False)
class Finding:
    T_map_camera: Array
    score: float
    T_map_rival: Array
    lead: float
    """The share of the score that the rival lacks."""
    metric: Array


class _Pass:
    """The tables of one look, which reach over the whole prior."""

    def __init__(self, look: Look, prior: Prior, rng: np.random.Generator) -> None:
        self.look, self._rng = look, rng
        choice = look.choose(COARSE, _POINTS, rng)
        self.metric, self._apart_metres = motion_metric(choice.points, look.view), 1.4 * useless_metres(choice.depth)
        self._region = look.search_region(prior, self.metric)
        reach = max(24.0, 1.6 * np.sqrt(np.trace(self.metric @ self._region.covariance)))
        self.scores = look.tables(choice, self._region.mean / 2, reach).scores

    def best(self) -> tuple[Array, float]:
        return _most_likely(*sample_posterior(self._fit, self._region, _FIRST_SEARCH, self._rng))

    def best_near_the_view(self) -> tuple[Array, float]:
        near = self._region.within(_SETTLED_PIXELS, self.metric)
        motions, log_posterior = sample_posterior(self._fit, near, _NEAR_SEARCH, self._rng)
        return _most_likely(motions, log_posterior - near.log_density(motions) + self._region.log_density(motions))

    def best_apart_from(self, motion: Array) -> tuple[Array, float]:
        def fit_elsewhere(motions: Array) -> Array:
            steps = motions - motion
            pixels = np.sqrt((steps @ self.metric * steps).sum(axis=-1))
            apart = np.maximum(np.linalg.norm(steps[..., :3], axis=-1) / self._apart_metres, pixels / _APART_PIXELS)
            return self._fit(motions) - 10 * NATS_PER_SCORE * np.maximum(0, 1 - apart).astype(np.float32)

        return _most_likely(*sample_posterior(fit_elsewhere, self._region, _RIVAL_SEARCH, self._rng))

    def _fit(self, motions: Array) -> Array:
        return NATS_PER_SCORE * self.scores(motions)


def search_widely(query: Query, view: Camera, prior: Prior, prior_pixels: float, rng: np.random.Generator) -> Finding:
    """Start at the guess; while the answer is weak and has not been found twice, start again elsewhere in the prior."""
    best = _search_from(prior.T_map_camera, query, view, prior, rng)
    starts = int(np.clip(prior_pixels / _PRIOR_PIXELS_PER_START, _MIN_STARTS, _MAX_STARTS))
    # A very wide prior holds wrong poses that score well, such as the next door along, so no one answer convinces.
    convincing = _CONVINCING_SCORE if starts < 2 * _MIN_STARTS else np.inf
    for _ in range(1, starts):
        if best.score > convincing and best.lead > _CONVINCING_LEAD:
            break
        start = moved(prior.T_map_camera, 0.8 * np.linalg.cholesky(prior.covariance) @ rng.standard_normal(6))
        try:
            other = _search_from(start, query, view, prior, rng)
        except NoPose:
            continue
        step = pose_motion(invert(other.T_map_camera) @ best.T_map_camera)
        best = max(best, other, key=lambda finding: finding.score)
        if step @ best.metric @ step < (_APART_PIXELS / 2) ** 2:
            break
    return best


def _search_from(T_map_start: Array, query: Query, view: Camera, prior: Prior, rng: np.random.Generator) -> Finding:
    current = _Pass(query.look(view, T_map_start), prior, rng)
    motion, _ = current.best()
    for _ in range(_MAX_RENDERS):
        current = _Pass(query.look(view, current.look.pose(motion)), prior, rng)
        near = current.best_near_the_view()
        far = current.best_apart_from(near[0])
        (motion, _), (rival, _) = (near, far) if near[1] >= far[1] else (far, near)
        if near[1] >= far[1] and motion @ current.metric @ motion < _SETTLED_PIXELS**2:
            break
    score, second = current.scores(np.array([motion, rival])).tolist()
    lead = (score - second) / max(score, 0.1)
    return Finding(current.look.pose(motion), score, current.look.pose(rival), lead, current.metric)


def _most_likely(motions: Array, log_posterior: Array) -> tuple[Array, float]:
    return motions[log_posterior.argmax()], float(log_posterior.max())
