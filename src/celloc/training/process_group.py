"""The processes that share a run: one, or those that torchrun started."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as distributed

from celloc.methods.device import checked_device


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Only the main process writes files and prints."""
        return self.rank == 0

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values / self.size

    def agrees_on(self, number: int) -> bool:
        extremes = torch.tensor([number, -number], device=self.device)
        if self.size > 1:
            distributed.all_reduce(extremes, distributed.ReduceOp.MAX)
        return not extremes.sum()


@contextmanager
def joined_group(device_name: str) -> Iterator[ProcessGroup]:
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(checked_device(device_name))
        return
    device = checked_device(f"cuda:{os.environ['LOCAL_RANK']}" if device_name == "cuda" else device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group(distributed.get_default_backend_for_device(device))
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        # While a model that it trained is left, the group's threads run on, and can abort the process as it exits.
        gc.collect()
        distributed.destroy_process_group()
