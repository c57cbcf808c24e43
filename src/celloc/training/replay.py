"""For a GPU that learns faster than the loaders can simulate: batches drawn from the latest examples."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

from celloc.methods.trainable import Batch

# Learning starts once the buffer holds this many batches.
_FIRST_BATCHES = 8


class _ReplayBuffer:
    """The latest examples, on the device."""

    def __init__(self, like: Batch, capacity: int, device: torch.device) -> None:
        self._capacity = capacity
        self._device = device
        self._rows = {
            name: torch.empty(capacity, *tensor.shape[1:], dtype=tensor.dtype, device=device)
            for name, tensor in like.items()
        }
        self.added = 0

    def add(self, batch: Batch) -> None:
        count = len(next(iter(batch.values())))
        slots = torch.arange(self.added, self.added + count, device=self._device) % self._capacity
        for name, rows in self._rows.items():
            rows[slots] = batch[name].to(self._device, non_blocking=True)
        self.added += count

    def draw(self, count: int) -> Batch:
        slots = torch.randint(min(self.added, self._capacity), (count,), device=self._device)
        return {name: rows[slots] for name, rows in self._rows.items()}


def replayed(fresh: Iterator[Batch], capacity: int, device: torch.device) -> Iterator[Batch]:
    """Endless batches. Fresh examples replace the oldest as fast as they come, so no two runs are the same."""
    first = next(fresh)
    buffer = _ReplayBuffer(first, capacity, device)
    buffer.add(first)
    batch_size = buffer.added
    while buffer.added < min(_FIRST_BATCHES * batch_size, capacity) and (batch := next(fresh, None)):
        buffer.add(batch)
    with ThreadPoolExecutor(1) as loader:
        coming = loader.submit(next, fresh, None)
        while True:
            if coming.done() and (batch := coming.result()):
                buffer.add(batch)
                coming = loader.submit(next, fresh, None)
            yield buffer.draw(batch_size)
