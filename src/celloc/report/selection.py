"""Which frames the page shows. The choice depends on the results alone, so every machine draws the same."""

import numpy as np

from celloc.arrays import Array
from celloc.report.results import Results

MAX_PICTURED = 60
MAX_PLOTTED = 20_000
_SHORT_RUN_FRAMES = 24
# A picture costs about 20 ms, so one for each second of the recording keeps the report to a small share of a run.
_MIN_SPREAD = 8
_MAX_SPREAD = 28
_WORST_PICTURED = 3
_APART_US = 1_000_000


def pictured_frames(results: Results) -> list[int]:
    """All of a short run. Of a long one: an even spread, the worst, and as many changes of status as fit."""
    if len(results) <= _SHORT_RUN_FRAMES:
        return list(range(len(results)))
    seconds = np.ptp(results.t_us) // 1_000_000
    chosen = set(evenly(np.arange(len(results)), int(np.clip(seconds, _MIN_SPREAD, _MAX_SPREAD))))
    chosen.update(_worst_apart(results, results.trusted, _WORST_PICTURED))
    chosen.update(_worst_apart(results, ~results.trusted, 1))
    chosen.update(np.unique(results.statuses, return_index=True)[1].tolist())
    changes = np.setdiff1d(_status_changes(results), list(chosen))
    chosen.update(evenly(changes, MAX_PICTURED - len(chosen)))
    return sorted(chosen)


def plotted_frames(results: Results, needed: list[int]) -> Array:
    """All, or of a very long run the `needed` ones and each stretch's worst of every status, so no fault is hidden."""
    everything = np.arange(len(results))
    if len(results) <= MAX_PLOTTED:
        return everything
    badness = np.nan_to_num(results.badness(), nan=-1)
    status_names, status = np.unique(results.statuses, return_inverse=True)
    stretch = everything * (MAX_PLOTTED // len(status_names)) // len(results)
    worst_first = np.argsort(-badness, kind="stable")
    groups = (stretch * len(status_names) + status)[worst_first]
    return np.union1d(worst_first[np.unique(groups, return_index=True)[1]], needed).astype(np.int64)


def _worst_apart(results: Results, among: Array, count: int) -> list[int]:
    """The worst frames that are not each other's neighbours, which would show the same thing."""
    frames: list[int] = []
    while len(frames) < count and (worst := results.worst(among)) is not None:
        frames.append(worst)
        among = among & (np.abs(results.t_us - results.t_us[worst]) > _APART_US)
    return frames


def _status_changes(results: Results) -> Array:
    """The first frame of each new status."""
    return 1 + np.flatnonzero(results.statuses[1:] != results.statuses[:-1])


def evenly(items: Array, count: int) -> list[int]:
    """At most `count` of the items, with the first and, if there is room, the last."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(np.int64)].tolist()
