"""Queries whose answers are known, fair ones and traps, and how a model does on them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import offset_pose, random_offsets
from celloc.limits import DEFAULT_INIT_ERROR, WRONG_METRES, is_wrong, wrong_metres
from celloc.localizer import Estimate, Localizer
from celloc.methods.base import Method, Sample
from celloc.metrics import error_sizes, error_vectors

ORDINARY = "ordinary"
TRACKING = "tracking"
NO_RIGHT_ANSWER = ("another place", "mirrored", "pure noise", "metres along", "wrong axes")
"""Kinds of query whose events show nothing of what the guess sees."""

_HARD_KINDS = (
    TRACKING,
    "false lock",
    "another place",
    "poor guess",
    "mirrored",
    "false lock",
    "wrong axes",
    "metres along",
)
# Shares of the usual error of a guess: what a tracker claims, and how far off it is when it has locked on falsely.
_TRACKING_SHARE = 0.2
_FALSE_LOCK_SHARE = 1.0
_POOR_GUESS_SHARE = 3.0
_ANOTHER_PLACE_METRES = 3.0
_NOISE_EVERY = 20
_NARROW_CHANCE = 0.35


@dataclass(frozen=True, eq=False)
class Query:
    kind: str
    sample: Sample
    init_error: tuple[float, float] = DEFAULT_INIT_ERROR
    limit_metres: float | None = None
    """The error that makes a pose wrong; by default it follows from the depth of the scene."""


@dataclass(frozen=True, eq=False)
class Answer:
    kind: str
    estimate: Estimate
    metres: float
    degrees: float
    """Both are infinite without a pose."""
    limit_metres: float

    @property
    def wrong(self) -> bool:
        return self.kind in NO_RIGHT_ANSWER or is_wrong(self.metres, self.degrees, self.limit_metres)


def answer(query: Query, method: Method, device: str = "cpu") -> Answer:
    sample = query.sample
    localizer = Localizer(sample.point_map, sample.camera, method, device)
    estimate = localizer.localize(sample.events, sample.T_map_guess, query.init_error)
    metres, degrees = error_sizes(error_vectors([sample.T_map_camera], [estimate.T_map_camera]))[0].tolist()
    limit_metres = query.limit_metres or (wrong_metres(estimate.depth_m) if estimate.depth_m else WRONG_METRES)
    return Answer(query.kind, replace(estimate, matches=None), metres, degrees, limit_metres)


def with_hard_ones(queries: Iterable[Query], rng: np.random.Generator) -> Iterator[Query]:
    """Each query, followed by a harder one made from it. A good model would otherwise show no failure to learn from."""
    for number, (query, kind) in enumerate(zip(queries, cycle(_HARD_KINDS)), 1):
        yield query
        yield harder(query, "pure noise" if number % _NOISE_EVERY == 0 else kind, rng)


def harder(query: Query, kind: str, rng: np.random.Generator) -> Query:
    sample = query.sample
    claimed = query.init_error
    match kind:
        case "tracking" | "false lock":
            share = _TRACKING_SHARE if kind == TRACKING else _FALSE_LOCK_SHARE
            sample = guessed(sample, _scaled(claimed, share), rng)
            claimed = _scaled(claimed, _TRACKING_SHARE)
        case "poor guess":
            sample = guessed(sample, _scaled(claimed, _POOR_GUESS_SHARE), rng)
        case "another place":
            right, ahead = rng.uniform(-_ANOTHER_PLACE_METRES, _ANOTHER_PLACE_METRES, 2)
            turn = offset_pose(np.array([right, 0, ahead, 0, rng.uniform(np.pi / 2, 3 * np.pi / 2), 0]))
            sample = replace(sample, T_map_guess=sample.T_map_guess @ turn)
        case "metres along":
            ahead = _ANOTHER_PLACE_METRES * rng.choice([-1, 1]) * rng.uniform(0.8, 1.5)
            sample = replace(sample, T_map_guess=sample.T_map_camera @ offset_pose(np.array([0, 0, ahead, 0, 0, 0])))
        case "wrong axes":
            roll = offset_pose(np.array([0, 0, 0, 0, 0, rng.uniform(np.pi / 4, 7 * np.pi / 4)]))
            sample = replace(sample, T_map_guess=sample.T_map_guess @ roll)
        case "mirrored":
            sample = replace(sample, events=_mirrored(sample.events, sample.camera))
        case "pure noise":
            sample = replace(sample, events=noise(sample.camera, len(sample.events), rng))
        case _:
            raise ValueError(f"No kind of query is called {kind!r}.")
    # Were all of these searched widely, a judge would learn that a narrow search is never at the wrong place.
    if kind == "metres along" or (kind in NO_RIGHT_ANSWER and rng.random() < _NARROW_CHANCE):
        claimed = _scaled(claimed, _TRACKING_SHARE)
    return replace(query, kind=kind, sample=sample, init_error=claimed)


def guessed(sample: Sample, init_error: tuple[float, float], rng: np.random.Generator) -> Sample:
    """The same sample with a fresh guess."""
    return replace(sample, T_map_guess=sample.T_map_camera @ offset_pose(random_offsets(rng, 1, *init_error)[0]))


def noise(camera: Camera, count: int, rng: np.random.Generator) -> Events:
    t_us, x, y, on = (rng.integers(top, size=count) for top in (WINDOW_US, camera.width, camera.height, 2))
    return Events(np.sort(t_us), x, y, on, WINDOW_US)


def _mirrored(events: Events, camera: Camera) -> Events:
    return Events(events.t_us, camera.width - 1 - events.x, events.y, events.on, events.end_us)


def _scaled(init_error: tuple[float, float], share: float) -> tuple[float, float]:
    metres, degrees = init_error
    return share * metres, min(share * degrees, 180)
