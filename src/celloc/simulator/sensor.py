"""An event sensor: each pixel fires when its log brightness has moved a threshold away from its reference level."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import Events

_MAX_EVENTS_PER_FRAME = 4


@dataclass(frozen=True)
class SensorModel:
    threshold: float = 0.25
    mismatch: float = 0.12
    """Spread of the threshold's logarithm between pixels."""
    off_ratio: float = 1.0
    """The OFF threshold over the ON threshold."""
    noise_hz: float = 0.3
    """Random events of each pixel."""
    hot_share: float = 0.0001
    """Pixels that fire at a kilohertz."""
    jitter_us: float = 500.0
    loss_share: float = 0.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> "SensorModel":
        return cls(
            threshold=0.07 * 6 ** rng.random(),
            mismatch=rng.uniform(0.04, 0.25),
            off_ratio=1.35 ** rng.uniform(-1, 1),
            noise_hz=0.03 * 200 ** (rng.random() ** 1.4),
            hot_share=0.001 * rng.random() ** 4,
            jitter_us=200 * 30 ** rng.random(),
            loss_share=max(0.0, rng.uniform(-0.4, 0.4)),
        )


class EventSensor:
    def __init__(self, model: SensorModel, width: int, height: int, rng: np.random.Generator) -> None:
        self._model, self._width, self._rng = model, width, rng
        pixels = width * height
        self._thresholds = model.threshold * np.exp(model.mismatch * rng.standard_normal(pixels, np.float32))
        self._above_reference = self._thresholds * (1.4 * rng.random(pixels, np.float32) - 0.7)
        self._hot = rng.integers(pixels, size=round(model.hot_share * pixels))

    def watch(self, frames: Iterable[Array], start_us: int, end_us: int) -> Events:
        """The events, not yet in order of time, for frames that are evenly spaced over the interval."""
        model, rng, duration = self._model, self._rng, end_us - start_us
        crossings = np.empty((3, _MAX_EVENTS_PER_FRAME * len(self._thresholds)), np.float32)
        parts = []
        for step, (before, after) in enumerate(pairwise(frames)):
            state = self._above_reference, self._thresholds, float(model.off_ratio)
            parts.append(crossings[:, : _cross(crossings, before.ravel(), after.ravel(), step, *state)].copy())
        steps, pixel, on = np.hstack(parts)
        t = steps * (duration / len(parts)) + model.jitter_us * (rng.random(len(steps), np.float32) - 0.3)
        kept = (rng.random(len(t), np.float32) >= model.loss_share) & (t >= 0) & (t < duration)

        noisy = rng.integers(len(self._thresholds), size=int(model.noise_hz * len(self._thresholds) * duration / 1e6))
        noisy = np.concatenate([noisy, np.repeat(self._hot, duration // 1000)])
        t_us = start_us + np.concatenate([t[kept].astype(np.int64), rng.integers(duration, size=len(noisy))])
        y, x = np.divmod(np.concatenate([pixel[kept].astype(np.int32), noisy.astype(np.int32)]), self._width)
        on = np.concatenate([on[kept] > 0, rng.random(len(noisy)) < 0.5])
        return Events(t_us, x.astype(np.uint16), y.astype(np.uint16), on, end_us)


@compiled
def _cross(
    crossings: Array, before: Array, after: Array, step: int, above: Array, thresholds: Array, off_ratio: float
) -> int:
    """Write the time in frames, the pixel and the sign of each crossing, and return their count."""
    count = 0
    for i in range(len(before)):
        change = after[i] - before[i]
        level = above[i] + change
        threshold = thresholds[i] if level > 0 else -off_ratio * thresholds[i]
        if abs(level) >= abs(threshold):
            crossed = int(level / threshold)
            for k in range(max(0, crossed - _MAX_EVENTS_PER_FRAME), crossed):
                crossings[0, count] = step + ((k + 1) * threshold - above[i]) / change
                crossings[1, count], crossings[2, count] = i, threshold
                count += 1
            level -= crossed * threshold
        above[i] = level
    return count
