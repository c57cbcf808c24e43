"""Training samples from recordings, and the frames that are held out of them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from celloc.arrays import Array
from celloc.datasets.frames import Frames, spread
from celloc.errors import InputError
from celloc.geometry.poses import random_offsets
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.methods.base import Sample

_HELD_OUT_SHARE = 0.1


class RecordedStream:
    """Draws frames at random, each with a fresh offset. The last tenth of every recording is held out."""

    def __init__(self, recordings: Sequence[Frames], init_error: tuple[float, float] = DEFAULT_INIT_ERROR) -> None:
        for frames in recordings:
            if len(frames) < 2:
                raise InputError(f"{frames.name}: one frame is too few to train on. Give a longer recording.")
        cuts = [(frames, len(frames) - max(1, round(_HELD_OUT_SHARE * len(frames)))) for frames in recordings]
        self.training = [frames[:cut] for frames, cut in cuts]
        self.kept_back = [frames[cut:] for frames, cut in cuts]
        self._places = [(frames, index) for frames in self.training for index in range(len(frames))]
        self._init_error = init_error

    def __len__(self) -> int:
        return len(self._places)

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        frames, frame = self._places[rng.integers(len(self))]
        return frames.sample(frame, self._offset(rng))

    def held_out(self, count: int) -> Iterator[Sample]:
        return self.spread_over(self.kept_back, count)

    def spread_over(self, recordings: Sequence[Frames], count: int) -> Iterator[Sample]:
        """Samples from each recording in turn. Where frames are few, each is used with several offsets."""
        each = math.ceil(count / len(recordings))
        columns = [[(frames, i) for i in np.resize(spread(len(frames), each), each)] for frames in recordings]
        rng = np.random.default_rng(0)
        for frames, index in [place for row in zip(*columns, strict=True) for place in row][:count]:
            yield frames.scored_sample(index, self._offset(rng))

    def _offset(self, rng: np.random.Generator) -> Array:
        return random_offsets(rng, 1, *self._init_error)[0]
