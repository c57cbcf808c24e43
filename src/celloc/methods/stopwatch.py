"""Where a query's time goes."""

import time
from collections.abc import Callable


class Stopwatch:
    def __init__(self, stage_ms: dict[str, float] | None = None, synchronize: Callable[[], None] | None = None) -> None:
        """`synchronize` waits for the work that is queued on a GPU."""
        self.stage_ms = {} if stage_ms is None else stage_ms
        self._synchronize = synchronize
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Count the time since the last lap toward this stage."""
        if self._synchronize:
            self._synchronize()
        now = time.perf_counter()
        self.stage_ms[stage] = self.stage_ms.get(stage, 0) + 1000 * (now - self._last)
        self._last = now
