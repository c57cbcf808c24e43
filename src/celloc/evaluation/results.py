"""From each frame's record to the paper's figures, and to intervals that say which differences are noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.metrics import ACCURATE_DEGREES, ACCURATE_METRES

Headline = Literal["cm", "deg", "accuracy"]
_INDOOR = (0.05, 5.0)
_OUTDOOR = (ACCURATE_METRES, ACCURATE_DEGREES)
_RESAMPLES = 1000
_BLOCK_FRAMES = 10
_MIN_BLOCKS = 10


class SceneMetrics(NamedTuple):
    """Errors are medians; shares are in percent. `accuracy` is by the bound of the scene's own environment."""

    cm: float
    deg: float
    accuracy: float
    indoor_accuracy: float
    outdoor_accuracy: float
    solved: float
    trusted: float
    epe_mean: float
    epe_median: float
    kept_depth_m: float
    valid_depth: float


class Change(NamedTuple):
    """A model against a baseline. `mean` is in percent for an error, and in points for the accuracy."""

    wins: int
    ties: int
    scenes: int
    mean: float
    interval: tuple[float, float]


@dataclass(frozen=True, eq=False)
class SceneResults:
    name: str
    indoor: bool
    records: dict[str, Array]
    """For each model, on the same frames."""
    drops_failures: bool = False

    def summary(self, model: str) -> SceneMetrics:
        records = self.records[model]
        cm, deg, accuracy = (float(self.headline(model, name)) for name in ("cm", "deg", "accuracy"))
        known = {name: records[name][np.isfinite(records[name])] for name in ("epe_px", "kept_depth_m", "depth_share")}
        epe, depth, share = (values if len(values) else np.array([np.nan]) for values in known.values())
        indoor, outdoor = (float(self._accuracy(records, bound)) for bound in (_INDOOR, _OUTDOOR))
        solved = 100 * np.isfinite(records["metres"]).mean()
        trusted = 100 * records["trusted"].mean()
        points = epe.mean(), np.median(epe), depth.mean(), 100 * share.mean()
        return SceneMetrics(cm, deg, accuracy, indoor, outdoor, solved, trusted, *points)

    def headline(self, model: str, name: str, resampled: bool = False) -> Array:
        """One number, or one for each bootstrap sample. Every model gets the same samples; too few frames give NaN."""
        records = self.records[model]
        if resampled and len(records) < _MIN_BLOCKS:
            return np.full(_RESAMPLES, np.nan)
        records = records[_resamples(len(records))] if resampled else records
        if name == "accuracy":
            return self._accuracy(records, _INDOOR if self.indoor else _OUTDOOR)
        errors = 100 * records["metres"] if name == "cm" else records["degrees"]
        if self.drops_failures:
            return np.ma.filled(np.ma.median(np.ma.masked_invalid(errors), axis=-1), np.inf)
        return np.median(errors, axis=-1)

    def _accuracy(self, records: Array, bound: tuple[float, float]) -> Array:
        counted = np.isfinite(records["metres"]) | (not self.drops_failures)
        within = (records["metres"] < bound[0]) & (records["degrees"] < bound[1])
        return 100 * within.sum(axis=-1) / np.maximum(counted.sum(axis=-1), 1)


def average(scenes: Sequence[SceneResults], model: str) -> SceneMetrics:
    """Every scene weighs the same, as in the paper."""
    return SceneMetrics(*np.mean([scene.summary(model) for scene in scenes], axis=0))


def interval(scenes: Sequence[SceneResults], model: str, name: Headline) -> tuple[float, float]:
    """95% for the scenes' average."""
    return _middle(np.mean([scene.headline(model, name, resampled=True) for scene in scenes], axis=0))


def change(scenes: Sequence[SceneResults], model: str, baseline: str, name: Headline) -> Change:
    def changes(resampled: bool) -> Array:
        new, old = (np.array([s.headline(label, name, resampled) for s in scenes]) for label in (model, baseline))
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(new == old, 0, new - old if name == "accuracy" else 100 * (new / old - 1))

    by_scene = changes(resampled=False)
    wins = by_scene > 0 if name == "accuracy" else by_scene < 0
    spread = _middle(changes(resampled=True).mean(axis=0))
    return Change(int(wins.sum()), int((by_scene == 0).sum()), len(scenes), float(by_scene.mean()), spread)


def _middle(values: Array) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975], method="nearest")
    return float(low), float(high)


def _resamples(count: int) -> Array:
    """Neighbouring frames see the same things and fail together, so they are drawn in blocks."""
    block = min(count // _MIN_BLOCKS, _BLOCK_FRAMES)
    starts = np.random.default_rng(count).integers(count, size=(_RESAMPLES, math.ceil(count / block), 1))
    return ((starts + np.arange(block)) % count).reshape(_RESAMPLES, -1)[:, :count]
