"""The two ways to answer a recording: once for each guess, or step by step from the first."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.localizer import Estimate, Localizer
from celloc.runs.inputs import Inputs
from celloc.runs.settings import TrackSettings
from celloc.tracking.follower import NO_ODOMETRY, Follower
from celloc.tracking.schedule import Schedule

# A camera that stands still may record nothing, but after this long the clocks more likely disagree.
_MAX_WAIT_US = 600_000_000
_MAX_STEPS = 10_000_000


@dataclass(frozen=True, eq=False)
class Frame:
    """One answer, with what it was made from. It is large, so keep only a few."""

    estimate: Estimate
    T_map_guess: Array
    """When tracking, the prediction."""
    events: Events
    read_ms: float


class EachGuess:
    command = "localize"

    def __init__(self, inputs: Inputs) -> None:
        if not inputs.records(inputs.guesses.t_us).any():
            raise inputs.outside(inputs.settings.init, inputs.guesses.t_us)
        self.inputs, self.count = inputs, len(inputs.guesses)
        self.notes: list[str] = []

    def frames(self, localizer: Localizer) -> Iterator[Frame]:
        inputs = self.inputs
        for t_us, guess in zip(inputs.guesses.t_us.tolist(), inputs.guesses.poses, strict=True):
            if inputs.records(t_us):
                events, read_ms = _timed_window(inputs, t_us)
                yield Frame(localizer.localize(events, guess, inputs.settings.init_error), guess, events, read_ms)
            else:
                failure = Estimate(t_us, "failed", "the guess's time is outside the recording")
                yield Frame(failure, guess, Events.concatenate([], t_us), 0.0)


class FromFirstGuess:
    command = "track"

    def __init__(self, inputs: Inputs, settings: TrackSettings) -> None:
        t_us = inputs.guesses.t_us
        wait_us = inputs.first_us - int(t_us[0])
        if len(t_us) > 1 and t_us[-1] < inputs.first_us:
            raise inputs.outside(settings.init, t_us)
        if t_us[0] > inputs.end_us or wait_us > _MAX_WAIT_US:
            raise inputs.outside(settings.init, t_us[:1])
        self.inputs, self._schedule = inputs, Schedule(int(t_us[0]), settings.rate)
        self._odometry = inputs.poses_during(settings.odometry) or NO_ODOMETRY
        self.count = self._schedule.count_until(inputs.end_us)
        if self.count > _MAX_STEPS:
            raise InputError(
                f"{settings.events}: it lasts {(inputs.end_us - inputs.first_us) / 3.6e9:,.1f} hours, which makes more "
                f"than {_MAX_STEPS:,} steps. Check the unit of its times with celloc inspect, or lower --rate."
            )
        early = (
            f"The first guess is {wait_us / 1e6:.1f} s before the first event. If the camera moved then, start later."
        )
        self.notes = [early] if wait_us > 1_000_000 else []

    def frames(self, localizer: Localizer) -> Iterator[Frame]:
        inputs = self.inputs
        follower = Follower(localizer, inputs.guesses.poses[0], self._schedule.start_us, inputs.settings.init_error)
        for step in range(self.count):
            events, read_ms = _timed_window(inputs, self._schedule.time_of(step))
            estimate = follower.step(events, self._odometry)
            yield Frame(estimate, follower.T_map_prediction, events, read_ms)


def _timed_window(inputs: Inputs, end_us: int) -> tuple[Events, float]:
    started = time.perf_counter()
    return inputs.window(end_us), 1000 * (time.perf_counter() - started)
