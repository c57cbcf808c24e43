"""One optimizer step, in any precision and on any number of processes."""

import math
import warnings

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from celloc.methods.device import has_bfloat16
from celloc.methods.trainable import Batch, TrainableMethod
from celloc.training.plan import Plan
from celloc.training.process_group import ProcessGroup

_MAX_GRADIENT_NORM = 1.0


class Stepper:
    def __init__(self, method: TrainableMethod, plan: Plan, group: ProcessGroup, first_step: int) -> None:
        self.method = method.to(group.device)
        self.plan = plan
        self.group = group
        precision = plan.settings.precision
        self.bfloat16 = has_bfloat16(group.device) if precision == "auto" else precision == "bfloat16"
        self.optimizer, self.schedule = method.optimizer(plan.steps)
        self._advance_schedule(first_step)
        self.shared: torch.nn.Module = _Loss(method)
        if group.size > 1:
            self.shared = DistributedDataParallel(self.shared, find_unused_parameters=True)

    def step(self, batch: Batch, step: int) -> dict[str, float] | None:
        """The losses, or None if the step was not finite and has changed nothing."""
        seeds = np.random.SeedSequence([self.plan.settings.seed, step, self.group.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        buffers = [buffer.clone() for buffer in self.method.buffers()]
        self.optimizer.zero_grad()
        with self._autocast():
            losses = self.shared(self._on_device(batch), step)
        losses["loss"].backward()
        norm = torch.nn.utils.clip_grad_norm_(self.method.parameters(), _MAX_GRADIENT_NORM)
        names = [*losses, "gradient_norm"]
        values = torch.stack([value.detach().float().reshape(()) for value in (*losses.values(), norm)])
        means = dict(zip(names, self.group.mean(values).tolist(), strict=True))
        finite = math.isfinite(means["loss"] + means["gradient_norm"])
        if finite:
            self.optimizer.step()
        else:
            for buffer, before in zip(self.method.buffers(), buffers, strict=True):
                buffer.copy_(before)
        self._advance_schedule(1)
        return means if finite else None

    def held_out_losses(self, batches: list[Batch]) -> dict[str, float]:
        """Means under the last step's objective, so that they compare across a run whose losses are phased in."""
        torch.manual_seed(0)
        self.method.eval()
        with torch.no_grad(), self._autocast():
            losses = [self.method.loss(self._on_device(batch), self.plan.steps) for batch in batches]
        self.method.train()
        return {name: float(np.mean([each[name].item() for each in losses])) for name in losses[0]}

    def _on_device(self, batch: Batch) -> Batch:
        device = self.group.device
        if device.type == "mps":  # It has no float64.
            batch = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in batch.items()}
        return {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.group.device.type, torch.bfloat16, enabled=self.bfloat16)

    def _advance_schedule(self, steps: int) -> None:
        with warnings.catch_warnings():
            # Skipped and replayed steps move the schedule without the optimizer, on purpose.
            warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
            for _ in range(min(steps, self.plan.steps - 1 - self.schedule.last_epoch)):
                self.schedule.step()


class _Loss(torch.nn.Module):
    """DistributedDataParallel shares gradients only through `forward`."""

    def __init__(self, method: TrainableMethod) -> None:
        super().__init__()
        self.method = method

    def forward(self, batch: Batch, step: int) -> Batch:
        return self.method.loss(batch, step)
