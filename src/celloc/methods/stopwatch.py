"""Where a query's time goes."""

import time

import torch


class Stopwatch:
    def __init__(self, device: torch.device, stage_ms: dict[str, float] | None = None) -> None:
        self.stage_ms = {} if stage_ms is None else stage_ms
        self._device, self._last = device, time.perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last lap toward this stage."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        now = time.perf_counter()
        self.stage_ms[stage] = self.stage_ms.get(stage, 0) + 1000 * (now - self._last)
        self._last = now
