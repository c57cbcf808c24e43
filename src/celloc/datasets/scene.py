"""A scene is one row of a results table: the recordings that train its model, and the one that tests it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from celloc.datasets.frames import Frames
from celloc.errors import InputError

_TRAINING_SHARE = 0.7


@dataclass(frozen=True)
class DataSequence:
    """A recording, or its first 70% or last 30%. Nothing is read until `frames` is called."""

    name: str
    read: Callable[[], list[Frames]]
    """One entry for each camera."""
    missing: tuple[str, ...] = ()
    """The downloads that it needs and that are not there."""
    part: Literal["whole", "first", "last"] = "whole"

    def frames(self) -> list[Frames]:
        require_files([self])
        return [self._part_of(frames) for frames in self.read()]

    def _part_of(self, frames: Frames) -> Frames:
        late = np.arange(1, len(frames) + 1) / (len(frames) + 1) > _TRAINING_SHARE
        chosen = frames if self.part == "whole" else frames[late == (self.part == "last")]
        if not len(chosen):
            raise InputError(f"{self.name}: {len(frames)} frames are too few to use. Give a longer recording.")
        return chosen


@dataclass(frozen=True)
class Scene:
    name: str
    family: str
    """Scenes of one family share one model."""
    train: tuple[DataSequence, ...]
    test: DataSequence | None
    indoor: bool = False
    recipe: str | None = None
    """The name of the paper's input recipe for this scene."""

    def trained_whole(self) -> Self:
        return replace(self, train=tuple(replace(sequence, part="whole") for sequence in self.train))

    def tested_whole(self) -> Self:
        return replace(self, test=self.test and replace(self.test, part="whole"))


def split_in_time(sequence: DataSequence) -> tuple[tuple[DataSequence], DataSequence]:
    return (replace(sequence, part="first"),), replace(sequence, part="last")


def families(scenes: Iterable[Scene]) -> dict[str, list[Scene]]:
    grouped: dict[str, list[Scene]] = {}
    for scene in scenes:
        grouped.setdefault(scene.family, []).append(scene)
    return grouped


def require_files(sequences: Iterable[DataSequence]) -> None:
    """Name every missing download at once, before any work is done."""
    if missing := dict.fromkeys(download for sequence in sequences for download in sequence.missing):
        listing = "".join(f"\n  {download}" for download in missing)
        raise InputError(f"Files are missing. Download these, or choose fewer scenes with --scene:{listing}")
