"""Single events whose times are wrong. Drivers let a few through: left from the last run, or a second in the past."""

import numpy as np

from celloc.arrays import Array, compiled

# Real sensors deliver events a little out of order.
DISORDER_US = 10_000
# No message of events spans as much, unless the camera saw next to nothing.
FAR_US = 500_000
# More than this in one place is no accident: the clock was reset, or the events were never sorted.
MOST_STRAYS = 64


def find_strays(t_us: Array) -> Array | None:
    """Which of these times are far out of order, or None if none is. Those that keep the majority's order are not."""
    if (t_us[1:] >= t_us[:-1]).all() or (np.maximum.accumulate(t_us) - t_us).max() <= DISORDER_US:
        return None
    ordered = _longest_ordered(np.ascontiguousarray(t_us, np.int64))
    limits = np.iinfo(np.int64)
    before = np.maximum.accumulate(np.where(ordered, t_us, limits.min))
    after = np.minimum.accumulate(np.where(ordered, t_us, limits.max)[::-1])[::-1]
    # Two times that are each half the tolerance out, in opposite directions, are the whole of it apart.
    return (t_us + DISORDER_US // 2 < before) | (t_us - DISORDER_US // 2 > after)


def are_few(strays: Array) -> bool:
    count = int(strays.sum())
    return count <= max(MOST_STRAYS, len(strays) // 1000) and count <= len(strays) // 8


@compiled
def _longest_ordered(values: Array) -> Array:
    """A mask of the longest subsequence that never falls, by patience sorting."""
    tops = np.empty(len(values), np.int64)
    top_index = np.empty(len(values), np.int64)
    previous = np.empty(len(values), np.int64)
    piles = 0
    for i in range(len(values)):
        pile = piles
        if piles and values[i] < tops[piles - 1]:
            pile = int(np.searchsorted(tops[:piles], values[i], side="right"))
        tops[pile] = values[i]
        top_index[pile] = i
        previous[i] = top_index[pile - 1] if pile else -1
        piles = max(piles, pile + 1)
    kept = np.zeros(len(values), np.bool_)
    index = top_index[piles - 1]
    while index >= 0:
        kept[index] = True
        index = previous[index]
    return kept
