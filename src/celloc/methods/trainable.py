"""What a method offers to the training loop."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch

from celloc.methods.base import Method, Sample
from celloc.methods.device import checked_device
from celloc.methods.judge import Judge

Batch = dict[str, torch.Tensor]


class TrainableMethod(torch.nn.Module, Method):
    """A network with its input recipe. `settings`, a frozen dataclass, is all that is needed to build it again."""

    settings_type: ClassVar[type]
    usual_batch_size: ClassVar[int] = 8
    usual_epochs: ClassVar[int | None] = None
    """How long it trains on recordings by default; None is a fixed number of steps."""
    usual_simulated_share: ClassVar[float] = 0.0
    """The share of simulated samples that keeps it from forgetting other places while it is tuned to one."""

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self._graphs_by_weights: dict[bytes, dict[str, bytes]] = {}

    @classmethod
    def starting_settings(cls, name: str | None, recipe: str | None, inherited: Any) -> Any:
        """The settings of a run with this `--method`, on scenes with this input recipe, from `inherited` if any."""
        return inherited or cls.settings_type()

    @classmethod
    def restored(cls, settings: Any, judge: Judge, weights: dict[str, Any], graphs: dict[str, bytes]) -> Self:
        """From the contents of a checkpoint. Raises a `RuntimeError` if the weights do not fit the settings."""
        method = cls(settings)
        method.load_state_dict({name: torch.as_tensor(weight) for name, weight in weights.items()})
        method.judge = judge
        if graphs:
            method._graphs_by_weights = {method._weights_digest(): graphs}
        return method.eval()

    def current_graphs(self, examples: Sequence[Batch] = ()) -> dict[str, bytes]:
        """Those of `onnx_graphs`. Without examples, the loaded ones are kept while the weights are the same."""
        loaded = None if examples else self._graphs_by_weights.get(self._weights_digest())
        return loaded or self.onnx_graphs(examples)

    def _weights_digest(self) -> bytes:
        digest = hashlib.sha256()
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().float().numpy().tobytes())
        return digest.digest()

    def onnx_graphs(self, examples: Sequence[Batch] = ()) -> dict[str, bytes]:
        """What a checkpoint needs, besides the weights, to run without PyTorch. `examples` show typical inputs."""
        return {}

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
