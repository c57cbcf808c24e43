"""One step of tracking: predict, search, gate and fuse; or coast."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.poses import change_between, checked_pose
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate, Localizer, Status, guess_covariance
from celloc.tracking.belief import Belief
from celloc.tracking.search import Reach, Search
from celloc.tracking.stillness import shows_motion

NO_ODOMETRY = Trajectory(np.zeros(0, np.int64), np.zeros((0, 4, 4)))
_AUDIT_US = 2_000_000
_LOST_US = 1_000_000
_MISSES_BEFORE_DOUBT = 3
_CONFIRMATIONS, _CONFIRMATION_US = 3, 2 * WINDOW_US
_STOPPING_SPEED, _BRAKING = 0.5, 8.0
_USUAL_BLACKOUT_US = 2_000_000


@dataclass(frozen=True, eq=False)
class _Rival:
    """A place where the camera was seen against expectation. It takes over once later windows agree with it."""

    belief: Belief
    since_us: int
    sightings: int = 1
    misses: int = 0


class Follower:
    """Answers windows of events in order of time. `Tracker` feeds it from a stream, and `celloc track` from a file."""

    def __init__(
        self, localizer: Localizer, T_map_camera_guess: ArrayLike, start_us: int, init_error: tuple[float, float]
    ) -> None:
        self._localizer, self._reach = localizer, Reach()
        self.T_map_prediction = checked_pose(T_map_camera_guess, "The guess")
        """What was expected at the latest step."""
        self._t_us = self._audited_us = start_us
        self._hold(
            Belief.start(start_us, self.T_map_prediction, guess_covariance(*init_error), self._reach.speed_sigma)
        )
        self._found_yet = self._was_moving = False

    def _hold(self, belief: Belief) -> None:
        self._anchor = belief  # The last trusted pose, or the guess.
        self._belief = belief  # The same, carried on by odometry.
        self._rival: _Rival | None = None
        self._misses = self._moving_us = 0

    def step(self, window: Events, odometry: Trajectory = NO_ODOMETRY) -> Estimate:
        started = time.perf_counter()
        window.check_fits(self._localizer.camera.width, self._localizer.camera.height)
        moving, elapsed_us = shows_motion(window, self._localizer.camera), window.end_us - self._t_us
        if moving:
            self._moving_us += elapsed_us if self._was_moving else min(elapsed_us, WINDOW_US)
        self._t_us, self._was_moving = window.end_us, moving
        self._belief = self._belief.along(odometry, self._t_us)
        if self._rival:
            self._rival = replace(self._rival, belief=self._rival.belief.along(odometry, self._t_us))

        predictions = self._predictions()
        self.T_map_prediction = predictions[0].T_map_camera
        if moving:
            estimate = self._measure(window, predictions)
        else:
            estimate = self._coast(predictions, "the events show no motion: the camera is still or covered")
        self._misses += not estimate.trusted
        return replace(estimate, solve_ms=1000 * (time.perf_counter() - started))

    def _predictions(self) -> list[Belief]:
        """The likeliest first. Silence may be a stop or a blackout, and odometry may have jumped."""
        onward, has_odometry = self._belief.predicted(self._t_us), self._belief is not self._anchor
        silent_us = self._t_us - self._anchor.t_us - self._moving_us
        if not (silent_us > 0 or (has_odometry and self._misses)):
            return [onward]
        paused = self._anchor.paused(self._t_us, self._moving_us, WINDOW_US if silent_us > 0 else 0)
        blackout = self._anchor.speed > _STOPPING_SPEED and silent_us < _USUAL_BLACKOUT_US
        return [onward, paused] if has_odometry or blackout else [paused, onward]

    def _measure(self, window: Events, predictions: list[Belief]) -> Estimate:
        reason = ""
        for search in self._searches(predictions):
            found = self._localizer.localize(window, search.T_map_guess, prior_covariance=search.covariance)
            if not search.narrow:
                self._audited_us = self._t_us
            if found.trusted and found.T_map_camera is not None and not search.cut_short(found.T_map_camera):
                self._reach = self._reach.seeing(found)
                return self._weigh(found, search, predictions[0])
            reason = reason or found.reason
        return self._coast(predictions, reason or "the camera is not where it was expected")

    def _searches(self, predictions: list[Belief]) -> Iterator[Search]:
        """The searches of one step. The first that gives a trusted answer ends it."""
        reach, likeliest = self._reach, predictions[0]
        if self._rival:
            yield replace(reach.wide(self._rival.belief.predicted(self._t_us)), conclusive=False)
        if self._t_us == self._anchor.t_us:
            yield Search(likeliest, likeliest.T_map_camera, likeliest.covariance)
        elif self._lost:
            options = [*map(reach.wide, predictions), *self._long_shots(predictions)]
            yield options[self._misses % len(options)]
        elif self._misses or not reach.is_sharp(likeliest):
            yield from map(reach.wide, predictions)
            yield from self._long_shots(predictions)
        elif self._t_us - self._audited_us >= _AUDIT_US:
            # A narrow search can keep confirming its own mistake, so a wide one checks it now and then.
            yield from (reach.wide(likeliest), reach.narrow(likeliest))
        else:
            yield from (reach.narrow(likeliest), reach.wide(likeliest))

    def _long_shots(self, predictions: list[Belief]) -> Iterator[Search]:
        anchor, reach, likeliest = self._anchor, self._reach, predictions[0]
        if reach.is_sharp(likeliest):
            yield reach.narrow(likeliest)
            return
        yield reach.central(likeliest)
        if self._misses and anchor.speed < _STOPPING_SPEED + _BRAKING * (self._t_us - anchor.t_us) / 1e6:
            # Passers-by and flickering lights make events while the camera stands.
            stopped = replace(anchor, t_us=self._t_us, velocity=np.zeros(6))
            covariance = reach.usual if self._found_yet else anchor.covariance
            yield Search(stopped, anchor.T_map_camera, covariance, conclusive=False)
        if self._misses:
            rng = np.random.default_rng([self._localizer.seed, self._misses])
            yield reach.drawn(predictions[rng.integers(len(predictions))], rng)

    def _weigh(self, found: Estimate, search: Search, likeliest: Belief) -> Estimate:
        """Trust a measurement that was expected. Any other must first be seen again."""
        assert found.T_map_camera is not None and found.covariance is not None
        measured, rival = (found.T_map_camera, found.covariance), self._rival
        expected = search.belief if search.conclusive else likeliest
        if self._misses < _MISSES_BEFORE_DOUBT and (search.conclusive or rival) and expected.admits(*measured):
            return self._trust(found, self._fused(expected, *measured, afresh=not self._found_yet))

        if rival and (ahead := rival.belief.predicted(self._t_us)).admits(*measured):
            self._rival = _Rival(ahead.updated(*measured), rival.since_us, rival.sightings + 1)
        else:
            afresh = not (self._found_yet and search.belief.admits(*measured) and self._reach.covers(search.belief))
            self._rival = _Rival(self._fused(search.belief, *measured, afresh), self._t_us)
        if self._rival.sightings >= _CONFIRMATIONS and self._t_us - self._rival.since_us >= _CONFIRMATION_US:
            return self._trust(found, self._rival.belief)
        doubt = "found again" if likeliest.admits(*measured) else "the pose contradicts the prediction"
        return replace(found, status="uncertain", reason=f"{doubt}; waiting for the next windows to agree")

    def _fused(self, belief: Belief, T_map_camera: Array, covariance: Array, afresh: bool) -> Belief:
        if afresh:
            return belief.restarted(T_map_camera, covariance, self._reach.speed_sigma)
        return belief.updated(T_map_camera, covariance)

    def _trust(self, found: Estimate, belief: Belief) -> Estimate:
        self._hold(belief)
        self._found_yet = True
        return replace(found, T_map_camera=belief.T_map_camera, covariance=belief.covariance)

    def _coast(self, predictions: list[Belief], reason: str) -> Estimate:
        if rival := self._rival:
            self._rival = replace(rival, misses=rival.misses + 1) if rival.misses < _MISSES_BEFORE_DOUBT else None
        likeliest = predictions[0]
        covariance = likeliest.covariance
        if self._belief.t_us < self._t_us - _LOST_US or self._belief is self._anchor:
            # Without odometry to tell a stop from a blackout, the covariance must cover both.
            for other in predictions[1:]:
                apart = change_between(likeliest.T_map_camera, other.T_map_camera)
                covariance = covariance + other.covariance + np.outer(apart, apart)
        status: Status = "lost" if self._lost else "coasting"
        return Estimate(self._t_us, status, reason, likeliest.T_map_camera, covariance)

    @property
    def _lost(self) -> bool:
        """The events have shown something for a while, and none of it could be placed."""
        return self._moving_us > _LOST_US and self._misses >= _MISSES_BEFORE_DOUBT
