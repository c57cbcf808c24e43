"""Single views of random scenes, each of which can be filmed again with another motion and another sensor."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import level_camera, offset_pose
from celloc.maps.point_map import PointMap
from celloc.simulator.film import Photograph
from celloc.simulator.layout import Route
from celloc.simulator.local_maps import local_points
from celloc.simulator.map_flaws import saved_map
from celloc.simulator.raycast import Tracer
from celloc.simulator.scenes import SCENES
from celloc.simulator.sensor import EventSensor, SensorModel
from celloc.simulator.shading import Lighting
from celloc.simulator.slam_maps import merged_sweeps
from celloc.simulator.solids import CAMERA, Builder

_ROUTE_METRES = 20.0
_CANDIDATE_VIEWS = 3
_FLYING_SHARE = 0.12
_DRIVING_SHARE = 0.6
_MAX_STEP_METRES = 1.8
_SLAM_SHARE_INDOORS = 0.35
_SLAM_SHARE_OUTDOORS = 0.66
# Of the snapshots of a place that has a SLAM map; the others get a local one.
_ON_THE_RUN_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Snapshot:
    photo: Photograph
    point_map: PointMap
    T_map_camera: Array
    distance: float
    """The typical depth of what it shows."""
    T_camera_body: Array
    """The body is level, and its z is the way that a vehicle would drive."""
    indoors: bool

    @classmethod
    def take(cls, scene: str, seed: int, camera: Camera, rng: np.random.Generator) -> "Snapshot":
        place = _place(scene, seed)
        route = place.route
        on_the_run = place.has_slam_map and rng.random() < _ON_THE_RUN_SHARE
        flying = not route.indoors and not on_the_run and rng.random() < _FLYING_SHARE
        views = [_random_view(place.tracer, route, camera, flying, rng) for _ in range(_CANDIDATE_VIEWS)]
        view = max(views, key=lambda view: view.shape)
        lighting = Lighting.random(rng, route.indoors)
        photo = Photograph.take(place.tracer, lighting, camera, view.T_map_camera, camera.width // 16)
        point_map = place.slam_map if on_the_run else _local_map(place, photo, view, rng)
        return cls(photo, point_map, view.T_map_camera, view.distance, view.T_camera_body, route.indoors)

    def film(self, model: SensorModel, rng: np.random.Generator, pixels: float | None = None) -> Events:
        """A window of events that ends at the snapshot's pose, in which the image moves by about `pixels`."""
        camera = self.photo.camera
        angle = (pixels or 1.8 * 18 ** rng.random()) / camera.fx
        turn = rng.normal(0, angle, 3) * [0.5, 0.9, 0.3]
        move = rng.normal(0, angle * self.distance, 3) * 0.5 * rng.random()
        if not self.indoors and rng.random() < _DRIVING_SHARE:
            turn *= 0.3 * rng.random()
            metres = 3 * angle * self.distance if pixels or rng.random() < 0.3 else 0.16 * self.distance * rng.random()
            way = 1 if rng.random() < 0.8 else -1
            move = 0.1 * move + way * min(_MAX_STEP_METRES, metres) * self.T_camera_body[:3, 2]
        velocity = np.concatenate([move, turn])
        swerve = rng.normal(0, 0.2, 6) * np.repeat([np.linalg.norm(move) / 3, np.linalg.norm(turn)], 3)

        def motion(shares: Array) -> Array:
            before = 1 - shares[:, None]
            return offset_pose(before * velocity + before**2 * swerve)

        return EventSensor(model, camera.width, camera.height, rng).watch(self.photo.frames(motion), 0, WINDOW_US)


class _Place:
    def __init__(self, scene: str, seed: int) -> None:
        builder = Builder(seed)
        self.route = SCENES[scene](builder, _ROUTE_METRES)
        self.tracer = Tracer(builder.solids())
        self._rng = np.random.default_rng(seed)
        self.has_slam_map = self._rng.random() < (_SLAM_SHARE_INDOORS if self.route.indoors else _SLAM_SHARE_OUTDOORS)

    @cached_property
    def slam_map(self) -> PointMap:
        indoors = self.route.indoors
        voxel = self._rng.choice([0.02, 0.03, 0.05, 0.05] if indoors else [0.05, 0.1, 0.1, 0.1, 0.15])
        return saved_map(merged_sweeps(self.tracer, self.route, self._rng), indoors, self._rng, voxel)


_place = lru_cache(maxsize=40)(_Place)


class _View(NamedTuple):
    shape: float
    """How much of it there is to see."""
    distance: float
    T_map_camera: Array
    T_camera_body: Array


def _local_map(place: _Place, photo: Photograph, view: _View, rng: np.random.Generator) -> PointMap:
    # Were the map to end at a set distance from the image's border, its edge would give the pose away.
    left, top, right, bottom = rng.integers(-photo.margin, 5 * photo.margin, 4).tolist()
    camera = photo.camera
    around = camera.cropped(-left, -top, camera.width + left + right, camera.height + top + bottom).undistorted()
    indoors = place.route.indoors
    return saved_map(local_points(place.tracer, around, view.T_map_camera, view.distance, indoors, rng), indoors, rng)


def _random_view(tracer: Tracer, route: Route, camera: Camera, flying: bool, rng: np.random.Generator) -> _View:
    position, heading = route.at(np.array(rng.uniform(0, _ROUTE_METRES)))
    position = position + rng.uniform(-1, 1, 3) * ([0.3, 0.3, 0.3] if route.indoors else [0, 1, 0.3])
    pitch = rng.normal(-0.15, 0.17) if route.indoors else rng.normal(-0.04, 0.07)
    if flying:
        position[2] = rng.uniform(6, 20)
        pitch = -rng.uniform(0.5, np.pi / 2)
    roll = rng.uniform(-np.pi, np.pi) if rng.random() < 0.04 else rng.normal(0, 0.09 if route.indoors else 0.04)
    T_body_camera = offset_pose(np.array([0, 0, 0, pitch, rng.normal(0, 0.45), 0])) @ offset_pose(np.r_[[0] * 5, roll])
    T_map_camera = level_camera(position, heading) @ T_body_camera

    coarse = camera.undistorted().resized(24, 14)
    directions = coarse.rays(coarse.pixel_grid()).reshape(-1, 3) @ T_map_camera[:3, :3].T
    depth = np.minimum(tracer.cast(position, directions, CAMERA)[0], 60).reshape(14, 24)
    bends = [np.abs(np.diff(np.log(depth), 2, axis=axis)) > 0.03 for axis in (0, 1)]
    shape = (bends[0].mean() + 2 * bends[1].mean()) * rng.uniform(0.4, 1) * (np.percentile(depth, 10) > 0.8)
    return _View(shape, float(np.clip(1 / np.mean(1 / depth), 1, 25)), T_map_camera, T_body_camera.T)
