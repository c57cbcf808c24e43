"""Scoring poses against true ones. A query without a pose counts as an infinite error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import change_between
from celloc.limits import WRONG_DEGREES, WRONG_METRES

ACCURATE_METRES = 0.25
ACCURATE_DEGREES = 2.0
_MIN_POSES_FOR_SCATTER = 3


@dataclass(frozen=True)
class Score:
    """Medians and shares are over all the queries, with or without a pose, except for `wrong`."""

    queries: int
    given: float
    """The share that has a pose."""
    median_m: float
    median_deg: float
    accurate: float
    """The share within 25 cm and 2 degrees."""
    wrong: float
    """The share of the given poses that are past 50 cm or 3 degrees."""
    scatter_m: float
    """The median error after each recording's constant offset is taken out."""
    scatter_deg: float

    def __str__(self) -> str:
        finite = np.isfinite(self.median_m)
        median = f"{100 * self.median_m:.1f} cm, {self.median_deg:.2f} deg" if finite else "infinite (too few poses)"
        bound = f"{100 * ACCURATE_METRES:g} cm and {ACCURATE_DEGREES:g} deg"
        return f"median error {median}; {self.accurate:.0%} within {bound}"


def error_vectors(true_poses: Iterable[Array], poses: Iterable[Array | None]) -> Array:
    """(N, 2, 3): metres, then a rotation vector in degrees, in the true camera's axes. Infinite for a None."""
    pairs = list(zip(true_poses, poses, strict=True))
    vectors = np.full((len(pairs), 2, 3), np.inf)
    given = [index for index, (_, pose) in enumerate(pairs) if pose is not None]
    if given:
        true, found = np.array([pairs[index] for index in given]).swapaxes(0, 1)
        vectors[given] = change_between(true, found).reshape(-1, 2, 3) @ true[:, :3, :3] * [[1], [np.degrees(1)]]
    return vectors


def error_sizes(vectors: Array) -> Array:
    """(N, 2): metres and degrees."""
    return np.linalg.norm(vectors, axis=-1)


def share_within(vectors: Array, metres: float, degrees: float) -> float:
    return float((error_sizes(vectors) < [metres, degrees]).all(axis=1).mean())


def score(recordings: Sequence[Array]) -> Score:
    """Pool the `error_vectors` of one recording or more. There must be at least one query."""
    vectors = np.concatenate(recordings)
    sizes = error_sizes(vectors)
    given = sizes[np.isfinite(sizes[:, 0])]
    median_m, median_deg = np.median(sizes, axis=0).tolist()
    scatter = error_sizes(np.concatenate([_without_offset(recording) for recording in recordings]))
    scatter_m, scatter_deg = np.median(scatter, axis=0).tolist()
    return Score(
        queries=len(sizes),
        given=len(given) / len(sizes),
        median_m=median_m,
        median_deg=median_deg,
        accurate=share_within(vectors, ACCURATE_METRES, ACCURATE_DEGREES),
        wrong=int((given > [WRONG_METRES, WRONG_DEGREES]).any(axis=1).sum()) / max(len(given), 1),
        scatter_m=scatter_m,
        scatter_deg=scatter_deg,
    )


def _without_offset(vectors: Array) -> Array:
    given = vectors[np.isfinite(vectors[:, 0, 0])]
    return vectors - np.median(given, axis=0) if len(given) >= _MIN_POSES_FOR_SCATTER else np.full_like(vectors, np.inf)
