"""From a prior to a pose: a wide search if the prior needs one, then one or two close passes."""

import math

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.geometry.camera import Camera
from celloc.geometry.poses import change_between, moved, rotated_covariance
from celloc.maps.render import depth_points, render
from celloc.methods.base import Prior, Solution
from celloc.methods.fast.close_pass import close_pass
from celloc.methods.fast.look import Query
from celloc.methods.fast.trust import MIN_LEAD
from celloc.methods.fast.views import motion_metric, pinhole_view
from celloc.methods.fast.wide_search import search_widely

# A prior that moves the image by less than this needs no wide search.
_NARROW_PIXELS = 18.0
_AFTER_WIDE_PIXELS = 10.0
_AMPLE_LEAD = 0.2
# A rendering from this share of the depth away counts for half as much as one from the answer.
_FAR_OFF_SHARE = 0.02


def solve(query: Query, scale: float, prior: Prior, rng: np.random.Generator) -> Solution:
    view = pinhole_view(query.camera, scale)
    spread = _prior_pixels(query, view, prior)
    if spread <= _NARROW_PIXELS:
        # Every other window is mirrored, so that a tracker's filter averages the two kinds of error.
        mirrored = query.events.end_us // WINDOW_US % 2 == 0
        fix = close_pass(query, view, prior.T_map_camera, 2 * _NARROW_PIXELS, prior, rng, mirrored)
        covariance, evidence = (
            fix.covariance,
            {"wide": 0.0, "wide_score": 0.0, "lead": _AMPLE_LEAD, "log_disagreement": 0.0},
        )
    else:
        found = search_widely(query, pinhole_view(query.camera, scale / 2), prior, spread / 2, rng)
        first = close_pass(query, view, found.T_map_camera, _AFTER_WIDE_PIXELS, prior, rng)
        second = close_pass(query, view, first.T_map_camera, _AFTER_WIDE_PIXELS, prior, rng, mirrored=True)
        fix = _blended(first, second, found.T_map_camera)
        # A rival that fits about as well is as likely to be right, so the covariance must reach it.
        apart = change_between(found.T_map_camera, found.T_map_rival)
        covariance = fix.covariance + np.outer(apart, apart) * np.clip(1.5 - found.lead / MIN_LEAD, 0, 1)
        evidence = {"wide": 1.0, "wide_score": found.score, "lead": min(found.lead, _AMPLE_LEAD)}
    evidence = {name: float(value) for name, value in (evidence | fix.evidence).items()}
    query.stopwatch.lap("solver")
    return Solution(fix.T_map_camera, covariance, evidence, fix.matches, query.stopwatch.stage_ms)


def _blended(first: Solution, second: Solution, T_map_first_view: Array) -> Solution:
    assert second.matches is not None
    answer, apart = second.T_map_camera[:3, 3], change_between(second.T_map_camera, first.T_map_camera)
    nearness = np.mean(1 / np.linalg.norm(second.matches.points_map - answer, axis=1))
    share = 1 / (2 + (math.dist(T_map_first_view[:3, 3], answer) * nearness / _FAR_OFF_SHARE) ** 2)
    covariance = share * first.covariance + (1 - share) * (second.covariance + share * np.outer(apart, apart))
    evidence = {name: share * first.evidence[name] + (1 - share) * value for name, value in second.evidence.items()}
    evidence["log_disagreement"] = math.log1p(math.sqrt(apart @ np.linalg.solve(second.covariance, apart)))
    return Solution(moved(second.T_map_camera, share * apart), covariance, evidence, second.matches)


def _prior_pixels(query: Query, view: Camera, prior: Prior) -> float:
    """How far the prior's uncertainty moves the image."""
    small = view.resized(view.width // 16, view.height // 16)
    points = depth_points(render(query.point_map, small, prior.T_map_camera).depth, small)[1]
    if not len(points):
        return np.inf
    covariance = rotated_covariance(prior.covariance, prior.T_map_camera[:3, :3].T)
    return float(np.sqrt(np.trace(motion_metric(points, view) @ covariance)))
