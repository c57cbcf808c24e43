"""Rendering and encoding: one window of events, beside the map as it is seen from any pose."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, rotated_covariance
from celloc.maps.occlusion import visible_points
from celloc.maps.point_map import PointMap
from celloc.maps.render import Rendering
from celloc.methods.base import NothingInView, Prior
from celloc.methods.fast.cost_volume import CostVolume, correlate
from celloc.methods.fast.encoders import STRIDES, Encoders
from celloc.methods.fast.inputs import EventInput, map_input
from celloc.methods.fast.keypoints import Keypoints, MapFeatures, feature_contrast
from celloc.methods.fast.motions import motion_pose, pose_motion
from celloc.methods.fast.sampler import Gaussian
from celloc.methods.fast.settings import FastSettings
from celloc.methods.stopwatch import Stopwatch
from celloc.methods.threads import at_once

_MIN_CELLS = 40
# Features at the border see the padding, in both images alike, which would reward staying put.
_BORDER_CELLS = 2
# A search needs room even if the guess is perfect.
_LEAST_PRIOR_PIXELS = 1.7
# In square pixels for a unit of motion: it keeps that room small in metres where all is far away.
_ROOM_DAMPING = 10.0


class EventFeatures:
    """The event encoder's output for one view."""

    def __init__(self, levels: tuple[Array, ...]) -> None:
        self.levels = levels
        self._contrasts: dict[int, Array] = {}

    def contrast(self, level: int) -> Array:
        if level not in self._contrasts:
            self._contrasts[level] = feature_contrast(self.levels[level])
        return self._contrasts[level]


@dataclass(frozen=True, eq=False)
class RenderedView:
    """The map's features from one pose, beside the events' features in the same pinhole camera."""

    view: Camera
    T_map_view: Array
    map_features: MapFeatures
    event_features: EventFeatures

    def select(self, level: int, count: int, rng: np.random.Generator) -> Keypoints:
        return self.map_features.select(level, count, self.event_features.contrast(level), rng)

    def spread(self, level: int, count: int) -> Keypoints:
        return self.map_features.spread(level, count, self.event_features.contrast(level))

    def cost_volume(self, keypoints: Keypoints, motion: Array, reach_pixels: float) -> CostVolume:
        """It reaches this far around where the motion puts each point."""
        stride = STRIDES[keypoints.level]
        grid = self.view.resized(self.view.width // stride, self.view.height // stride)
        features = self.event_features.levels[keypoints.level]
        return correlate(keypoints, features, grid, motion, radius=round(reach_pixels / stride))

    def pose(self, motion: Array) -> Array:
        """The camera's pose in the map, if this motion is right."""
        return self.T_map_view @ invert(motion_pose(motion))

    def motion(self, T_map_camera: Array) -> Array:
        return pose_motion(invert(T_map_camera) @ self.T_map_view)

    def search_region(self, prior: Prior, metric: Array, widening: float) -> Gaussian:
        """The prior as a distribution of motions."""
        covariance = widening * rotated_covariance(prior.covariance, self.T_map_view[:3, :3].T)
        room = _LEAST_PRIOR_PIXELS**2 * np.linalg.inv(metric + _ROOM_DAMPING * np.eye(6))
        return Gaussian(self.motion(prior.T_map_camera), covariance + room)


class Query:
    """The events are encoded once for each view, however often the map is rendered in it."""

    def __init__(
        self, encoders: Encoders, settings: FastSettings, events: Events, point_map: PointMap, camera: Camera
    ) -> None:
        self.encoders = encoders
        self.settings = settings
        self.events = events
        self.point_map = point_map
        self.camera = camera
        self.with_patches = False
        """Whether a thinned map is drawn as patches. Set it before the first rendering."""
        self.stage_ms: dict[str, float] = {}
        """Stages that run side by side are each counted in full."""
        self._event_features: dict[tuple[Camera, bool], EventFeatures] = {}
        self._encoding: dict[tuple[Camera, bool], threading.Lock] = {}
        self._event_input: EventInput | None = None
        self._last_points: dict[tuple[Camera, bytes], Rendering] = {}
        self._lock = threading.Lock()

    def render(self, view: Camera, T_map_view: Array, mirrored: bool = False) -> RenderedView:
        """When mirrored, the network sees both images flipped and the polarities swapped, so it errs differently."""

        def see_map() -> MapFeatures:
            points = self.visible_points(view, T_map_view)
            return encode_map(self.encoders, self.settings, points, view, mirrored, self.stage_ms)

        if (view, mirrored) in self._encoding:
            map_features = see_map()
        else:
            map_features, _ = at_once(see_map, partial(self.event_features, view, mirrored))
        return RenderedView(view, T_map_view, map_features, self.event_features(view, mirrored))

    def visible_points(self, view: Camera, T_map_view: Array) -> Rendering:
        """The last are kept, so a thread with time to spare can ask for them ahead of their rendering."""
        key = view, T_map_view.tobytes()
        points = self._last_points.get(key)
        if points is None:
            stopwatch = Stopwatch(self.stage_ms)
            points = visible_points(self.point_map, view, T_map_view, with_patches=self.with_patches)
            stopwatch.lap("depth image")
            self._last_points = {key: points}
        return points

    def event_input(self) -> EventInput:
        with self._lock:
            self._event_input = self._event_input or EventInput(self.events, self.camera, self.settings)
        return self._event_input

    def event_features(self, view: Camera, mirrored: bool = False) -> EventFeatures:
        """If another thread is encoding them, this waits for it."""
        with self._encoding.setdefault((view, mirrored), threading.Lock()):
            if (view, mirrored) not in self._event_features:
                self._event_features[view, mirrored] = self._encoded_events(view, mirrored)
        return self._event_features[view, mirrored]

    @contextmanager
    def solving(self) -> Iterator[None]:
        """Count this time as the solver's."""
        stopwatch = Stopwatch(self.stage_ms)
        yield
        stopwatch.lap("solver")

    def _encoded_events(self, view: Camera, mirrored: bool) -> EventFeatures:
        stopwatch = Stopwatch(self.stage_ms)
        image = self.event_input().image(view, mirrored)
        stopwatch.lap("event image")
        levels: tuple[Array, ...] = self.encoders.events(image)
        if mirrored:
            levels = tuple(np.ascontiguousarray(level[:, ::-1]) for level in levels)
        stopwatch.lap("network")
        return EventFeatures(levels)


def encode_map(
    encoders: Encoders,
    settings: FastSettings,
    points: Rendering,
    view: Camera,
    mirrored: bool = False,
    stage_ms: dict[str, float] | None = None,
) -> MapFeatures:
    """Describe the cells of a rendering. Raises `NothingInView` if too little of the map is in view."""
    stopwatch = Stopwatch(stage_ms)
    image, cells, inverse_depth, depth_share = map_input(points, view, settings, mirrored)
    inner = np.s_[_BORDER_CELLS:-_BORDER_CELLS, _BORDER_CELLS:-_BORDER_CELLS]
    usable = inverse_depth[cells[inner]] > 0
    if np.count_nonzero(usable) < _MIN_CELLS:
        raise NothingInView
    stopwatch.lap("depth image")
    coarse, fine, weights = encoders.depth(image)
    stopwatch.lap("network")
    rows = (cells[:, ::-1] if mirrored else cells)[inner][usable] - cells[0, 0]
    return MapFeatures(view, inverse_depth, depth_share, cells[inner][usable], rows, (coarse, fine), weights)
