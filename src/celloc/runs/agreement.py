"""A check that needs no truth: does another guess lead to the same answer?"""

from collections.abc import Sequence

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.poses import offset_pose, pose_distance, random_offsets
from celloc.localizer import Localizer
from celloc.report.sampling import Allowance


def agreement(
    localizer: Localizer, answers: Sequence[tuple[Events, Array]], init_error: tuple[float, float], allowance: Allowance
) -> str:
    """Solve trusted frames again, one at least and more while there is time, and say how far their poses moved."""
    offsets = offset_pose(random_offsets(np.random.default_rng(localizer.seed), len(answers), *init_error))
    distances, tried = [], 0
    for (events, T_map_camera), offset in zip(answers, offsets, strict=True):
        with allowance.spending():
            again = localizer.localize(events, T_map_camera @ offset, init_error)
        tried += 1
        if again.trusted and again.T_map_camera is not None:
            distances.append(pose_distance(T_map_camera, again.T_map_camera))
        if not allowance.covers(again.solve_ms / 1000):
            break
    counts = f"Trusted frames solved again from other guesses: {tried}. Trusted again: {len(distances)}"
    if not distances:
        return f"{counts}. Look closely at the pictures before you rely on these poses."
    metres, radians = np.max(distances, axis=0)
    return (
        f"{counts}, at most {100 * metres:.1f} cm and {np.degrees(radians):.2f} deg from the first answer. "
        "An error in the map or the calibration would not show in this."
    )
