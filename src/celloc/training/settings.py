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
    """fast, evloc, lear, cell, cell-small or module:Class. By default that of --from, or else fast."""
    start: Annotated[str | None, tyro.conf.arg(name="from")] = None
    """Fine-tune this checkpoint; "fast" is the shipped model."""
    changes: Annotated[tuple[str, ...], tyro.conf.arg(name="set")] = ()
    """The method's own settings, as in network.width=0.25 inputs.crop=128,96."""


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    steps: int | None = None
    """By default the paper's 100 epochs for its method, and otherwise 2000. 0 only fits the trust of --from."""
    batch_size: int | None = None
    """Samples in a step, over all processes. By default 2 for the paper's method, and otherwise 8."""
    workers: int = 0
    """Processes that load samples. A GPU needs a few."""
    replay: int = 0
    """Draw batches from this many latest examples, each twice: for a GPU with many workers. Runs then differ."""
    seed: int = 0
    """The same seed gives the same model."""
    init_error: tuple[float, float] = DEFAULT_INIT_ERROR
    """How far the guesses on recordings are off on each axis, in metres and degrees."""
    held_out: int = 64
    """Samples that choose the best checkpoint."""
    validations: int | None = None
    """How many times in the run they are solved. By default every 250 steps, but from 2 to 20 times."""
    choose_by: Literal["pose", "loss"] = "pose"
    """What makes a checkpoint the best. The loss is quicker to measure, but can fall while the poses get worse."""
    trust_frames: int = 80
    """Held-out frames on which the best model's trust and sigma are fitted at the end. 0 keeps those it began with."""
    simulated_share: float | None = None
    """Of the training samples. By default 0.25 when fast is tuned to recordings, so that it forgets nothing; else 0."""
    device: str = "cpu"
    """cpu, cuda, cuda:1 and so on."""
    precision: Precision = "auto"
    """auto is bfloat16 where the hardware has it."""

    def __post_init__(self) -> None:
        least = dict.fromkeys(("batch_size", "held_out", "validations"), 1)
        least |= dict.fromkeys(("steps", "workers", "replay", "seed", "trust_frames"), 0)
        for name, minimum in least.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise InputError(f"--{name.replace('_', '-')} is {value}. Give {minimum} or more.")
        if self.simulated_share is not None and not 0 <= self.simulated_share < 1:
            raise InputError(f"--simulated-share is {self.simulated_share}. Give 0 or more, and under 1.")
