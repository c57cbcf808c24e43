"""Each frame's numbers, as the page's scripts take them."""

from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.report.plan import Plan
from celloc.report.results import Results, stacked

CARRIED = "carried"
"""The kind of a trusted frame that rests on odometry. Every other frame's kind is its status."""
# The map is matched a few times a second, and that alone is no gap.
_CARRIED_AFTER_S = 0.5
_CLOCK_ROUNDING_S = 1000
_LONGEST_PLAIN_TIME_S = 9_999


def kinds(results: Results) -> Array:
    since_confirmed_s = stacked(each.since_confirmed_s for each in results.estimates)
    return np.where(results.trusted & (since_confirmed_s > _CARRIED_AFTER_S), CARRIED, results.statuses)


def clock_origin_s(results: Results) -> int:
    """The page's times leave this out. It is round, so that their digits are the last ones of those in frames.csv."""
    start_s = int(results.t_us[0]) // 1_000_000
    return start_s - start_s % _CLOCK_ROUNDING_S if start_s > _LONGEST_PLAIN_TIME_S else 0


def columns(results: Results, plan: Plan, frames: Array) -> dict[str, Any]:
    """One list for each name, with an entry for each of these frames. A column that holds nothing is left out."""
    view = plan.view
    estimates = [results.estimates[index] for index in frames]
    positions, guessed, true = (poses[frames, :3, 3] for poses in (plan.poses, results.guesses, results.true_poses))
    looking = plan.poses[frames, :3, 2] @ view.axes.T
    velocities = stacked((each.velocity for each in estimates), np.full(6, np.nan))
    values_and_decimals = {
        "time": ((results.t_us[frames] - clock_origin_s(results) * 1_000_000) / 1e6, 4),
        "place": (view.place(positions), 3),
        "guessPlace": (np.where(results.trusted[frames, None], np.nan, view.place(guessed)), 2),
        "height": (positions @ np.abs(view.up), 3),
        "guessHeight": (np.where(results.trusted[frames], np.nan, guessed @ np.abs(view.up)), 2),
        "trueHeight": (true @ np.abs(view.up), 3),
        "heading": (np.degrees(np.arctan2(looking[:, 1], looking[:, 0])), 0),
        "ellipse": (_ellipses(results.covariances[frames, :3, :3], view.axes), 3),
        "errorCm": (100 * results.errors[frames, 0], 2),
        "errorDeg": (results.errors[frames, 1], 3),
        "sigmaCm": (100 * results.sigmas[frames, 0], 2),
        "sigmaDeg": (results.sigmas[frames, 1], 3),
        "speed": (np.linalg.norm(velocities[:, :3], axis=1), 2),
        "probability": (100 * stacked(each.probability for each in estimates), 2),
        "sinceConfirmed": (stacked(each.since_confirmed_s for each in estimates), 2),
        "solveMs": (stacked(each.solve_ms or None for each in estimates), 1),
    }
    listed = {name: _listed(*column) for name, column in values_and_decimals.items() if np.isfinite(column[0]).any()}
    return {
        **listed,
        "frame": (frames + 1).tolist(),
        "solved": results.solved[frames].astype(int).tolist(),
        "kind": kinds(results)[frames].tolist(),
    }


def _ellipses(covariances: Array, axes: Array) -> Array:
    """Two sigmas along each axis, and the tilt of the first in radians."""
    variances, directions = np.linalg.eigh(axes @ np.nan_to_num(covariances) @ axes.T)
    tilts = np.arctan2(directions[:, 1, 0], directions[:, 0, 0])
    ellipses = np.column_stack([2 * np.sqrt(np.maximum(variances, 0)), tilts])
    return np.where(np.isfinite(covariances[:, 0, :1]), ellipses, np.nan)


def _listed(values: Array, decimals: int) -> list[Any]:
    """JSON has no NaN, so a frame with one gets null."""
    known = np.isfinite(values.reshape(len(values), -1).sum(axis=1))
    return [value if is_known else None for value, is_known in zip(values.round(decimals).tolist(), known, strict=True)]
