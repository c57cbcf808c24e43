"""The endless simulated data that the shipped model learns from."""

from collections.abc import Sequence

import numpy as np

from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import offset_pose, random_offsets
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.methods.base import Sample
from celloc.simulator.scenes import TRAINING_SCENES, VALIDATION_SCENES
from celloc.simulator.sensor import SensorModel
from celloc.simulator.snapshots import Snapshot

_SIZE = np.array([256, 144])
# Larger and smaller sensors teach the network what events look like after they are scaled to its own size.
_SENSOR_SCALES = (0.68, 0.8, 1.0, 1.5, 2.0)
_SENSOR_SHARES = (0.14, 0.24, 0.42, 0.08, 0.12)
# The shortest are those of the small views that a search over many places uses.
_FOCAL_PIXELS = (125, 260, 500, 700, 1000)
_FOCAL_QUANTILES = (0, 0.2, 0.5, 0.88, 1)
_SNAPSHOTS_OF_A_PLACE = 16
_FILMS_OF_A_SNAPSHOT = 2
_USES_OF_A_FILM = 3
_SAMPLES_OF_A_PLACE = _SNAPSHOTS_OF_A_PLACE * _FILMS_OF_A_SNAPSHOT * _USES_OF_A_FILM
_FAINT_EVENTS_PER_PIXEL = 0.5
_ROUGH_GUESS_SHARE = 0.1
_ROUGH_GUESS_DEPTHS = 0.12
_ROUGH_GUESS_DEGREES = 15.0


class FreshScenes:
    """Sample i shows one of a few places, a set that moves on as i grows. Ask in rising order.

    A place's SLAM map costs more than all its samples, so few are in use at a time. With one, each run of
    `_SAMPLES_OF_A_PLACE` samples has its own place and shares no work with the others: that suits many loaders.
    """

    def __init__(self, seed: int, places_in_use: int = 32) -> None:
        self._seed = seed
        self._places_in_use = places_in_use
        self._snapshots: dict[tuple[int, int], Snapshot] = {}
        self._films: dict[tuple[int, int, int], Events] = {}

    def __call__(self, index: int, rng: np.random.Generator) -> Sample:
        oldest = index // _SAMPLES_OF_A_PLACE
        place = oldest + int(rng.integers(self._places_in_use))
        view = place, int(rng.integers(_SNAPSHOTS_OF_A_PLACE))
        film = *view, int(rng.integers(_FILMS_OF_A_SNAPSHOT))
        if view not in self._snapshots:
            self._snapshots = {key: kept for key, kept in self._snapshots.items() if key[0] >= oldest}
            self._films = {key: kept for key, kept in self._films.items() if key[0] >= oldest}
            self._snapshots[view] = _snapshot(TRAINING_SCENES, self._seed, *view)
        snapshot = self._snapshots[view]
        if film not in self._films:
            self._films[film] = _training_film(snapshot, np.random.default_rng([self._seed, *film, 1]))
        metres, degrees = DEFAULT_INIT_ERROR
        if rng.random() < _ROUGH_GUESS_SHARE:
            metres = max(metres, _ROUGH_GUESS_DEPTHS * snapshot.distance)
            degrees = _ROUGH_GUESS_DEGREES
        return sample_of(snapshot, self._films[film], rng, (metres, degrees))


def held_out_samples(count: int, seed: int) -> list[Sample]:
    """Samples from kinds of scene that `FreshScenes` never shows."""
    rng = np.random.default_rng(seed)
    snapshots = (_snapshot(VALIDATION_SCENES, seed, *divmod(number, 4)) for number in range(count))
    return [sample_of(snapshot, random_film(snapshot, rng), rng) for snapshot in snapshots]


def _snapshot(scenes: Sequence[str], seed: int, place: int, view: int) -> Snapshot:
    rng = np.random.default_rng([seed, place, view, 0, 1])
    focal = float(np.interp(rng.random(), _FOCAL_QUANTILES, _FOCAL_PIXELS))
    # The image is a part of a larger one, so its centre is anywhere near the optical axis.
    cx, cy = _SIZE / 2 + rng.normal(0, 0.07 * focal, 2)
    camera = Camera(_SIZE[0], _SIZE[1], focal, focal, cx, cy)
    # A view with a short focal length has usually been scaled down.
    scale = 2.0 if focal < 330 and rng.random() < 0.5 else rng.choice(_SENSOR_SCALES, p=_SENSOR_SHARES)
    camera = camera.resized(*np.round(_SIZE * scale).astype(int).tolist())
    return Snapshot.take(scenes[place % len(scenes)], seed << 32 | place, camera, rng)


def random_film(snapshot: Snapshot, rng: np.random.Generator) -> Events:
    return snapshot.film(SensorModel.random(rng), rng)


def _training_film(snapshot: Snapshot, rng: np.random.Generator) -> Events:
    """Many films show next to nothing, and cost as much to learn from as the others. They get a second try."""
    film = random_film(snapshot, rng)
    camera = snapshot.photo.camera
    if len(film) >= _FAINT_EVENTS_PER_PIXEL * camera.width * camera.height:
        return film
    return max(film, random_film(snapshot, rng), key=len)


def sample_of(
    snapshot: Snapshot, events: Events, rng: np.random.Generator, init_error: tuple[float, float] = DEFAULT_INIT_ERROR
) -> Sample:
    guess = snapshot.T_map_camera @ offset_pose(random_offsets(rng, 1, *init_error)[0])
    return Sample(events, snapshot.point_map, snapshot.photo.camera, snapshot.T_map_camera, guess, is_cutout=True)
