"""The search of the whole prior, on a small image: for the best pose, and for the best of those that contradict it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, moved, sigmas
from celloc.limits import wrong_metres
from celloc.methods.base import NothingInView, Prior
from celloc.methods.fast.encoders import COARSE, FINE
from celloc.methods.fast.motions import motion_metric, motion_pixels, pose_motion, spread_pixels
from celloc.methods.fast.query import Query, RenderedView
from celloc.methods.fast.refinement import refine
from celloc.methods.fast.sampler import sample_posterior
from celloc.methods.fast.settings import SolverSettings, WideSearchSettings
from celloc.methods.judge import scene_depth

LEAST_SCORE = 0.1
"""Differences of scores are taken as shares of the better score, or of this."""

_LEAST_REACH_PIXELS = 24.0
_REACH_IN_PRIOR_SPREADS = 1.6
_RIVAL_IN_WRONG_METRES = 1.4
# In scores, for a rival that lies on the answer itself.
_NEARNESS_PENALTY = 10
# Further starts are at these corners of the prior's position, in sigmas: each is far from those before it.
_CORNERS = np.array(
    [(1, 1, 1), (-1, -1, 1), (-1, 1, -1), (1, -1, -1), (-1, -1, -1), (1, 1, -1), (1, -1, 1), (-1, 1, 1)]
)
_RESTART_TURN_SIGMAS = 0.8


@dataclass(frozen=True, eq=False)
class Finding:
    T_map_camera: Array
    score: float
    T_map_rival: Array
    lead: float
    """The share of the score that the rival lacks."""
    metric: Array
    depth: float
    rendered: RenderedView
    """The last rendering."""
    renders: int
    scatter: Array = field(default_factory=lambda: np.zeros((6, 6)))
    """Of the contenders about the answer, if there were any."""


class Mode(NamedTuple):
    motion: Array
    log_posterior: float


class Posterior:
    """Over the whole prior, as one rendering shows it."""

    def __init__(
        self, rendered: RenderedView, prior: Prior, settings: SolverSettings, rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._settings = settings.wide
        self._nats_per_score = settings.nats_per_score
        keypoints = rendered.select(COARSE, self._settings.points, rng)
        self.metric = motion_metric(keypoints.points, rendered.view)
        self.depth = scene_depth(keypoints.points[:, 2])
        self._rival_metres = _RIVAL_IN_WRONG_METRES * wrong_metres(self.depth)
        self._region = rendered.search_region(prior, self.metric, settings.prior_widening)
        reach = max(_LEAST_REACH_PIXELS, _REACH_IN_PRIOR_SPREADS * spread_pixels(self._region.covariance, self.metric))
        self.scores = rendered.cost_volume(keypoints, self._region.mean / 2, reach).scores

    def best(self) -> Mode:
        return _most_likely(*sample_posterior(self._log_likelihood, self._region, self._settings.first, self._rng))

    def best_near_the_view(self) -> Mode:
        near = self._region.within(self._settings.settled_pixels, self.metric)
        motions, log_posterior = sample_posterior(self._log_likelihood, near, self._settings.near, self._rng)
        return _most_likely(motions, log_posterior - near.log_density(motions) + self._region.log_density(motions))

    def best_apart_from(self, motion: Array) -> Mode:
        def elsewhere(motions: Array) -> Array:
            steps = motions - motion
            by_position = np.linalg.norm(steps[..., :3], axis=-1) / self._rival_metres
            by_image = motion_pixels(steps, self.metric) / self._settings.rival_pixels
            nearness = np.maximum(0, 1 - np.maximum(by_position, by_image)).astype(np.float32)
            return self._log_likelihood(motions) - _NEARNESS_PENALTY * self._nats_per_score * nearness

        return _most_likely(*sample_posterior(elsewhere, self._region, self._settings.rival, self._rng))

    def _log_likelihood(self, motions: Array) -> Array:
        return self._nats_per_score * self.scores(motions)


def search_widely(
    query: Query, view: Camera, prior: Prior, prior_pixels: float, rng: np.random.Generator
) -> list[Finding]:
    """Start at the guess; while the answer is weak and has not been found twice, start again elsewhere in the prior.

    Gives what each start found, the best first.
    """
    settings = query.settings.solver.wide
    starts = int(np.clip(prior_pixels / settings.prior_pixels_per_start, settings.min_starts, settings.max_starts))
    # A very wide prior holds wrong poses that score well, such as the next door along, so no one answer convinces.
    convincing_score = settings.convincing_score if starts < 2 * settings.min_starts else np.inf
    at_first_sight = convincing_score if settings.first_rendering_may_convince else np.inf
    best = _search_from(prior.T_map_camera, query, view, prior, rng, at_first_sight)
    findings = [best]
    view_changes = _view_may_change(prior, best.depth, settings)
    if view_changes:
        starts = max(starts, 1 + len(_CORNERS))
    # A search that keeps moving has no match to settle on. This bounds what it costs.
    renders_left = starts * settings.renders_per_start - best.renders
    for corner in np.resize(_CORNERS, (starts - 1, 3)):
        if renders_left <= 0 or (best.score > convincing_score and best.lead > settings.convincing_lead):
            break
        offset = np.linalg.cholesky(prior.covariance) @ np.append(corner, _RESTART_TURN_SIGMAS * rng.standard_normal(3))
        try:
            other = _search_from(moved(prior.T_map_camera, offset), query, view, prior, rng)
        except NothingInView:
            continue
        findings.append(other)
        renders_left -= other.renders
        step = pose_motion(invert(other.T_map_camera) @ best.T_map_camera)
        best = max(best, other, key=lambda finding: finding.score)
        found_twice = motion_pixels(step, best.metric) < settings.rival_pixels / 2
        # Where the view changes much, two starts that are both far from the truth can agree on a weak answer.
        if found_twice and (best.score > settings.convincing_score or not view_changes):
            break
    return sorted(findings, key=lambda finding: -finding.score)


def contenders(findings: list[Finding], settings: WideSearchSettings) -> list[Array]:
    """The best pose, and any others that the small image cannot tell from it by their scores."""
    best = findings[0]
    scored = [(each.score, each.T_map_camera) for each in findings[1:]]
    scored.append((best.score * (1 - best.lead), best.T_map_rival))
    poses = [best.T_map_camera]
    for score, pose in sorted(scored, key=lambda pair: -pair[0]):
        steps = np.array([pose_motion(invert(pose) @ other) for other in poses])
        is_new = pose is best.T_map_rival or motion_pixels(steps, best.metric).min() > settings.rival_pixels / 2
        if is_new and score > (1 - settings.contending_share) * best.score:
            poses.append(pose)
    return poses[: settings.max_contenders]


def sharpened(found: Finding, query: Query, rng: np.random.Generator) -> Array:
    """The pose after a refinement on the small image, so that the full-sized one is rendered nearer to the truth."""
    settings = query.settings.solver
    with query.solving():
        motion = found.rendered.motion(found.T_map_camera)
        keypoints = found.rendered.select(FINE, settings.wide.fine_points, rng)
        volume = found.rendered.cost_volume(keypoints, motion, settings.fine_reach_pixels)
        return found.rendered.pose(refine(volume, motion).motion)


def _search_from(
    T_map_start: Array, query: Query, view: Camera, prior: Prior, rng: np.random.Generator, enough_score: float = np.inf
) -> Finding:
    """The map is rendered again at the best pose, unless that has `enough_score` and a clear lead."""
    settings = query.settings.solver
    rendered = query.render(view, T_map_start)
    with query.solving():
        posterior = Posterior(rendered, prior, settings, rng)
        best = posterior.best()
        if posterior.scores(best.motion) > enough_score and not _view_may_change(prior, posterior.depth, settings.wide):
            found = _finding(rendered, posterior, best, posterior.best_apart_from(best.motion), renders=1)
            if found.lead > settings.wide.convincing_lead:
                return found
    renders = 1
    settled = False
    while not settled and renders <= settings.wide.max_renders:
        rendered = query.render(view, rendered.pose(best.motion))
        renders += 1
        with query.solving():
            posterior = Posterior(rendered, prior, settings, rng)
            near = posterior.best_near_the_view()
            far = posterior.best_apart_from(near.motion)
        best, rival = (near, far) if near.log_posterior >= far.log_posterior else (far, near)
        settled = best is near and float(motion_pixels(best.motion, posterior.metric)) < settings.wide.settled_pixels
    return _finding(rendered, posterior, best, rival, renders)


def _finding(rendered: RenderedView, posterior: Posterior, best: Mode, rival: Mode, renders: int) -> Finding:
    score, rival_score = posterior.scores(np.array([best.motion, rival.motion])).tolist()
    lead = (score - rival_score) / max(score, LEAST_SCORE)
    T_map_rival = rendered.pose(rival.motion)
    return Finding(
        rendered.pose(best.motion), score, T_map_rival, lead, posterior.metric, posterior.depth, rendered, renders
    )


def _view_may_change(prior: Prior, depth: float, settings: WideSearchSettings) -> bool:
    return sigmas(prior.covariance)[0] > settings.changed_view_share_of_depth * depth


def _most_likely(motions: Array, log_posterior: Array) -> Mode:
    return Mode(motions[log_posterior.argmax()], float(log_posterior.max()))
