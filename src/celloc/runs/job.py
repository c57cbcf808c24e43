"""What `localize` and `track` each give to the pipeline."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from celloc.events.packet import Events
from celloc.geometry.trajectory import Trajectory
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.localizer import Estimate, Localizer
from celloc.report.results import Frame
from celloc.runs.inputs import Inputs


class Job(ABC):
    """A way to answer a recording. Building one checks its inputs, before the map is read or anything is written."""

    command: ClassVar[str]
    solves_each_guess: ClassVar[bool] = False
    """Whether every frame is solved alone, from a guess of the user's."""
    count: int
    """How many frames will come."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.init_error = inputs.settings.init_error or DEFAULT_INIT_ERROR
        self.guesses: Trajectory | None = None
        """The user's own guesses that the job starts from, which the diagnosis tests."""
        self.notes: list[str] = []
        """Sentences for the summary. They are read when the run is over."""

    @abstractmethod
    def frames(self, localizer: Localizer) -> Iterator[Frame]:
        """Each frame's row reaches the disk before the next is asked for."""

    def matches(self, estimates: list[Estimate]) -> list[Estimate]:
        """The localizer's own answers behind these estimates of `frames`."""
        return estimates

    def revised(self, estimates: list[Estimate]) -> list[Estimate]:
        """The rows that replace those of `frames` once all have come. Their number and times may differ."""
        return estimates

    def timed_window(self, end_us: int) -> tuple[Events, float]:
        """A window of events, and the milliseconds that reading it took."""
        started = time.perf_counter()
        events = self.inputs.window(end_us)
        return events, 1000 * (time.perf_counter() - started)
