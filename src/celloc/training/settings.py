"""What a training run is asked to do. The fields are the command line's flags, so nothing heavy is imported."""

from dataclasses import dataclass
from typing import Annotated, Literal

import tyro

from celloc.errors import InputError
from celloc.limits import DEFAULT_INIT_ERROR

Precision = Literal["auto", "float32", "bfloat16"]


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    method: str | None = None
    """fast, evloc, lear, cell or module:Class. By default that of --from, or else fast."""
    start: Annotated[str | None, tyro.conf.arg(name="from")] = None
    """Fine-tune this checkpoint; "fast" is the shipped model."""
    changes: Annotated[tuple[str, ...], tyro.conf.arg(name="set")] = ()
    """The method's own settings, as in network.width=0.25 inputs.crop=128,96."""


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    steps: int | None = None
    """By default the paper's 100 epochs for its method, and otherwise 2000."""
    batch_size: int | None = None
    """Samples in a step, over all processes. By default 2 for the paper's method, and otherwise 8."""
    workers: int = 0
    """Processes that load samples. A GPU needs a few."""
    replay: int = 0
    """Keep this many examples on the device, and learn from them again while the workers load. Runs then differ."""
    seed: int = 0
    """The same seed gives the same model."""
    init_error: tuple[float, float] = DEFAULT_INIT_ERROR
    """How far the guesses on recordings are off on each axis, in metres and degrees."""
    held_out: int = 64
    """Samples that choose the best checkpoint."""
    validations: int = 20
    """How many times in the run their loss is measured."""
    device: str = "cpu"
    """cpu, cuda, cuda:1 and so on."""
    precision: Precision = "auto"
    """auto is bfloat16 where the hardware has it."""

    def __post_init__(self) -> None:
        least = {"steps": 1, "batch_size": 1, "workers": 0, "replay": 0, "seed": 0, "held_out": 1, "validations": 1}
        for name, minimum in least.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise InputError(f"--{name.replace('_', '-')} is {value}. Give {minimum} or more.")
