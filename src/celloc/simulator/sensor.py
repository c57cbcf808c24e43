"""An event sensor: each pixel fires when its log brightness has moved a threshold away from its reference level."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import Events

_MAX_EVENTS_PER_FRAME = 4
_MAX_LAG_US = 25_000
_SETTLED_TIME_CONSTANTS = 20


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
    lag_us: float = 0.0
    """The time constant of a pixel at the image's median brightness. It is longer in the dark."""
    refractory_us: float = 0.0
    """A pixel cannot fire again for this long."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> "SensorModel":
        return cls(
            threshold=0.08 * 8 ** rng.random(),
            mismatch=rng.uniform(0.04, 0.25),
            off_ratio=1.35 ** rng.uniform(-1, 1),
            noise_hz=0.03 * 200 ** (rng.random() ** 1.4),
            hot_share=0.001 * rng.random() ** 4,
            jitter_us=200 * 30 ** rng.random(),
            loss_share=max(0.0, rng.uniform(-0.4, 0.4)),
            lag_us=100 * 40 ** rng.random(),
            refractory_us=50 * 100 ** rng.random() ** 2,
        )


class EventSensor:
    def __init__(self, model: SensorModel, width: int, height: int, rng: np.random.Generator) -> None:
        self._model = model
        self._width = width
        self._rng = rng
        pixels = width * height
        self._thresholds = model.threshold * np.exp(model.mismatch * rng.standard_normal(pixels, np.float32))
        self._above_reference = self._thresholds * (1.4 * rng.random(pixels, np.float32) - 0.7)
        self._hot = rng.integers(pixels, size=round(model.hot_share * pixels))
        self._lagging = np.zeros(pixels, np.float32)
        self._ready_at = np.zeros(pixels, np.float32)

    def watch(self, frames: Iterable[Array], start_us: int, end_us: int) -> Events:
        """The events, not yet in order of time, for frames that are evenly spaced over the interval."""
        model = self._model
        rng = self._rng
        duration = end_us - start_us
        crossings = np.empty((3, _MAX_EVENTS_PER_FRAME * len(self._thresholds)), np.float32)
        parts = []
        frames = [frame.ravel() for frame in frames]
        frame_us = duration / (len(frames) - 1)
        state = self._above_reference, self._thresholds, self._ready_at
        for step, (before, after) in enumerate(pairwise(frames)):
            changes = self._passed(after - before, after, frame_us)
            count = _cross(crossings, changes, step, *state, float(model.off_ratio), model.refractory_us / frame_us)
            parts.append(crossings[:, :count].copy())
        self._ready_at.fill(0)
        steps, pixel, on = np.hstack(parts)
        t = steps * frame_us + model.jitter_us * (rng.random(len(steps), np.float32) - 0.3)
        kept = (rng.random(len(t), np.float32) >= model.loss_share) & (t >= 0) & (t < duration)

        noisy = rng.integers(len(self._thresholds), size=int(model.noise_hz * len(self._thresholds) * duration / 1e6))
        noisy = np.concatenate([noisy, np.repeat(self._hot, duration // 1000)])
        t_us = start_us + np.concatenate([t[kept].astype(np.int64), rng.integers(duration, size=len(noisy))])
        y, x = np.divmod(np.concatenate([pixel[kept].astype(np.int32), noisy.astype(np.int32)]), self._width)
        on = np.concatenate([on[kept] > 0, rng.random(len(noisy)) < 0.5])
        return Events(t_us, x.astype(np.uint16), y.astype(np.uint16), on, end_us)

    def _passed(self, changes: Array, log_brightness: Array, frame_us: float) -> Array:
        """What a first-order low-pass filter lets through of a steady change. The rest trails into later frames."""
        if not self._model.lag_us:
            return changes
        lag_frames = np.minimum(self._model.lag_us * np.exp(-log_brightness), _MAX_LAG_US) / frame_us
        left = np.exp(-np.minimum(1 / lag_frames, _SETTLED_TIME_CONSTANTS))
        lagging = self._lagging * left + changes * lag_frames * (1 - left)
        passed = changes + self._lagging - lagging
        self._lagging = lagging
        return passed


@compiled
def _cross(
    crossings: Array,
    changes: Array,
    step: int,
    above: Array,
    thresholds: Array,
    ready_at: Array,
    off_ratio: float,
    refractory_frames: float,
) -> int:
    """Write the time in frames, the pixel and the sign of each crossing, and return their count."""
    count = 0
    for i in range(len(changes)):
        change = changes[i]
        level = above[i] + change
        threshold = thresholds[i] if level > 0 else -off_ratio * thresholds[i]
        if abs(level) >= abs(threshold):
            crossed = int(level / threshold)
            for k in range(max(0, crossed - _MAX_EVENTS_PER_FRAME), crossed):
                time = step + ((k + 1) * threshold - above[i]) / change
                if refractory_frames > 0 and time < ready_at[i]:
                    continue
                ready_at[i] = time + refractory_frames
                crossings[0, count] = time
                crossings[1, count] = i
                crossings[2, count] = threshold
                count += 1
            level -= crossed * threshold
        above[i] = level
    return count
