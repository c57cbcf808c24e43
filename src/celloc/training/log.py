"""A run's progress, in plain lines and for TensorBoard."""

import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import SummaryWriter


class Log:
    def __init__(self, folder: Path, first_step: int, steps: int) -> None:
        # Steps that a killed run logged after its last save are about to be run again.
        self._board = SummaryWriter(folder, purge_step=first_step + 1)
        self._steps = steps
        self._since = (first_step, time.monotonic())
        self._recent: defaultdict[str, list[float]] = defaultdict(list)

    @property
    def seconds_since_line(self) -> float:
        return time.monotonic() - self._since[1]

    def add(self, losses: dict[str, float]) -> None:
        for name, value in losses.items():
            self._recent[name].append(value)

    def training_line(self, step: int, skipped: int, learning_rate: float) -> None:
        """The means since the last line."""
        means = {name: float(np.mean(values)) for name, values in self._recent.items()}
        pace = self.seconds_since_line / (step - self._since[0])
        left = timedelta(seconds=round(pace * (self._steps - step)))
        self._write(
            "train", step, means | {"rate": learning_rate, "skipped": skipped}, f"{pace:.2f} s/step, {left} left"
        )
        self._recent.clear()
        self._since = step, time.monotonic()

    def held_out_line(self, step: int, losses: dict[str, float], best: bool) -> None:
        self._write("held_out", step, losses, "best so far" if best else "")
        self._since = step, time.monotonic()

    def close(self) -> None:
        self._board.close()

    def _write(self, kind: str, step: int, values: dict[str, float], remark: str) -> None:
        for name, value in values.items():
            self._board.add_scalar(f"{kind}/{name}", value, step)
        figures = "  ".join(f"{name} {value:.4g}" for name, value in values.items())
        print(f"{kind:8} {step}/{self._steps}  {figures}  {remark}".rstrip(), flush=True)
