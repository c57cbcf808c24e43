"""For a GPU that learns faster than the loaders can simulate: batches drawn from the latest examples."""

from collections.abc import Iterator
from itertools import chain

import torch

from celloc.methods.trainable import Batch

# With fifteen uses, `fast` learned its examples by heart, and got worse on new scenes than it had been at the start.
USES_OF_AN_EXAMPLE = 2


def replayed(fresh: Iterator[Batch], capacity: int, device: torch.device) -> Iterator[Batch]:
    """Mixes the examples of many fresh batches, each of which replaces the oldest in a buffer on the device."""
    first = next(fresh)
    buffer = {name: rows.new_empty(capacity, *rows.shape[1:], device=device) for name, rows in first.items()}
    batch_size = len(next(iter(first.values())))
    added = 0
    for batch in chain([first], fresh):
        slots = torch.arange(added, added + batch_size, device=device) % capacity
        for name, rows in buffer.items():
            rows[slots] = batch[name].to(device, non_blocking=True)
        added += batch_size
        for _ in range(USES_OF_AN_EXAMPLE):
            drawn = torch.randint(min(added, capacity), (batch_size,), device=device)
            yield {name: rows[drawn] for name, rows in buffer.items()}
