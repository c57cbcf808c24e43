"""A check that needs no truth: does another guess lead to the same answer?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.poses import offset_pose, pose_distance, random_offsets
from celloc.limits import is_wrong
from celloc.localizer import Localizer


@dataclass(frozen=True)
class Agreement:
    tried: int
    trusted: int
    metres: float
    """The most that a pose moved, among those that were trusted again."""
    degrees: float

    @property
    def contradicts(self) -> bool:
        return is_wrong(self.metres, self.degrees)

    def __str__(self) -> str:
        frames = "One trusted frame was" if self.tried == 1 else f"{self.tried} trusted frames were"
        solved = f"{frames} solved again from another guess"
        if not self.trusted:
            return f"{solved}, and not trusted then. Look closely at the pictures before you rely on these poses."
        moved = (
            f"{self.trusted} stayed trusted, and moved by up to {100 * self.metres:.1f} cm and {self.degrees:.2f} deg"
        )
        if self.contradicts:
            return f"{solved}: {moved}. Some trusted poses are therefore wrong: look at the pictures in report.html."
        return f"{solved}: {moved}. An error in the map or the calibration would not show in this."


def agreement(
    localizer: Localizer, answers: Sequence[tuple[Events, Array]], init_error: tuple[float, float]
) -> Agreement:
    """Solve trusted frames again, each from a new guess around its answer."""
    offsets = offset_pose(random_offsets(np.random.default_rng(localizer.seed), len(answers), *init_error))
    distances = []
    for (events, T_map_camera), offset in zip(answers, offsets, strict=True):
        again = localizer.localize(events, T_map_camera @ offset, init_error)
        if again.trusted and again.T_map_camera is not None:
            distances.append(pose_distance(T_map_camera, again.T_map_camera))
    metres, radians = np.reshape(distances, (-1, 2)).max(axis=0, initial=0)
    return Agreement(len(answers), len(distances), metres, np.degrees(radians))
