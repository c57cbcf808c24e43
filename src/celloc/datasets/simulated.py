"""The endless simulated data that the shipped model learns from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import offset_pose, random_offsets
from celloc.methods.base import Sample
from celloc.simulator.scenes import TRAINING_SCENES, VALIDATION_SCENES
from celloc.simulator.sensor import SensorModel
from celloc.simulator.snapshots import Snapshot

_SIZE = np.array([256, 144])
# Larger and smaller sensors teach the network what events look like after they are scaled to its own size.
_SENSOR_SCALES, _SENSOR_SHARES = (0.7, 1.0, 1.5, 2.0), (0.05, 0.6, 0.17, 0.18)
_USES_OF_A_SNAPSHOT = 24
_SNAPSHOTS_IN_USE = 400
# Filming costs more than the rest of a sample, so each snapshot is filmed only once in a round.
_SAMPLES_IN_A_ROUND = 1600
_SNAPSHOTS_OF_A_SCENE = 2
# Of all other films, and of those from large sensors outdoors, where events are so dense that their times say little.
_UNTIMED_SHARES = (0.06, 0.45)


class FreshScenes:
    """Sample i films one of a few hundred snapshots, a set that moves on as i grows. Ask in rising order."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._snapshots: dict[int, Snapshot] = {}
        self._films: dict[int, Events] = {}
        self._round = 0

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        oldest = index // _USES_OF_A_SNAPSHOT
        number = oldest + int(rng.integers(_SNAPSHOTS_IN_USE))
        if number not in self._snapshots:
            self._snapshots = {kept: snapshot for kept, snapshot in self._snapshots.items() if kept >= oldest}
            self._snapshots[number] = _snapshot(TRAINING_SCENES, self._seed, number)
        if self._round != index // _SAMPLES_IN_A_ROUND:
            self._round, self._films = index // _SAMPLES_IN_A_ROUND, {}
        if number not in self._films:
            self._films[number] = random_film(
                self._snapshots[number], np.random.default_rng([self._seed, number, self._round])
            )
        return sample_of(self._snapshots[number], self._films[number], rng)


def held_out_samples(count: int, seed: int) -> list[Sample]:
    """Samples from kinds of scene that `FreshScenes` never shows."""
    rng = np.random.default_rng(seed)
    snapshots = (_snapshot(VALIDATION_SCENES, seed, number) for number in range(count))
    return [sample_of(snapshot, random_film(snapshot, rng), rng) for snapshot in snapshots]


def _snapshot(scenes: Sequence[str], seed: int, number: int) -> Snapshot:
    rng = np.random.default_rng([seed, number, 0, 1])
    focal = 190 * 4.2 ** (rng.random() ** 0.8)
    # The image is a part of a larger one, so its centre is anywhere near the optical axis.
    cx, cy = _SIZE / 2 + rng.normal(0, 0.07 * focal, 2)
    camera = Camera(_SIZE[0], _SIZE[1], focal, focal, cx, cy)
    camera = camera.resized(*np.round(_SIZE * rng.choice(_SENSOR_SCALES, p=_SENSOR_SHARES)).astype(int).tolist())
    place = number // _SNAPSHOTS_OF_A_SCENE
    return Snapshot.take(scenes[place % len(scenes)], seed << 32 | place, camera, rng)


def random_film(snapshot: Snapshot, rng: np.random.Generator) -> Events:
    model = SensorModel.random(rng)
    if rng.random() >= _UNTIMED_SHARES[bool(not snapshot.indoors and snapshot.plate.camera.width > _SIZE[0])]:
        return snapshot.film(model, rng)
    return _untimed(snapshot.film(replace(model, threshold=0.6 * model.threshold), rng), snapshot.plate.camera, rng)


def sample_of(snapshot: Snapshot, events: Events, rng: np.random.Generator) -> Sample:
    guess = snapshot.T_map_camera @ offset_pose(random_offsets(rng, 1, 0.5, 5)[0])
    return Sample(events, snapshot.point_map, snapshot.plate.camera, snapshot.T_map_camera, guess)


def _untimed(events: Events, camera: Camera, rng: np.random.Generator) -> Events:
    """What is left of events that were stored as frames: which pixels fired, and nothing of when or how often."""
    fired = np.zeros((2, camera.height, camera.width), bool)
    fired[events.on.view(np.uint8), events.y, events.x] = True
    on, y, x = np.nonzero(fired)
    return Events(rng.integers(WINDOW_US, size=len(x)), x, y, on, WINDOW_US)
