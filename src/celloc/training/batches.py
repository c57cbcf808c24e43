"""Each step's batch, as a function of the seed and the step alone, so that a run resumes exactly."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import islice

import numpy as np
from torch.utils.data import DataLoader, Dataset, default_collate

from celloc.errors import InputError
from celloc.methods.base import NoPose, Sample
from celloc.methods.trainable import Batch, TrainableMethod
from celloc.training.plan import Plan
from celloc.training.process_group import ProcessGroup
from celloc.training.replay import replayed

Stream = Callable[[int, np.random.Generator], Sample]
"""Gives a run's index-th sample. Each process asks for indices in rising order."""

_DRAWS = 20
_TRAINING = 0
_HELD_OUT = 1


def training_batches(
    method: TrainableMethod, stream: Stream, plan: Plan, group: ProcessGroup, first_step: int
) -> Iterator[Batch]:
    fresh = _fresh_batches(method, stream, plan, group, first_step)
    if not plan.settings.replay:
        return fresh
    return islice(replayed(fresh, plan.settings.replay, group.device), plan.steps - first_step)


def _fresh_batches(
    method: TrainableMethod, stream: Stream, plan: Plan, group: ProcessGroup, first_step: int
) -> Iterator[Batch]:
    if plan.settings.workers:
        # A worker that is started afresh is sent all that it uses, and must not touch the GPU.
        method = deepcopy(method).cpu()
    loader = DataLoader(
        _Steps(method, stream, plan, group),
        batch_size=None,
        sampler=range(first_step, plan.steps),
        num_workers=plan.settings.workers,
        pin_memory=group.device.type == "cuda",
        in_order=not plan.settings.replay,
    )
    for batch in loader:
        if isinstance(batch, InputError):
            raise batch
        yield batch


def held_out_batches(method: TrainableMethod, samples: Iterable[Sample], batch_size: int) -> list[Batch]:
    examples = []
    for index, sample in enumerate(samples):
        try:
            examples.append(method.prepare(sample, np.random.default_rng([_HELD_OUT, index])))
        except NoPose:
            continue
    if not examples:
        raise InputError("No held-out frame shows both events and the map. Check the poses and the calibration.")
    return [default_collate(examples[start : start + batch_size]) for start in range(0, len(examples), batch_size)]


class _Steps(Dataset[Batch | InputError]):
    def __init__(self, method: TrainableMethod, stream: Stream, plan: Plan, group: ProcessGroup) -> None:
        self.method = method
        self.stream = stream
        self.plan = plan
        self.group = group

    def __getitem__(self, step: int) -> Batch | InputError:
        """An error is handed back, because one that a worker raises gets a traceback in its message."""
        indices = range(step * self.plan.batch_size, (step + 1) * self.plan.batch_size)
        try:
            return default_collate([self._example(index) for index in indices[self.group.rank :: self.group.size]])
        except InputError as error:
            return error

    def _example(self, index: int) -> Batch:
        rng = np.random.default_rng([_TRAINING, self.plan.settings.seed, index])
        for _ in range(_DRAWS):
            try:
                return self.method.prepare(self.stream(index, rng), rng)
            except NoPose as failure:
                reason = failure
        raise InputError(f"{_DRAWS} samples in a row cannot be trained on ({reason}). Check the poses and calibration.")
