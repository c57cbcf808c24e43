"""What a method offers to the training loop."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch

from celloc.methods.base import Method, Sample
from celloc.methods.device import checked_device

Batch = dict[str, torch.Tensor]


class TrainableMethod(torch.nn.Module, Method):
    """A network with its input recipe. `settings`, a frozen dataclass, is all that is needed to build it again."""

    settings_type: ClassVar[type]

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def on_device(self, device: str) -> Self:
        return self.to(checked_device(device)).eval()

    @abstractmethod
    def prepare(self, sample: Sample, rng: np.random.Generator) -> Batch:
        """One augmented training example, as CPU tensors whose shapes are the same for every sample."""

    @abstractmethod
    def loss(self, batch: Batch, step: int) -> Batch:
        """Scalars for a stack of examples: "loss" is minimized, and the others are logged."""

    @abstractmethod
    def optimizer(self, steps: int) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        """The optimizer and its schedule for a run of this many steps."""
