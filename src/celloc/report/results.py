"""A run's frames, compared with the truth once, for the files, the summary and the page alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.poses import invert, transform
from celloc.geometry.trajectory import Trajectory
from celloc.limits import WRONG_DEGREES, wrong_metres
from celloc.localizer import Estimate
from celloc.metrics import Score, error_sizes, error_vectors, score

_MAX_SUPPORT_POINTS = 300
_NO_POSE = np.full((4, 4), np.nan)
_NO_COVARIANCE = np.full((6, 6), np.nan)


@dataclass(frozen=True, eq=False)
class Frame:
    """An estimate, with what it was made from."""

    estimate: Estimate
    T_map_guess: Array | None = None
    """A track has none."""
    events: Events | None = None
    read_ms: float = 0.0
    support: Array | None = None
    """What `light` keeps of the matches: rows of x, y, z in the camera, and a weight from 0 to 1."""

    def light(self) -> "Frame":
        """Small enough to keep for every frame of a long run: without the events and the matches."""
        if self.estimate.matches is None:
            return replace(self, events=None)
        return replace(self, estimate=replace(self.estimate, matches=None), events=None, support=self._support())

    def _support(self) -> Array | None:
        matches = self.estimate.matches
        pose = self.estimate.T_map_camera
        if matches is None or pose is None or not np.isfinite(matches.weights).any():
            return None
        usable = np.flatnonzero(np.isfinite(matches.weights))
        usable = usable[:: len(usable) // _MAX_SUPPORT_POINTS + 1]
        weights = matches.weights[usable]
        heavy = max(np.quantile(weights, 0.98), np.finfo(np.float32).tiny)
        points = transform(invert(pose), matches.points_map[usable])
        return np.column_stack([points, np.clip(weights / heavy, 0, 1)]).astype(np.float16)


class Results:
    """Light frames in order of time, and their numbers as columns, which are NaN where nothing is known.

    `planned` is the number of frames that an interrupted run would have made.
    """

    def __init__(self, frames: Sequence[Frame], truth: Trajectory | None = None, planned: int | None = None) -> None:
        self.frames = sorted(frames, key=lambda frame: frame.estimate.t_us)
        self.truth = truth
        self.planned = planned
        self.estimates = [frame.estimate for frame in self.frames]
        self.t_us = np.array([each.t_us for each in self.estimates], np.int64)
        self.statuses = np.array([each.status for each in self.estimates], str)
        self.trusted = self.statuses == "ok"
        self.poses = stacked((each.T_map_camera for each in self.estimates), _NO_POSE)
        self.guesses = stacked((frame.T_map_guess for frame in self.frames), _NO_POSE)
        self.covariances = stacked((each.covariance for each in self.estimates), _NO_COVARIANCE)
        self.solved = np.isfinite(self.poses[:, 0, 0])
        variances = self.covariances.diagonal(axis1=1, axis2=2).reshape(-1, 2, 3).sum(axis=2)
        self.sigmas = np.sqrt(variances) * [1, np.degrees(1)]
        """Metres and degrees, as are `errors`."""
        self.limits_m = stacked(wrong_metres(each.depth_m or np.inf) for each in self.estimates)
        """The error in position past which each pose is wrong, which is less among near things."""
        self.true_poses = stacked([None] * len(self), _NO_POSE)
        self.errors = np.full((len(self), 2), np.nan)
        self.score: Score | None = None
        """Of the trusted poses, over the frames that the truth covers; the other frames count as misses."""
        if truth is not None:
            self._compare(truth)
        self.compared = np.isfinite(self.errors[:, 0])

    def __len__(self) -> int:
        return len(self.frames)

    def trusted_poses(self) -> Trajectory:
        return Trajectory(self.t_us[self.trusted], self.poses[self.trusted])

    def badness(self) -> Array:
        """Each frame's error as a share of what counts as wrong; without any errors, its sigma."""
        measure = self.errors if self.compared.any() else self.sigmas
        return np.maximum(measure[:, 0] / self.limits_m, measure[:, 1] / WRONG_DEGREES)

    def worst(self, among: Array) -> int | None:
        """The frame with the greatest badness in a mask, if any has one."""
        badness = np.where(among, self.badness(), np.nan)
        return None if np.isnan(badness).all() else int(np.nanargmax(badness))

    def _compare(self, truth: Trajectory) -> None:
        covered = truth.covers(self.t_us)
        if not covered.any():
            return
        self.true_poses[covered] = truth.at(self.t_us[covered])
        found = [self.estimates[index].T_map_camera for index in np.flatnonzero(covered)]
        vectors = error_vectors(self.true_poses[covered], found)
        self.errors[covered] = np.where(self.solved[covered, None], error_sizes(vectors), np.nan)
        self.score = score([np.where(self.trusted[covered, None, None], vectors, np.inf)])


def stacked(values: Iterable[Array | float | None], missing: Array | float = np.nan) -> Array:
    """One float64 array of values that all have the shape of `missing`, which stands in for None."""
    filled = [missing if value is None else value for value in values]
    return np.array(filled, np.float64).reshape(-1, *np.shape(missing))
