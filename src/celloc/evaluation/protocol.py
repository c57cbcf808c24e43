"""Which frames are scored, from which guesses. The fields are flags, so nothing heavy is imported."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from celloc.errors import InputError
from celloc.limits import DEFAULT_INIT_ERROR


@dataclass(frozen=True, kw_only=True)
class Protocol:
    protocol: Literal["strict", "published"] = "strict"
    """published repeats the authors' offsets and scoring, with their mistakes, to stand beside their Table I."""
    frames: int | None = None
    """Score only this many frames of each scene, evenly spread."""
    whole: bool = False
    """Also score the first 70% of a recording that is split in time. Only for models that did not train on it."""
    offsets: Path | None = None
    """A CSV file with the columns tx, ty, tz, rx, ry, rz, or the folder of the authors' lists."""
    init_error: tuple[float, float] = DEFAULT_INIT_ERROR
    """How far the guesses are off on each axis, in metres and degrees."""
    seed: int = 0
    """The same seed gives the same offsets."""

    def __post_init__(self) -> None:
        if self.frames is not None and self.frames < 1:
            raise InputError(f"--frames is {self.frames}. Give 1 or more.")
        if self.seed < 0:
            raise InputError(f"--seed is {self.seed}. Give 0 or more.")

    @property
    def published(self) -> bool:
        return self.protocol == "published"
