"""A whole simulated recording: events, map, true poses and guesses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy.spatial.transform import Rotation

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US, Events
from celloc.events.source import EventsInMemory
from celloc.geometry.camera import Camera
from celloc.geometry.poses import (
    invert,
    level_camera,
    make_pose,
    offset_pose,
    random_offsets,
    transform,
)
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap
from celloc.maps.voxel_grid import VoxelGrid
from celloc.simulator.film import Photograph
from celloc.simulator.lidar import Lidar
from celloc.simulator.raycast import Tracer
from celloc.simulator.scenes import SCENES
from celloc.simulator.sensor import EventSensor, SensorModel
from celloc.simulator.shading import Lighting
from celloc.simulator.solids import Builder
from celloc.simulator.traffic import Traffic

DEFAULT_CAMERA = Camera(640, 480, 520.0, 520.0, 322.5, 236.5, "radtan", (-0.09, 0.04, 0.0004, -0.0002))
MAX_SECONDS = 3600
MAX_ROUTE_METRES = 2500
_TRUTH_STEP_US = 10_000
_SURGE_RADIANS_A_SECOND = 1.2


@dataclass(frozen=True)
class Scenario:
    scene: str = "street"
    seed: int = 0
    seconds: float = 2.0
    camera: Camera = DEFAULT_CAMERA
    speed: float | None = None
    """Metres a second; by default 0.8 indoors and 5 outdoors."""
    sway: float = 1.0
    """Scales the camera's weaving and turning about its route."""
    stop: tuple[float, float] = (0.0, 0.0)
    """The camera stands still between these two times, in seconds from the start."""
    mount_degrees: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The camera's turn about its own x, y and z from looking ahead: (-90, 0, 0) looks down."""
    altitude: float = 0.0
    """Metres above the usual route, for the camera and the LiDAR alike."""
    sensor: SensorModel = field(default_factory=SensorModel)
    lidar: Lidar = field(default_factory=Lidar)
    scan_spacing: float | None = None
    """Metres between the sweeps of the map; by default 1 indoors and 3 outdoors."""
    change_share: float = 0.03
    """The share of movable things that came after the map was made; as many have gone."""
    start_us: int = 1_000_000
    surge: float = 0.0
    """The share by which the speed rises and falls."""
    traffic: bool = False
    """Whether vehicles or people move about. Within one window they stand still."""
    visit: int = 0
    """Chooses the light, the sway and the traffic anew, in the same place."""
    site_step_metres: float = 0.0
    """The place is laid out for a whole multiple of this length, so that visits of unlike length share it."""

    def __post_init__(self) -> None:
        if self.scene not in SCENES:
            raise InputError(f"There is no scene {self.scene!r}. Choose one of: {', '.join(SCENES)}.")
        if not WINDOW_US / 1e6 <= self.seconds <= MAX_SECONDS:
            raise InputError(f"A recording of {self.seconds} s cannot be simulated. Give 0.1 to {MAX_SECONDS} s.")
        if self.seed < 0 or not (self.speed is None or 0 <= self.speed <= 100):
            raise InputError("The seed must be 0 or more, and the speed from 0 to 100 m/s.")


