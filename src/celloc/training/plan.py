"""What a training run is asked to do."""

from dataclasses import dataclass
from typing import Literal

from celloc.errors import InputError

Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(frozen=True)
class Plan:
    """`batch_size` is the whole step's, however many processes share it."""

    steps: int
    batch_size: int = 8
    seed: int = 0
    workers: int = 0
    device: str = "cpu"
    precision: Precision = "auto"
    validations: int = 20
    """How many times in the run the held-out loss is measured."""
    save_seconds: float = 90.0

    def __post_init__(self) -> None:
        for name, least in {"steps": 1, "batch_size": 1, "validations": 1, "seed": 0, "workers": 0}.items():
            if getattr(self, name) < least:
                raise InputError(f"--{name.replace('_', '-')} is {getattr(self, name)}. Give {least} or more.")

    def validates_after(self, step: int) -> bool:
        return step * self.validations // self.steps > (step - 1) * self.validations // self.steps
