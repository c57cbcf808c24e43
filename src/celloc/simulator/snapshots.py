"""Single views of random scenes, each of which can be filmed again with another motion and another sensor."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import level_camera, offset_pose
from celloc.maps.point_map import PointMap
from celloc.simulator.film import Plate
from celloc.simulator.layout import Route
from celloc.simulator.local_maps import random_map
from celloc.simulator.raycast import Tracer
from celloc.simulator.scenes import SCENES
from celloc.simulator.sensor import EventSensor, SensorModel
from celloc.simulator.shading import Lighting
from celloc.simulator.solids import CAMERA, Builder

_ROUTE_METRES = 20.0
_CANDIDATE_VIEWS = 4
_FLYING_SHARE = 0.08


@dataclass(frozen=True, eq=False)
class Snapshot:
    plate: Plate
    point_map: PointMap
    T_map_camera: Array
    distance: float
    """The typical depth of what it shows."""
    T_camera_body: Array
    """The body is level, and its z is the way that a vehicle would drive."""
    indoors: bool

    @classmethod
    def take(cls, scene: str, seed: int, camera: Camera, rng: np.random.Generator) -> "Snapshot":
        tracer, route = _place(scene, seed)
        flying = not route.indoors and rng.random() < _FLYING_SHARE
        views = [_random_view(tracer, route, camera, flying, rng) for _ in range(_CANDIDATE_VIEWS)]
        _, distance, T_map_camera, T_camera_body = max(views, key=lambda view: view[0])
        margin = camera.width // 16
        plate = Plate.take(tracer, Lighting.random(rng, route.indoors), camera, T_map_camera, margin)
        # Were the map to end at a set distance from the image's border, its edge would give the pose away.
        left, top, right, bottom = rng.integers(-margin, 5 * margin, 4).tolist()
        around = camera.cropped(-left, -top, camera.width + left + right, camera.height + top + bottom)
        points = random_map(tracer, around.undistorted(), T_map_camera, distance, route.indoors, rng)
        # A map must have a point; this one is under the ground.
        point_map = PointMap(np.vstack([points, [0, 0, -500]]))
        return cls(plate, point_map, T_map_camera, distance, T_camera_body, route.indoors)

    def film(self, model: SensorModel, rng: np.random.Generator, pixels: float | None = None) -> Events:
        """A window of events that ends at the snapshot's pose, in which the image moves by about `pixels`."""
        camera = self.plate.camera
        angle = (pixels or 1.8 * 18 ** rng.random()) / camera.fx
        turn = rng.normal(0, angle, 3) * [0.5, 0.9, 0.3]
        move = rng.normal(0, angle * self.distance, 3) * 0.5 * rng.random()
        if not self.indoors and rng.random() < 0.45:
            turn *= 0.3 * rng.random()
            metres = 3 * angle * self.distance if pixels or rng.random() < 0.4 else 0.1 * self.distance * rng.random()
            move = 0.1 * move + self.T_camera_body[:3, 2] * min(1.4, metres) * rng.choice([1, -1])
        velocity = np.concatenate([move, turn])
        swerve = rng.normal(0, 0.2, 6) * np.repeat([np.linalg.norm(move) / 3, np.linalg.norm(turn)], 3)

        def motion(shares: Array) -> Array:
            before = 1 - shares[:, None]
            return offset_pose(before * velocity + before**2 * swerve)

        return EventSensor(model, camera.width, camera.height, rng).watch(self.plate.frames(motion), 0, WINDOW_US)


@lru_cache(maxsize=4)
def _place(scene: str, seed: int) -> tuple[Tracer, Route]:
    builder = Builder(seed)
    route = SCENES[scene](builder, _ROUTE_METRES)
    return Tracer(builder.solids()), route


def _random_view(
    tracer: Tracer, route: Route, camera: Camera, flying: bool, rng: np.random.Generator
) -> tuple[float, float, Array, Array]:
    """How much shape a view shows, its typical depth, its pose, and its body's pose in it."""
    position, heading = route.at(np.array(rng.uniform(0, _ROUTE_METRES)))
    position = position + rng.uniform(-1, 1, 3) * ([0.3, 0.3, 0.3] if route.indoors else [0, 1, 0.3])
    pitch = rng.normal(-0.15, 0.17) if route.indoors else rng.normal(-0.03, 0.09)
    if flying:
        position[2], pitch = rng.uniform(6, 20), -rng.uniform(0.5, np.pi / 2)
    roll = rng.uniform(-np.pi, np.pi) if rng.random() < 0.04 else rng.normal(0, 0.09 if route.indoors else 0.04)
    T_body_camera = offset_pose(np.array([0, 0, 0, pitch, rng.normal(0, 0.45), 0])) @ offset_pose(np.r_[[0] * 5, roll])
    T_map_camera = level_camera(position, heading) @ T_body_camera

    coarse = camera.undistorted().resized(24, 14)
    directions = coarse.rays(coarse.pixel_grid()).reshape(-1, 3) @ T_map_camera[:3, :3].T
    depth = np.minimum(tracer.cast(position, directions, CAMERA)[0], 60).reshape(14, 24)
    bends = [np.abs(np.diff(np.log(depth), 2, axis=axis)) > 0.03 for axis in (0, 1)]
    shape = (bends[0].mean() + 2 * bends[1].mean()) * rng.uniform(0.4, 1) * (np.percentile(depth, 10) > 0.8)
    return shape, float(np.clip(1 / np.mean(1 / depth), 1, 25)), T_map_camera, T_body_camera.T
