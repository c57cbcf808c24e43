"""Simulated queries from kinds of scene that the shipped model never trains on, with random rigs and maps."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import celloc
from celloc.datasets.simulated import random_film, sample_of
from celloc.events.packet import WINDOW_US
from celloc.files import replacing
from celloc.geometry.poses import offset_pose, random_offsets
from celloc.methods.base import Method, Sample
from celloc.metrics import WRONG_DEGREES, WRONG_METRES, error_sizes, error_vectors
from celloc.progress import progress
from celloc.simulator.scenes import VALIDATION_SCENES
from celloc.simulator.snapshots import Snapshot

WRONG_METRES_INDOORS = 0.15
NO_RIGHT_ANSWER = ("another place", "pure noise", "20 m off", "wrong axes")
_SIZES = ((640, 480), (640, 360), (640, 288), (480, 360), (346, 260))
_DEGENERATE_SCENES = ("corridor", "motorway", "colonnade")
_FILMS = 4


@dataclass(frozen=True, eq=False)
class Query:
    kind: str
    sample: Sample
    indoors: bool
    init_error: tuple[float, float] = (0.5, 5.0)


@dataclass(frozen=True, eq=False)
class Answer:
    kind: str
    indoors: bool
    estimate: celloc.Estimate
    metres: float
    degrees: float

    @property
    def wrong(self) -> bool:
        limit = WRONG_METRES_INDOORS if self.indoors else WRONG_METRES
        return self.kind in NO_RIGHT_ANSWER or self.metres > limit or self.degrees > WRONG_DEGREES


def answer(query: Query, method: Method) -> Answer:
    sample = query.sample
    localizer = celloc.Localizer(sample.point_map, sample.camera, method)
    estimate = localizer.localize(sample.events, sample.T_map_guess, query.init_error)
    metres, degrees = error_sizes(error_vectors([sample.T_map_camera], [estimate.T_map_camera]))[0]
    return Answer(query.kind, query.indoors, replace(estimate, matches=None), metres, degrees)


def validation_queries(places: int, seed: int, cache: Path) -> list[Query]:
    """They are simulated once and kept in the cache. Delete it when the simulator changes."""
    path = cache / f"validation-{places}-{seed}.pickle"
    if not path.exists():
        with replacing(path) as partial, partial.open("wb") as file:
            pickle.dump(list(_simulate(places, seed)), file)
    with path.open("rb") as file:
        queries = pickle.load(file)
    rng = np.random.default_rng(seed)
    return queries + [_with_wrong_axes(query, rng) for query in queries[::11] if query.kind == "ordinary"]


def _with_wrong_axes(query: Query, rng: np.random.Generator) -> Query:
    turn = offset_pose(np.r_[0, 0, 0, rng.normal(0, 0.2, 2), rng.uniform(0.8, 5.5)])
    return Query("wrong axes", replace(query.sample, T_map_guess=query.sample.T_map_guess @ turn), query.indoors)


def _simulate(places: int, seed: int) -> Iterator[Query]:
    earlier: dict[tuple[int, int, bool], Sample] = {}
    for place in progress(range(places), "Simulating"):
        rng = np.random.default_rng([seed, place])
        snapshot = _snapshot(VALIDATION_SCENES[place % 2], seed << 20 | place, rng)
        samples = [sample_of(snapshot, random_film(snapshot, rng), rng) for _ in range(_FILMS)]
        yield from (Query("ordinary", sample, snapshot.indoors) for sample in samples)

        # A tracker's priors: one that is right, and one that claims to be sharp but is further off.
        sharp = (0.015 * snapshot.distance, 0.8)
        yield Query("tracking", _guessed(samples[0], *sharp, rng), snapshot.indoors, sharp)
        yield Query("false lock", _guessed(samples[1], 6 * sharp[0], 3 * rng.random(), rng), snapshot.indoors, sharp)

        init_error, rig = (sharp if place % 3 == 0 else (0.5, 5.0)), snapshot.photo.camera
        if other := earlier.get(key := (rig.width, rig.height, snapshot.indoors)):
            yield Query("another place", replace(samples[2], events=other.events), snapshot.indoors, init_error)
        earlier[key] = samples[3]
        if place % 5 == 0:
            yield Query("pure noise", replace(samples[0], events=_noise(rig, rng)), snapshot.indoors)
        if place % 5 in (1, 2):
            away = samples[0].T_map_guess @ offset_pose(np.array([0, 0, rng.choice([-20, 20]), 0, 0, 0]))
            yield Query("20 m off", replace(samples[0], T_map_guess=away), snapshot.indoors)
        if place % 3 == 0:
            scene = _DEGENERATE_SCENES[place // 3 % 3]
            bare = _snapshot(scene, seed << 20 | place, rng)
            yield Query(scene, sample_of(bare, random_film(bare, rng), rng), bare.indoors)


def _snapshot(scene: str, seed: int, rng: np.random.Generator) -> Snapshot:
    width, height = _SIZES[rng.integers(len(_SIZES))]
    focal = width / 2 / np.tan(np.radians(rng.uniform(42, 85)) / 2)
    return Snapshot.take(scene, seed, celloc.Camera(width, height, focal, focal, width / 2, height / 2), rng)


def _guessed(sample: Sample, metres: float, degrees: float, rng: np.random.Generator) -> Sample:
    return replace(sample, T_map_guess=sample.T_map_camera @ offset_pose(random_offsets(rng, 1, metres, degrees)[0]))


def _noise(camera: celloc.Camera, rng: np.random.Generator) -> celloc.Events:
    count = int(5_000 * 200 ** rng.random())
    return celloc.Events(
        *(rng.integers(top, size=count) for top in (WINDOW_US, camera.width, camera.height, 2)), WINDOW_US
    )