class Recording:
    """Each part is simulated when it is first asked for; the same scenario always gives the same recording."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.camera = scenario.camera
        indoors = SCENES[scenario.scene](Builder(scenario.seed), 0).indoors
        self._speed = (0.8 if indoors else 5.0) if scenario.speed is None else scenario.speed
        self._length = self._speed * scenario.seconds
        if self._length > MAX_ROUTE_METRES:
            raise InputError(f"The route would be longer than {MAX_ROUTE_METRES} m. Lower the seconds or the speed.")
        builder = Builder(scenario.seed, scenario.change_share)
        step = scenario.site_step_metres
        route = SCENES[scenario.scene](builder, step * max(math.ceil(self._length / step), 1) if step else self._length)
        self.route = replace(route, height=route.height + scenario.altitude)
        self._tracer = Tracer(builder.solids())
        windows = round(scenario.seconds * 1e6 / WINDOW_US)
        self.query_times_us = scenario.start_us + WINDOW_US * np.arange(1, windows + 1)

    @cached_property
    def truth(self) -> Trajectory:
        """The camera's poses, at 100 Hz."""
        scenario = self.scenario
        rng = self.rng("truth")
        t_us = np.arange(scenario.start_us, self.query_times_us[-1] + 1, _TRUTH_STEP_US)
        clock = (t_us - scenario.start_us) / 1e6
        first, last = scenario.stop
        seconds_from_stop = np.maximum(first - clock, clock - last) if last > first else np.inf + clock
        moving = np.cumsum(np.clip(seconds_from_stop, 0, 1)) * _TRUTH_STEP_US / 1e6
        ahead = scenario.surge * np.sin(_SURGE_RADIANS_A_SECOND * moving) / _SURGE_RADIANS_A_SECOND
        position, heading = self.route.at(self._speed * (moving + ahead))

        waves = np.sin(rng.uniform(0.8, 2.6, 6) * moving[:, None] + rng.uniform(0, 2 * np.pi, 6))
        reach = [0.12, 0.1, 0.1, 0.08, 0.1, 0.05] if self.route.indoors else [0.25, 0.05, 0.1, 0.03, 0.07, 0.02]
        sway = waves * reach * np.repeat([min(scenario.sway, 1.5), scenario.sway], 3)
        sway[:, 3] -= 0.15 * self.route.indoors
        mount = make_pose(Rotation.from_euler("xyz", scenario.mount_degrees, degrees=True).as_matrix(), np.zeros(3))
        return Trajectory(t_us, level_camera(position, heading) @ offset_pose(sway) @ mount)

    def guesses(self, metres: float = 0.5, degrees: float = 5.0) -> Trajectory:
        """A guess for the end of each window, off by up to these bounds on every axis."""
        if not (0 <= metres < np.inf and 0 <= degrees <= 180):
            raise InputError(f"Guesses cannot be off by {metres} m and {degrees} degrees. Give bounds of 0 or more.")
        offsets = random_offsets(self.rng("guesses"), len(self.query_times_us), metres, degrees)
        return Trajectory(self.query_times_us, self.truth.at(self.query_times_us) @ offset_pose(offsets))

    def packets(self) -> Iterator[Events]:
        """The events of each window in turn."""
        rng = self.rng("events")
        camera = self.camera
        lighting = Lighting.random(rng, self.route.indoors)
        sensor = EventSensor(self.scenario.sensor, camera.width, camera.height, rng)
        for end_us in map(int, self.query_times_us):
            photo = Photograph.take(self.tracer_at(end_us), lighting, camera, self.truth.at(end_us), camera.width // 20)
            frames = photo.frames(partial(self._motion_before, end_us))
            yield sensor.watch(frames, end_us - WINDOW_US, end_us).in_order()

    @cached_property
    def events(self) -> EventsInMemory:
        return EventsInMemory(Events.concatenate(list(self.packets())), (self.camera.width, self.camera.height))

    def sweeps(self) -> Iterator[tuple[Array, Array]]:
        """`T_map_lidar` and the (N, 4) points in the LiDAR's frame, for each sweep of a mapping run along the route."""
        rng = self.rng("scans")
        route = self.route
        spacing = self.scenario.scan_spacing or (1.0 if route.indoors else 3.0)
        length = route.mapped_metres or (2 * np.pi * route.radius if route.radius else self._length + 6)
        for position, heading in zip(*route.at(np.arange(0, length, spacing)), strict=True):
            tilt = rng.normal(0, 0.2 if route.indoors else 0.03, 2)
            rotation = Rotation.from_euler("xyz", [*tilt, heading]).as_matrix()
            T_map_lidar = make_pose(rotation, position + rng.normal(0, 0.1, 3))
            yield T_map_lidar, self.scenario.lidar.sweep(self._tracer, T_map_lidar, rng)

    @cached_property
    def cloud(self) -> Array:
        """The (N, 4) map with its intensity: all the sweeps, thinned to 2 cm indoors and 5 cm outdoors."""
        grid = VoxelGrid(0.02 if self.route.indoors else 0.05, np.zeros(3))
        for T_map_lidar, points in self.sweeps():
            grid.add(np.column_stack([transform(T_map_lidar, points[:, :3]), points[:, 3]]))
        return grid.points()

    @property
    def points(self) -> Array:
        return self.cloud[:, :3]

    @cached_property
    def point_map(self) -> PointMap:
        return PointMap(self.points, self.cloud[:, 3])

    def tracer_at(self, t_us: int) -> Tracer:
        """The place with its traffic."""
        if not self.scenario.traffic:
            return self._tracer
        metres = self._speed * (t_us - self.scenario.start_us) / 1e6
        return Tracer(np.concatenate([self._tracer.solids, self._traffic.solids_at(metres)]))

    def rng(self, part: str) -> np.random.Generator:
        """Random numbers for one part of the recording, which no other part disturbs."""
        visit = [self.scenario.visit] if self.scenario.visit else []
        return np.random.default_rng([self.scenario.seed, *part.encode(), *visit])

    @cached_property
    def _traffic(self) -> Traffic:
        return Traffic(int(self.rng("traffic").integers(1 << 32)), self.route)

    def _motion_before(self, end_us: int, shares: Array) -> Array:
        return invert(self.truth.at(end_us - WINDOW_US * (1 - shares))) @ self.truth.at(end_us)
