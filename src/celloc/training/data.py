"""What the loop trains on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from celloc.datasets.scene import Scene, require_files
from celloc.datasets.stream import RecordedStream
from celloc.errors import InputError
from celloc.methods.base import Sample
from celloc.training.batches import Stream
from celloc.training.checksums import checksums


@dataclass(frozen=True)
class TrainingData:
    stream: Stream
    held_out: Callable[[int], Iterable[Sample]]
    """Gives that many samples which the stream never gives; they choose the best checkpoint."""
    identity: dict[str, Any]
    """Describes the data; a run resumes only on the same."""
    frames: int | None = None
    """The length of an epoch; None if the stream never repeats."""


def simulated_data(seed: int, replayed: bool = False) -> TrainingData:
    from celloc.datasets.simulated import FreshScenes, held_out_samples

    # A replay buffer mixes the places itself.
    stream = FreshScenes(seed, places_in_use=1) if replayed else FreshScenes(seed)
    return TrainingData(stream, partial(held_out_samples, seed=seed), {"data": "simulated"})


def recorded_data(scenes: Sequence[Scene], init_error: tuple[float, float]) -> TrainingData:
    sequences = [sequence for scene in scenes for sequence in scene.train]
    if not sequences:
        raise InputError(f"The paper's split only tests on {scenes[0].name}. Add a scene that it trains on.")
    require_files(sequences)
    recordings = [frames for sequence in sequences for frames in sequence.frames()]
    stream = RecordedStream(recordings, init_error)
    description = ", ".join(f"{frames.name} ({len(frames)} frames)" for frames in recordings)
    identity = {"data": description, "initial error": init_error, **checksums(recordings)}
    return TrainingData(stream, stream.held_out, identity, len(stream))
