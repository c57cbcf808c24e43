"""A match's covariance, and the evidence that the judge weighs."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import both_axes, rotated_covariance, sigmas, transform
from celloc.limits import WRONG_DEGREES, wrong_metres
from celloc.methods.base import Matches, Prior
from celloc.methods.fast.cost_volume import CostVolume
from celloc.methods.fast.degeneracy import MIN_VIEW_CHANGE, degeneracies
from celloc.methods.fast.encoders import DEPTH_STRIDE
from celloc.methods.fast.groups import image_regions, possible_objects
from celloc.methods.fast.local_search import LocalPeak
from celloc.methods.fast.motions import camera_points, motion_metric, motion_pixels, pixel_motions
from celloc.methods.fast.query import RenderedView
from celloc.methods.fast.refinement import Refined, refine
from celloc.methods.fast.sampler import Gaussian
from celloc.methods.fast.settings import CovarianceSettings, FastSettings
from celloc.methods.fast.wide_search import LEAST_SCORE
from celloc.methods.intrinsics import IntrinsicsFit
from celloc.methods.judge import scene_depth
from celloc.methods.threads import at_once


@dataclass(frozen=True, eq=False)
class Match:
    T_map_camera: Array
    terms: dict[str, Array]
    """Of the covariance, in the map's axes. Those that `CovarianceSettings` names are yet to be scaled by it."""
    evidence: dict[str, float]
    points: Matches
    intrinsics: IntrinsicsFit
    depth: float


def covariance_of(terms: dict[str, Array], evidence: dict[str, float], settings: CovarianceSettings) -> Array:
    return _weighted_sum(terms, settings.shares(math.exp(evidence["log_fine_score"])))


def unfitted_covariance(terms: dict[str, Array]) -> Array:
    """Evidence goes by this, whatever the model's shares are, so that they and the judge are fitted in one pass."""
    return _weighted_sum(terms, CovarianceSettings().shares(fine_score=1.0))


def _weighted_sum(terms: dict[str, Array], shares: dict[str, float]) -> Array:
    return np.sum([shares.get(name, 1.0) * term for name, term in terms.items()], axis=0)


def with_uncertainty(
    rendered: RenderedView,
    peak: LocalPeak,
    volume: CostVolume,
    refined: Refined,
    prior: Prior,
    settings: FastSettings,
    rng: np.random.Generator,
) -> Match:
    view = rendered.view
    metric = motion_metric(volume.points, view)
    depth = scene_depth(volume.points[:, 2])
    pixels = view.project(camera_points(volume.points, refined.motion))
    regions = image_regions(pixels, view)

    region = rendered.search_region(prior, metric, settings.solver.prior_widening)
    (terms, free), (degeneracy, view_changes) = at_once(
        lambda: (
            _terms(peak, volume, refined, regions, metric, rng),
            refine(volume, refined.motion, free_intrinsics=True),
        ),
        partial(_degeneracy, rendered, volume.points, depth, region, *rng.spawn(1)),
    )
    evidence = _evidence(peak, refined, regions, metric, unfitted_covariance(terms), depth)
    terms["degeneracy"] = degeneracy

    joint = free.inverse_hessian()
    motion_per_error = np.linalg.solve(joint[6:, 6:], joint[6:, :6]).T
    # A motion moves the map, so the camera changes the opposite way.
    pose_per_error = -both_axes(rendered.T_map_view[:3, :3]) @ motion_per_error
    fit = IntrinsicsFit(free.intrinsics_error, settings.covariance.intrinsics_share * joint[6:, 6:], pose_per_error)
    corrected_for, error_left = fit.allowance()
    terms["intrinsics"] = motion_per_error @ error_left @ motion_per_error.T

    pose = rendered.pose(refined.motion + motion_per_error @ corrected_for)
    terms = {name: rotated_covariance(term, pose[:3, :3]) for name, term in terms.items()}
    points_map = transform(rendered.T_map_view, volume.points)
    points = Matches(points_map, pixels, volume.weights, view, rendered.map_features.depth_share, reprojected=True)
    return Match(pose, terms, evidence | view_changes, points, fit, depth)


def _terms(
    peak: LocalPeak, volume: CostVolume, refined: Refined, regions: Array, metric: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """As `CovarianceSettings` describes them."""
    without_each_object = refined.inverse_hessian(left_out=possible_objects(volume.points, rng))
    loosest = np.trace(without_each_object[:, :3, :3], axis1=1, axis2=2).argmax()
    influences = refined.influences(regions)
    shift = peak.motion - refined.motion
    unit = pixel_motions(metric)
    return {
        "hessian": refined.inverse_hessian(),
        "object": without_each_object[loosest],
        "scatter": influences.T @ influences,
        "shift": np.outer(shift, shift),
        "common": unit.T @ unit,
    }


def _evidence(
    peak: LocalPeak, refined: Refined, regions: Array, metric: Array, covariance: Array, depth: float
) -> dict[str, float]:
    around = peak.surrounding_scores
    scores = regions @ refined.derivatives.scores
    metres, radians = sigmas(covariance)
    evidence = {
        "log_coarse_score": _log(peak.score),
        "peak": (peak.score - around.mean()) / (around.std() + 1e-9),
        "drop": (peak.score - around.max()) / max(peak.score, LEAST_SCORE),
        "log_fine_score": _log(scores.sum()),
        "support": scores.sum() / (np.linalg.norm(scores) + 1e-12),
        "log_shift": np.log1p(motion_pixels(peak.motion - refined.motion, metric)),
        "log_looseness": np.log(max(metres / wrong_metres(depth), np.degrees(radians) / WRONG_DEGREES)),
        "log_pull": np.log(np.linalg.norm(refined.influences(regions)[:, :3]) / wrong_metres(depth) + 1e-4),
    }
    return {name: float(value) for name, value in evidence.items()}


def _degeneracy(
    rendered: RenderedView, points: Array, depth: float, region: Gaussian, rng: np.random.Generator
) -> tuple[Array, dict[str, float]]:
    """A covariance that reaches along each shift that the view cannot show, and the evidence of them."""
    cells = rendered.view.resized(rendered.view.width // DEPTH_STRIDE, rendered.view.height // DEPTH_STRIDE)
    metres = 2 * wrong_metres(depth)
    free, repeated = degeneracies(points, rendered.map_features.inverse_depth, cells, metres, region, rng)
    covariance = np.zeros((6, 6))
    for each in (free, repeated):
        if each.view_change < MIN_VIEW_CHANGE:
            covariance[:3, :3] += np.outer(each.shift, each.shift)
    return covariance, {"slide_clash": float(free.view_change), "jump_clash": float(repeated.view_change)}


def _log(score: float) -> float:
    return float(np.log(max(score, 0.01)))
