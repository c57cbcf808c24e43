"""`celloc localize` in Python: one answer for each guess."""

from collections.abc import Iterator

from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate, Localizer
from celloc.runs.inputs import Inputs
from celloc.runs.job import Frame, Job
from celloc.runs.pipeline import OnFrame, Outcome, run_job
from celloc.runs.settings import RunSettings
from celloc.runs.start import read_guesses


def localize_files(settings: RunSettings, on_frame: OnFrame | None = None) -> Outcome:
    """Answer once for each guess. `on_frame` sees each answer as soon as its row is on the disk."""
    return run_job(EachGuess, settings, on_frame)


class EachGuess(Job):
    command = "localize"
    solves_each_guess = True
    guesses: Trajectory

    def __init__(self, settings: RunSettings) -> None:
        super().__init__(Inputs(settings))
        self.guesses = read_guesses(settings.init, self.inputs)
        if not self.inputs.records(self.guesses.t_us).any():
            raise self.inputs.outside(settings.init, self.guesses.t_us)
        self.count = len(self.guesses)

    def frames(self, localizer: Localizer) -> Iterator[Frame]:
        for t_us, guess in zip(self.guesses.t_us.tolist(), self.guesses.poses, strict=True):
            if self.inputs.records(t_us):
                events, read_ms = self.timed_window(t_us)
                yield Frame(localizer.localize(events, guess, self.init_error), guess, events, read_ms)
            else:
                yield Frame(Estimate(t_us, "failed", "the guess's time is outside the recording"), guess)
