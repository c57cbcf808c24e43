"""A match's covariance, and the evidence that the judge weighs."""

import math

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import change_between, moved, rotated_covariance, sigmas, transform
from celloc.limits import WRONG_DEGREES, wrong_metres
from celloc.methods.base import Matches, Prior, Solution
from celloc.methods.fast.cost_volume import CostVolume
from celloc.methods.fast.degeneracy import MIN_VIEW_CHANGE, degeneracies
from celloc.methods.fast.encoders import DEPTH_STRIDE
from celloc.methods.fast.focal import focal_allowance
from celloc.methods.fast.local_search import LocalPeak
from celloc.methods.fast.motions import camera_points, motion_metric, motion_pixels, pixel_motions
from celloc.methods.fast.query import RenderedView
from celloc.methods.fast.refinement import Refined, refine
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.trust import MIN_LEAD
from celloc.methods.fast.wide_search import LEAST_SCORE, Finding
from celloc.methods.judge import scene_depth

_AMPLE_LEAD = 0.2
# A rendering from this share of the depth away counts for half as much as one from the answer.
_FAR_OFF_SHARE = 0.02


def with_uncertainty(
    rendered: RenderedView,
    peak: LocalPeak,
    volume: CostVolume,
    refined: Refined,
    prior: Prior,
    settings: FastSettings,
    rng: np.random.Generator,
) -> Solution:
    view, shares = rendered.view, settings.covariance
    metric = motion_metric(volume.points, view)
    shift, unit = peak.motion - refined.motion, pixel_motions(metric)
    covariance = shares.hessian_share * refined.inverse_hessian + shares.shift_share * np.outer(shift, shift)
    covariance += shares.common_pixels**2 * unit.T @ unit
    limit = wrong_metres(scene_depth(volume.points[:, 2]))
    metres, radians = sigmas(covariance)
    around = peak.surrounding_scores
    evidence = {
        "log_coarse_score": _log(peak.score),
        "peak": (peak.score - around.mean()) / (around.std() + 1e-9),
        "drop": (peak.score - around.max()) / max(peak.score, LEAST_SCORE),
        "log_fine_score": _log(refined.scores.sum()),
        "support": refined.scores.sum() / (np.linalg.norm(refined.scores) + 1e-12),
        "log_shift": np.log1p(motion_pixels(shift, metric)),
        "log_looseness": np.log(max(metres / limit, np.degrees(radians) / WRONG_DEGREES)),
        "log_pull": np.log(np.linalg.norm(refined.influences[:, :3]) / limit + 1e-4),
    }

    zoomed = refine(volume, refined.motion, free_zoom=True)
    focal = focal_allowance(zoomed.zoom, shares.hessian_share * zoomed.inverse_hessian)
    pose = rendered.pose(refined.motion + focal.correction)
    covariance += focal.covariance
    evidence["zoom"] = zoomed.zoom

    cells = view.resized(view.width // DEPTH_STRIDE, view.height // DEPTH_STRIDE)
    region = rendered.search_region(prior, metric, settings.solver.prior_widening)
    free, repeated = degeneracies(volume.points, rendered.map_features.inverse_depth, cells, 2 * limit, region, rng)
    evidence |= {"slide_clash": free.view_change, "jump_clash": repeated.view_change}
    for each in (free, repeated):
        if each.view_change < MIN_VIEW_CHANGE:
            covariance[:3, :3] += np.outer(each.shift, each.shift)
    evidence = {name: float(value) for name, value in evidence.items()}
    return Solution(
        pose, rotated_covariance(covariance, pose[:3, :3]), evidence, _matches(rendered, volume, refined.motion)
    )


def without_wide_search(solution: Solution) -> Solution:
    solution.evidence.update(wide=0.0, wide_score=0.0, lead=_AMPLE_LEAD, log_disagreement=0.0)
    return solution


def after_wide_search(found: Finding, first: Solution, second: Solution) -> Solution:
    """Blend two matches, the first rendered from the wide search's answer and the second from the first's."""
    answer = second.T_map_camera[:3, 3]
    apart = change_between(second.T_map_camera, first.T_map_camera)
    nearness = np.mean(1 / np.linalg.norm(second.matches.points_map - answer, axis=1))
    share = 1 / (2 + (math.dist(found.T_map_camera[:3, 3], answer) * nearness / _FAR_OFF_SHARE) ** 2)
    covariance = share * first.covariance + (1 - share) * (second.covariance + share * np.outer(apart, apart))
    evidence = {
        name: float(share * first.evidence[name] + (1 - share) * value) for name, value in second.evidence.items()
    }
    evidence["log_disagreement"] = math.log1p(math.sqrt(apart @ np.linalg.solve(second.covariance, apart)))
    # A rival that fits about as well is as likely to be right, so the covariance must reach it.
    to_rival = change_between(found.T_map_camera, found.T_map_rival)
    covariance += np.outer(to_rival, to_rival) * np.clip(1.5 - found.lead / MIN_LEAD, 0, 1)
    evidence.update(wide=1.0, wide_score=found.score, lead=min(found.lead, _AMPLE_LEAD))
    return Solution(moved(second.T_map_camera, share * apart), covariance, evidence, second.matches)


def _matches(rendered: RenderedView, volume: CostVolume, motion: Array) -> Matches:
    points_map = transform(rendered.T_map_view, volume.points)
    pixels = rendered.view.project(camera_points(volume.points, motion))
    return Matches(
        points_map, pixels, volume.weights, rendered.view, rendered.map_features.depth_share, reprojected=True
    )


def _log(score: float) -> float:
    return float(np.log(max(score, 0.01)))
