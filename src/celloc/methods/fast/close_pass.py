"""The finish on the full-sized image: a narrow search with the coarse features, then a polish with the fine ones."""

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import rotated_covariance, sigmas, transform
from celloc.methods.base import Matches, Prior, Solution
from celloc.methods.fast.depth_input import CELL
from celloc.methods.fast.focal import focal_allowance
from celloc.methods.fast.likeness import easiest_slides
from celloc.methods.fast.look import Look, Query
from celloc.methods.fast.network import COARSE, FINE
from celloc.methods.fast.polish import Polished, polish
from celloc.methods.fast.sampler import Effort, sample_posterior
from celloc.methods.fast.tables import NATS_PER_SCORE, Tables
from celloc.methods.fast.trust import MIN_CLASH
from celloc.methods.fast.views import motion_metric, pixel_motions, useless_metres

_STILL = np.zeros(6)
_USELESS_RADIANS = np.radians(3)
_COARSE_POINTS, _COARSE_REACH_PIXELS = 300, 32
_FINE_POINTS, _FINE_REACH_PIXELS = 1500, 10
_SEARCH = Effort(1, 160, 5)
_SURROUNDING_POSES, _SURROUNDING_PIXELS = 120, 16
# The covariance's shares of the looseness of the peak and of the step from the coarse answer to the fine one, fitted
# by likelihood on the validation scenes; and an error that all points have in common, as from a real calibration.
_LOOSENESS_SHARE, _SHIFT_SHARE, _COMMON_PIXELS = 0.009, 0.08, 0.15


def close_pass(
    query: Query,
    view: Camera,
    start: Array,
    pixels: float,
    prior: Prior,
    rng: np.random.Generator,
    mirrored: bool = False,
) -> Solution:
    """Find the pose within about `pixels` of image motion from `start`."""
    look = query.look(view, start, mirrored)
    coarse_motion, evidence = _search(look, pixels, prior, rng)
    choice = look.choose(FINE, _FINE_POINTS, rng)
    tables = look.tables(choice, coarse_motion, _FINE_REACH_PIXELS)
    polished = polish(tables, coarse_motion)

    motion, metric = polished.motion, motion_metric(choice.points, view)
    shift, score = coarse_motion - motion, polished.scores.sum()
    evidence |= {
        "log_fine_score": _log(score),
        "support": score / (np.linalg.norm(polished.scores) + 1e-12),
        "log_shift": np.log1p(np.sqrt(shift @ metric @ shift)),
    }
    covariance, useless = _covariance(polished, metric, shift), useless_metres(choice.depth)
    metres, radians = sigmas(covariance)
    evidence["log_looseness"] = np.log(max(metres / useless, radians / _USELESS_RADIANS))
    evidence["log_pull"] = np.log(np.linalg.norm(polished.pulls[:, :3]) / useless + 1e-4)

    zoomed = polish(tables, motion, free_zoom=True)
    focal = focal_allowance(zoomed.zoom, _LOOSENESS_SHARE * zoomed.looseness)
    pose, covariance = look.pose(motion + focal.correction), covariance + focal.covariance
    evidence["zoom"] = zoomed.zoom

    cells = view.resized(view.width // CELL, view.height // CELL)
    region = look.search_region(prior, metric)
    slide, jump = easiest_slides(choice.points, look.cloud.inverse_depth, cells, 2 * useless, region, rng)
    evidence |= {"slide_clash": slide.clash, "jump_clash": jump.clash}
    for unseen in (each.shift for each in (slide, jump) if each.clash < MIN_CLASH):
        covariance[:3, :3] += np.outer(unseen, unseen)
    return Solution(pose, rotated_covariance(covariance, pose[:3, :3]), evidence, _matches(look, tables, motion))


def _search(look: Look, pixels: float, prior: Prior, rng: np.random.Generator) -> tuple[Array, dict[str, float]]:
    """The posterior's mean, and how its score stands out from those of the poses around it."""
    choice = look.choose(COARSE, _COARSE_POINTS, rng)
    scores, metric = look.tables(choice, _STILL, _COARSE_REACH_PIXELS).scores, motion_metric(choice.points, look.view)
    region = look.search_region(prior, metric).within(pixels, metric)
    motion = sample_posterior(lambda motions: NATS_PER_SCORE * scores(motions), region, _SEARCH, rng)[0].mean(axis=0)

    steps = rng.standard_normal((_SURROUNDING_POSES, 6))
    steps *= _SURROUNDING_PIXELS / np.linalg.norm(steps, axis=1, keepdims=True)
    score, around = float(scores(motion)), scores(motion + steps @ pixel_motions(metric))
    return motion, {
        "log_coarse_score": _log(score),
        "peak": (score - around.mean()) / (around.std() + 1e-9),
        "drop": (score - around.max()) / max(score, 0.1),
    }


def _covariance(polished: Polished, metric: Array, shift: Array) -> Array:
    unit = pixel_motions(metric)
    common = _COMMON_PIXELS**2 * unit.T @ unit
    return _LOOSENESS_SHARE * polished.looseness + _SHIFT_SHARE * np.outer(shift, shift) + common


def _matches(look: Look, tables: Tables, motion: Array) -> Matches:
    points_map, pixels = transform(look.T_map_view, tables.points), look.view.project(tables.seen(motion))
    return Matches(points_map, pixels, tables.weights, look.view, look.cloud.depth_share)


def _log(score: float) -> float:
    return float(np.log(max(score, 0.01)))
