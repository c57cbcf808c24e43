"""The size of a run, once the defaults are filled in."""

import math
from dataclasses import dataclass
from typing import Self

from celloc.errors import InputError
from celloc.methods.trainable import TrainableMethod
from celloc.training.settings import LoopSettings

_USUAL_STEPS = 2000
_STEPS_PER_VALIDATION = 250
_FEWEST_VALIDATIONS = 2
_MOST_VALIDATIONS = 20


@dataclass(frozen=True)
class Plan:
    steps: int
    batch_size: int
    settings: LoopSettings

    @classmethod
    def of(cls, settings: LoopSettings, method: TrainableMethod, frames: int | None, processes: int) -> Self:
        """What the settings leave open is the method's choice."""
        batch_size = settings.batch_size or math.ceil(method.usual_batch_size / processes) * processes
        if batch_size % processes:
            raise InputError(f"A batch of {batch_size} cannot be shared by {processes} processes. Give a multiple.")
        usual_steps = _USUAL_STEPS
        if method.usual_epochs and frames:
            usual_steps = math.ceil(method.usual_epochs * frames / batch_size)
        return cls(settings.steps or usual_steps, batch_size, settings)

    def validates_after(self, step: int) -> bool:
        usual = min(max(self.steps // _STEPS_PER_VALIDATION, _FEWEST_VALIDATIONS), _MOST_VALIDATIONS)
        count = self.settings.validations or usual
        return step * count // self.steps > (step - 1) * count // self.steps
