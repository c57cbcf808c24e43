"""How the report, the diagnosis and other onlookers see a run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.events.source import EventSource
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate, Localizer
from celloc.metrics import Score
from celloc.runs.settings import RunSettings


@dataclass(frozen=True, eq=False)
class Run:
    """A run's inputs, read and checked. Times are on the events' clock."""

    command: Literal["localize", "track"]
    settings: RunSettings
    localizer: Localizer
    events: EventSource
    guesses: Trajectory
    """Map from camera. A track uses only the first."""
    T_body_camera: Array | None
    truth: Trajectory | None
    """Map from camera."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One answer, with what it was made from. It is large, so keep only a few."""

    estimate: Estimate
    T_map_guess: Array
    """When tracking, the prediction."""
    events: Events


@dataclass(eq=False)
class Outcome:
    """What a run found."""

    folder: Path
    """Where its files are."""
    estimates: list[Estimate] = field(default_factory=list)
    """One for each row of frames.csv, without their matches."""
    errors: Array | None = None
    """(N, 2) metres and degrees of each estimate, trusted or not; infinite without a pose, and NaN without truth."""
    score: Score | None = None
    """Of the trusted poses, over the frames that the truth covers."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the closing summary."""
    findings: dict[str, Any] = field(default_factory=dict)
    """For run.json."""

    @property
    def trusted_count(self) -> int:
        return sum(estimate.trusted for estimate in self.estimates)


class Observer:
    """Sees each frame as it is made, then the outcome."""

    def see(self, frame: Frame) -> None:
        """The frame's row is already on the disk."""

    def finish(self, outcome: Outcome) -> None:
        """May add notes and findings, which later observers see, and write files into `outcome.folder`."""
