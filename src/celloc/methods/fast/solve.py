"""The `fast` method, from a prior to a pose."""

import math
from functools import partial

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import rotated_covariance
from celloc.maps.occlusion import visible_depth
from celloc.maps.point_map import PointMap
from celloc.maps.render import depth_points
from celloc.methods.base import Prior, Solution
from celloc.methods.fast.encoders import FINE, Encoders
from celloc.methods.fast.local_search import search_locally
from celloc.methods.fast.motions import motion_metric, spread_pixels
from celloc.methods.fast.query import Query
from celloc.methods.fast.refinement import refine
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.solution import blended, decided, solution, with_rival
from celloc.methods.fast.uncertainty import Match, with_uncertainty
from celloc.methods.fast.views import pinhole_view, working_scale
from celloc.methods.fast.wide_search import contenders, search_widely, sharpened
from celloc.methods.threads import at_once, serial_blas

_THUMBNAIL_STRIDE = 16


@serial_blas
def solve(
    encoders: Encoders,
    settings: FastSettings,
    events: Events,
    point_map: PointMap,
    camera: Camera,
    prior: Prior,
    rng: np.random.Generator,
) -> Solution:
    """One match, if the prior is narrow. Otherwise a wide search, then two matches that err differently."""
    query = Query(encoders, settings, events, point_map, camera)
    scale = working_scale(camera, settings)
    view = pinhole_view(camera, scale)
    prior_pixels = _prior_pixels(point_map, view, prior)
    if prior_pixels <= settings.solver.narrow_prior_pixels:
        # Every other window is mirrored, so that a tracker averages the two kinds of error.
        mirrored = events.end_us // WINDOW_US % 2 == 0
        reach = 2 * settings.solver.narrow_prior_pixels
        return solution(match(query, view, prior.T_map_camera, reach, prior, rng, mirrored), query, prior, rng)

    # A second core meanwhile encodes the events for the matches.
    findings, _ = at_once(
        partial(search_widely, query, pinhole_view(camera, scale / 2), prior, prior_pixels / 2, rng),
        lambda: [query.event_features(view, mirrored) for mirrored in (False, True)],
    )
    found = findings[0]
    starts = contenders(findings, settings.solver.wide)
    if len(starts) > 1:
        reach = settings.solver.after_wide_pixels
        found = decided(found, [match(query, view, start, reach, prior, rng) for start in starts])
    start = found.T_map_camera if len(starts) > 1 else sharpened(found, query, rng)
    both = _match_both_ways(query, view, start, prior, rng)
    if math.dist(start[:3, 3], both.T_map_camera[:3, 3]) > settings.solver.rematch_share_of_depth * both.depth:
        both = _match_both_ways(query, view, both.T_map_camera, prior, rng)
    return solution(with_rival(both, found), query, prior, rng)


def match(
    query: Query,
    view: Camera,
    T_map_start: Array,
    pixels: float,
    prior: Prior,
    rng: np.random.Generator,
    mirrored: bool = False,
) -> Match:
    """Render and encode, search within about `pixels` of image motion, refine, and find the covariance."""
    settings = query.settings.solver
    rendered = query.render(view, T_map_start, mirrored)
    with query.solving():
        peak = search_locally(rendered, pixels, prior, settings, rng)
        keypoints = rendered.select(FINE, settings.fine_points, rng)
        volume = rendered.cost_volume(keypoints, peak.motion, settings.fine_reach_pixels)
        refined = refine(volume, peak.motion)
        return with_uncertainty(rendered, peak, volume, refined, prior, query.settings, rng)


def _match_both_ways(query: Query, view: Camera, T_map_start: Array, prior: Prior, rng: np.random.Generator) -> Match:
    """Plain and mirrored, side by side. Each has its own generator, so threads change no result."""
    near = partial(match, query, view, T_map_start, query.settings.solver.after_wide_pixels, prior)
    plain_rng, mirrored_rng = rng.spawn(2)
    return blended(*at_once(partial(near, plain_rng), partial(near, mirrored_rng, mirrored=True)))


def _prior_pixels(point_map: PointMap, view: Camera, prior: Prior) -> float:
    """How far the prior's uncertainty moves the image."""
    thumbnail = view.resized(view.width // _THUMBNAIL_STRIDE, view.height // _THUMBNAIL_STRIDE)
    _, points = depth_points(visible_depth(point_map, thumbnail, prior.T_map_camera), thumbnail)
    if not len(points):
        return np.inf
    covariance = rotated_covariance(prior.covariance, prior.T_map_camera[:3, :3].T)
    return spread_pixels(covariance, motion_metric(points, view))
