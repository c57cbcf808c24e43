"""The `fast` method, from a prior to a pose."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from celloc.arrays import Array
from celloc.events.compensation import with_slower_turn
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
from celloc.methods.fast.uncertainty import Match, unfitted_covariance, with_uncertainty
from celloc.methods.fast.views import (
    VGA_DIAGONAL,
    gap_pixels,
    needs_patches,
    pinhole_view,
    shrinking,
    smaller_view,
    working_scale,
)
from celloc.methods.fast.wide_search import Finding, contenders, search_widely, sharpened
from celloc.methods.judge import share_of_limits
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
    """One match, if the prior is narrow. Otherwise a wide search comes first, and a second match may follow."""
    if prior.angular_velocity is not None:
        events = with_slower_turn(events, camera, prior.angular_velocity)
    query = Query(encoders, settings, events, point_map, camera)
    scale = working_scale(camera, settings)
    finest = pinhole_view(camera, scale)
    seen, _ = at_once(partial(_seen_points, point_map, finest, prior.T_map_camera), query.event_input)
    prior_pixels = _prior_pixels(seen, finest, prior)
    gap = gap_pixels(seen, finest, point_map, prior.T_map_camera)
    query.with_patches = needs_patches(gap, point_map, settings)
    factor = 1.0 if query.with_patches else shrinking(gap, settings)
    view = pinhole_view(camera, factor * scale)
    narrow_pixels = settings.solver.narrow_prior_pixels * max(1, math.hypot(finest.width, finest.height) / VGA_DIAGONAL)
    if prior_pixels <= narrow_pixels:
        # Every other window is mirrored, so that a tracker averages the two kinds of error.
        mirrored = events.end_us // WINDOW_US % 2 == 0
        only = match(query, view, prior.T_map_camera, 2 * factor * narrow_pixels, prior, rng, mirrored)
        return solution(only, query, prior, rng)

    half_size = pinhole_view(camera, scale / 2)

    def search() -> tuple[Finding, list[Array]]:
        found, starts = _starts_of_matches(query, half_size, prior, prior_pixels / 2, rng)
        query.visible_points(view, starts[0])
        return found, starts

    searched, _ = at_once(search, lambda: [query.event_features(each) for each in (half_size, view)])
    found, starts = searched
    start = starts[0]
    if len(starts) > 1:
        reach = settings.solver.after_wide_pixels
        found = decided(found, [match(query, view, start, reach, prior, rng) for start in starts])
        start = found.T_map_camera
    return solution(with_rival(_best_match(query, view, start, prior, rng), found), query, prior, rng)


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
        peak, keypoints = at_once(
            partial(search_locally, rendered, pixels, prior, settings, rng),
            partial(rendered.spread, FINE, settings.fine_points),
        )
        volume = rendered.cost_volume(keypoints, peak.motion, settings.fine_reach_pixels)
        refined = refine(volume, peak.motion)
        found = with_uncertainty(rendered, peak, volume, refined, prior, query.settings, rng)
    # All scores are lower in a larger view, at a wrong place too.
    return replace(found, evidence=found.evidence | {"log_enlargement": math.log(view.fx / query.camera.fx)})


def _starts_of_matches(
    query: Query, view: Camera, prior: Prior, prior_pixels: float, rng: np.random.Generator
) -> tuple[Finding, list[Array]]:
    """The wide search's best finding, and the poses that contend with it."""
    findings = search_widely(query, view, prior, prior_pixels, rng)
    starts = contenders(findings, query.settings.solver.wide)
    return findings[0], starts if len(starts) > 1 else [sharpened(findings[0], query, rng)]


def _best_match(query: Query, view: Camera, T_map_start: Array, prior: Prior, rng: np.random.Generator) -> Match:
    """One match if that is precise, and otherwise the mean of a plain and a mirrored one, which err differently."""
    settings = query.settings.solver
    first = match(query, view, T_map_start, settings.after_wide_pixels, prior, rng)
    is_far = math.dist(T_map_start[:3, 3], first.T_map_camera[:3, 3]) > settings.rematch_share_of_depth * first.depth
    is_weak = math.exp(first.evidence["log_fine_score"]) < settings.weak_fine_score
    next_view = smaller_view(view, query.camera, query.settings) if is_weak else view
    again = partial(match, query, next_view, first.T_map_camera, settings.after_wide_pixels, prior)
    if is_far or next_view != view:
        # Each has its own generator, so threads change no result.
        plain_rng, mirrored_rng = rng.spawn(2)
        return blended(*at_once(partial(again, plain_rng), partial(again, mirrored_rng, mirrored=True)))
    if share_of_limits(unfitted_covariance(first.terms), first.depth) < settings.second_match_share_of_limits:
        return first
    return blended(first, again(rng, mirrored=True))


def _seen_points(point_map: PointMap, view: Camera, T_map_camera: Array) -> Array:
    """A thumbnail's worth, in the camera's frame."""
    thumbnail = view.resized(view.width // _THUMBNAIL_STRIDE, view.height // _THUMBNAIL_STRIDE)
    return depth_points(visible_depth(point_map, thumbnail, T_map_camera), thumbnail)[1]


def _prior_pixels(points: Array, view: Camera, prior: Prior) -> float:
    """How far the prior's uncertainty moves the image."""
    if not len(points):
        return np.inf
    covariance = rotated_covariance(prior.covariance, prior.T_map_camera[:3, :3].T)
    return spread_pixels(covariance, motion_metric(points, view))
