"""Simulated queries from places that the shipped model never trains on, with random rigs, sensors and maps."""

import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import celloc
from celloc.datasets.simulated import random_film, sample_of
from celloc.files import replacing
from celloc.limits import WRONG_METRES, WRONG_METRES_INDOORS
from celloc.methods.base import Sample
from celloc.simulator.scenes import VALIDATION_SCENES
from celloc.simulator.snapshots import Snapshot
from celloc.training.trials import ORDINARY, TRACKING, Query, harder, with_hard_ones

_SIZES = ((640, 480), (640, 360), (768, 288), (480, 360), (346, 260))
_FIELD_OF_VIEW_DEGREES = (45, 85)
_DEGENERATE_SCENES = ("corridor", "motorway", "colonnade")
# Kinds that the model trains on are here too, as other places: they are the most like real drives.
_SCENES = (*VALIDATION_SCENES, "country", "street", "room", *VALIDATION_SCENES, "country", "street")
_DEGENERATE_EVERY = 8
_TRACKING_CHANCE = 0.25
_VIEWS, _FILMS = 4, 2
# Training's places have seeds below this.
_FIRST_SEED = 1 << 50


def validation_queries(places: int, seed: int, cache: Path) -> Iterator[Query]:
    """Each place is simulated once and kept in the cache. Delete that when the simulator changes."""
    rng = np.random.default_rng(seed)
    degenerate = range(0, places, _DEGENERATE_EVERY)
    ordinary = (query for place in range(places) if place not in degenerate for query in _queries(seed, place, cache))
    for query in with_hard_ones(ordinary, rng):
        yield query
        # These are cheap, and a tracker leans on them.
        if query.kind == ORDINARY and rng.random() < _TRACKING_CHANCE:
            yield harder(query, TRACKING, rng)
    for place in degenerate:
        yield from _queries(seed, place, cache)[::_FILMS]


def _queries(seed: int, place: int, cache: Path) -> list[Query]:
    path = cache / f"place-{seed}-{place}.pickle"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(pickle.dumps(_simulate(seed, place)))
    scene, indoors, samples = pickle.loads(path.read_bytes())
    kind = scene if scene in _DEGENERATE_SCENES else ORDINARY
    return [Query(kind, sample, limit_metres=WRONG_METRES_INDOORS if indoors else WRONG_METRES) for sample in samples]


def _simulate(seed: int, place: int) -> tuple[str, bool, list[Sample]]:
    rounds, position = divmod(place, _DEGENERATE_EVERY)
    scene = _SCENES[(place - rounds) % len(_SCENES)] if position else _DEGENERATE_SCENES[rounds % 3]
    rng = np.random.default_rng([seed, place])
    snapshots = [Snapshot.take(scene, _FIRST_SEED | seed << 20 | place, _camera(rng), rng) for _ in range(_VIEWS)]
    samples = [sample_of(each, random_film(each, rng), rng) for each in snapshots for _ in range(_FILMS)]
    return scene, snapshots[0].indoors, samples


def _camera(rng: np.random.Generator) -> celloc.Camera:
    width, height = _SIZES[rng.integers(len(_SIZES))]
    focal = width / 2 / np.tan(np.radians(rng.uniform(*_FIELD_OF_VIEW_DEGREES)) / 2)
    return celloc.Camera(width, height, focal, focal, width / 2, height / 2)
