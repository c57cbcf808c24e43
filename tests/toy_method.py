"""A method from outside the package that trains in milliseconds."""

from dataclasses import dataclass

import numpy as np
import torch

from celloc.methods.judge import Check, Judge
from celloc.methods.method import Matches, Method, NoPose, Solution


@dataclass(frozen=True)
class ToySettings:
    dropout: float = 0.2
    normalized: bool = True
    bad_step: int = -1
    fails_before_us: int = 0


class Toy(Method):
    """Learns the guess's offset from a noisy copy of it, and answers with the guess."""

    settings_type = ToySettings
    judge = Judge((Check({"events": 1.0}, 1e30, "a toy"),))

    def __init__(self, settings):
        super().__init__(settings)
        norm = torch.nn.BatchNorm1d(8) if settings.normalized else torch.nn.Identity()
        layers = torch.nn.Linear(3, 8), norm, torch.nn.Dropout(settings.dropout), torch.nn.Linear(8, 3)
        self.network = torch.nn.Sequential(*layers)

    def estimate(self, events, point_map, camera, prior, rng):
        self._check(events)
        matches = Matches(np.empty((0, 3)), np.empty((0, 2)), np.empty(0), camera, 0.0)
        return Solution(prior.T_map_camera, prior.covariance, {"events": len(events)}, matches)

    def prepare(self, sample, rng):
        self._check(sample.events)
        offset = (sample.T_map_guess - sample.T_map_camera)[:3, 3]
        hint = offset + rng.normal(0, 0.01, 3) + len(sample.events) * 1e-7
        return {"hint": torch.tensor(hint).float(), "offset": torch.tensor(offset).float()}

    def loss(self, batch, step):
        hint = batch["hint"] * (torch.nan if step == self.settings.bad_step else 1)
        return {"loss": (self.network(hint) - batch["offset"]).square().mean()}

    def optimizer(self, steps):
        optimizer = torch.optim.AdamW(self.parameters())
        return optimizer, torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=steps)

    def _check(self, events):
        if events.end_us < self.settings.fails_before_us:
            raise NoPose("too early")
