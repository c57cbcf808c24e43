"""What the loop trains on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from celloc.datasets.scene import Scene, require_files
from celloc.datasets.stream import RecordedStream
from celloc.errors import InputError
from celloc.limits import WRONG_METRES_INDOORS
from celloc.methods.base import Sample
from celloc.training.batches import Stream
from celloc.training.checksums import checksums
from celloc.training.trust import SIGMA_MARGIN, SIMULATED_SIGMA_MARGIN

# Each takes seconds to simulate.
_PLACES_WHILE_TUNING = 3


@dataclass(frozen=True)
class TrainingData:
    stream: Stream
    held_out: Callable[[int], Iterable[Sample]]
    """Gives that many samples which the stream never gives; they choose the best checkpoint."""
    identity: dict[str, Any]
    """Describes the data; a run resumes only on the same."""
    frames: int | None = None
    """The length of an epoch; None if the stream never repeats."""
    limit_metres: float | None = None
    """The error that makes a pose wrong; by default it follows from each view's depth."""
    sigma_margin: float = SIGMA_MARGIN


def simulated_data(seed: int, replayed: bool = False) -> TrainingData:
    from celloc.datasets.simulated import FreshScenes, held_out_samples

    # A replay buffer mixes the places itself.
    stream = FreshScenes(seed, places_in_use=1) if replayed else FreshScenes(seed)
    held_out = partial(held_out_samples, seed=seed)
    return TrainingData(stream, held_out, {"data": "simulated"}, sigma_margin=SIMULATED_SIGMA_MARGIN)


def recorded_data(scenes: Sequence[Scene], init_error: tuple[float, float]) -> TrainingData:
    sequences = [sequence for scene in scenes for sequence in scene.train]
    if not sequences:
        raise InputError(f"The paper's split only tests on {scenes[0].name}. Add a scene that it trains on.")
    require_files(sequences)
    recordings = [frames for sequence in sequences for frames in sequence.frames()]
    stream = RecordedStream(recordings, init_error)
    description = ", ".join(f"{frames.name} ({len(frames)} frames)" for frames in recordings)
    limit_metres = WRONG_METRES_INDOORS if any(scene.indoor for scene in scenes) else None
    identity = {"data": description, "initial error": init_error, **checksums(recordings)}
    return TrainingData(stream, stream.held_out, identity, len(stream), limit_metres)


def calibration_data(scenes: Sequence[Scene], init_error: tuple[float, float]) -> TrainingData:
    """For a run that learns nothing, and so may fit trust on all the frames that another would train on."""
    data = recorded_data(scenes, init_error)
    assert isinstance(data.stream, RecordedStream)
    return replace(data, held_out=partial(data.stream.spread_over, data.stream.training))


def with_simulated(data: TrainingData, share: float, seed: int) -> TrainingData:
    """The held-out samples stay those of `data`."""
    if not share:
        return data
    from celloc.datasets.simulated import FreshScenes

    stream = _Mixture(data.stream, FreshScenes(seed, _PLACES_WHILE_TUNING), share)
    return replace(data, stream=stream, identity=data.identity | {"--simulated-share": share})


@dataclass(frozen=True)
class _Mixture:
    recorded: Stream
    simulated: Stream
    share: float

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        """By turns and not by chance, so that every batch has the same mix."""
        simulated_before = int(index * self.share)
        if int((index + 1) * self.share) > simulated_before:
            return self.simulated(simulated_before, rng)
        return self.recorded(index, rng)
