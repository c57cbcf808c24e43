"""`celloc track` in Python: step by step from the first guess."""

from collections.abc import Iterator

from celloc.errors import InputError
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Localizer
from celloc.runs.inputs import Inputs
from celloc.runs.job import Frame, Job
from celloc.runs.pipeline import OnFrame, Outcome, run_job
from celloc.runs.settings import TrackSettings
from celloc.runs.start import read_guesses
from celloc.tracking.follower import NO_ODOMETRY, Follower
from celloc.tracking.schedule import Schedule

# A camera that stands still may record nothing, but after this long the clocks more likely disagree.
_MAX_WAIT_US = 600_000_000
_MAX_STEPS = 10_000_000


def track_files(settings: TrackSettings, on_frame: OnFrame | None = None) -> Outcome:
    """Answer from the first guess until the events end."""
    return run_job(FromFirstGuess, settings, on_frame)


class FromFirstGuess(Job):
    command = "track"
    guesses: Trajectory

    def __init__(self, settings: TrackSettings) -> None:
        super().__init__(inputs := Inputs(settings))
        if settings.init is None:
            raise InputError("Give --init: a file of rough poses, or a typed one.")
        guesses = read_guesses(settings.init, inputs)
        t_us = guesses.t_us
        wait_us = inputs.first_us - int(t_us[0])
        if len(t_us) > 1 and t_us[-1] < inputs.first_us:
            raise inputs.outside(settings.init, t_us)
        if t_us[0] > inputs.end_us or wait_us > _MAX_WAIT_US:
            raise inputs.outside(settings.init, t_us[:1])
        self.guesses = Trajectory(t_us[:1], guesses.poses[:1])
        self._schedule = Schedule(int(t_us[0]), settings.rate)
        self._odometry = inputs.poses_during(settings.odometry) or NO_ODOMETRY
        self.count = self._schedule.count_until(inputs.end_us)
        if self.count > _MAX_STEPS:
            raise InputError(
                f"{settings.events}: it lasts {(inputs.end_us - inputs.first_us) / 3.6e9:,.1f} hours, which makes more "
                f"than {_MAX_STEPS:,} steps. Check the unit of its times with celloc inspect, or lower --rate."
            )
        if wait_us > 1_000_000:
            self.notes.append(
                f"The first guess is {wait_us / 1e6:.1f} s before the first event. "
                "If the camera moved then, start later."
            )

    def frames(self, localizer: Localizer) -> Iterator[Frame]:
        follower = Follower(localizer, self.guesses.poses[0], self._schedule.start_us, self.init_error)
        for step in range(self.count):
            events, read_ms = self.timed_window(self._schedule.time_of(step))
            estimate = follower.step(events, self._odometry)
            yield Frame(estimate, follower.T_map_prediction, events, read_ms)
