"""The size of a run, once the defaults are filled in."""

from dataclasses import dataclass
from typing import Self

from celloc.errors import InputError
from celloc.methods.cell.settings import CellSettings
from celloc.methods.trainable import TrainableMethod
from celloc.training.settings import LoopSettings

_PAPER_EPOCHS, _PAPER_BATCH = 100, 2
_OTHER_STEPS, _OTHER_BATCH = 2000, 8


@dataclass(frozen=True)
class Plan:
    steps: int
    batch_size: int
    settings: LoopSettings

    @classmethod
    def of(cls, settings: LoopSettings, method: TrainableMethod, frames: int | None, processes: int) -> Self:
        """What the settings leave open is the paper's choice, for the paper's method."""
        follows_paper = isinstance(method.settings, CellSettings)
        usual_batch = _PAPER_BATCH if follows_paper else _OTHER_BATCH
        batch_size = settings.batch_size or -(-usual_batch // processes) * processes
        if batch_size % processes:
            raise InputError(f"A batch of {batch_size} cannot be shared by {processes} processes. Give a multiple.")
        usual_steps = -(-_PAPER_EPOCHS * frames // batch_size) if follows_paper and frames else _OTHER_STEPS
        return cls(settings.steps or usual_steps, batch_size, settings)

    def validates_after(self, step: int) -> bool:
        count = self.settings.validations
        return step * count // self.steps > (step - 1) * count // self.steps
