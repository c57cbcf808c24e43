"""One query's images, passed through the network."""

from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np
import torch

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.events.time_surface import time_surfaces
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, rotated_covariance
from celloc.maps.occlusion import visible_depth
from celloc.maps.point_map import PointMap
from celloc.methods.base import NoPose, Prior
from celloc.methods.device import has_bfloat16
from celloc.methods.fast.depth_input import CELL, cell_points, depth_input, mirrored_input
from celloc.methods.fast.landing import sharpness
from celloc.methods.fast.network import STRIDES, DepthEncoder, EventEncoder
from celloc.methods.fast.sampler import Gaussian
from celloc.methods.fast.tables import Tables, correlate, motion_pose, pose_motion
from celloc.methods.fast.views import event_input
from celloc.methods.stopwatch import Stopwatch
from celloc.methods.threads import at_once

_MIN_CELLS = 40
# Features at the border see the padding, in both images alike, which would reward staying put.
_BORDER_CELLS = 2
_CHANCE_IN_THE_DRAW = 0.5
# Guesses are not always as good as users say, and a search needs room even if they are perfect.
_PRIOR_WIDENING, _LEAST_PRIOR_PIXELS = 1.4, 1.7


class Query:
    """The events are encoded once for each view, however often the map is rendered in it."""

    def __init__(
        self, encoders: tuple[EventEncoder, DepthEncoder], events: Events, point_map: PointMap, camera: Camera
    ) -> None:
        self._event_encoder, self._depth_encoder = encoders
        self._device = self._depth_encoder.weights.weight.device
        self.point_map, self.camera, self.stopwatch = point_map, camera, Stopwatch()
        self.events = events
        self._features: dict[tuple[Camera, bool], list[Array]] = {}

    def look(self, view: Camera, T_map_view: Array, mirrored: bool = False) -> "Look":
        """A mirrored look shows the network both images flipped and the polarities swapped, so it errs differently."""
        self.stopwatch.lap("solver")
        see_map = partial(self._cloud, view, T_map_view, mirrored)
        if (view, mirrored) in self._features:
            cloud = see_map()
        else:
            cloud, self._features[view, mirrored] = at_once(see_map, partial(self._event_features, view, mirrored))
        self.stopwatch.lap("network")
        return Look(self._depth_encoder, view, T_map_view, self._features[view, mirrored], cloud)

    def _cloud(self, view: Camera, T_map_view: Array, mirrored: bool) -> "Cloud":
        depth = visible_depth(self.point_map, view, T_map_view)
        image, inverse_depth = depth_input(depth, view.fx)
        inner = np.s_[_BORDER_CELLS:-_BORDER_CELLS, _BORDER_CELLS:-_BORDER_CELLS]
        usable = np.arange(len(inverse_depth)).reshape(-1, view.width // CELL)[inner].ravel()
        usable = usable[inverse_depth[usable] > 0]
        if len(usable) < _MIN_CELLS:
            raise NoPose("the map has almost no points in view: check that the guess is inside it, and in its frame")
        self.stopwatch.lap("depth image")
        cells, weights = self._encoded(self._depth_encoder, mirrored_input(image) if mirrored else image)
        if mirrored:
            cells, weights = (
                each.unflatten(1, (-1, view.width // CELL)).flip(2).flatten(1, 2) for each in (cells, weights)
            )
        return Cloud(usable, inverse_depth, cells[0], weights[0].cpu().numpy(), np.count_nonzero(depth) / depth.size)

    @torch.inference_mode()
    def _event_features(self, view: Camera, mirrored: bool) -> list[Array]:
        # This runs beside the map's stages, so its time overlaps theirs.
        own_watch = Stopwatch(self.stopwatch.stage_ms)
        image = event_input(self._surfaces[::-1] if mirrored else self._surfaces, self.camera, view)
        own_watch.lap("event image")
        levels = self._encoded(self._event_encoder, cv2.flip(image, 1) if mirrored else image)
        return [np.ascontiguousarray((level.flip(2) if mirrored else level)[0].cpu().numpy()) for level in levels]

    @cached_property
    def _surfaces(self) -> Array:
        return time_surfaces(self.events, self.camera.width, self.camera.height)

    def _encoded(self, encoder: torch.nn.Module, image: Array) -> list[torch.Tensor]:
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(self._device)):
            return [output.float() for output in encoder(torch.from_numpy(image)[None].to(self._device))]


@dataclass(frozen=True, eq=False)
class Cloud:
    """What is known of each cell of a rendering."""

    usable: Array
    inverse_depth: Array
    features: torch.Tensor
    weights: Array
    depth_share: float


@dataclass(frozen=True, eq=False)
class Choice:
    """The points that one level of a look goes by."""

    level: int
    points: Array
    weights: Array
    descriptors: Array

    @property
    def depth(self) -> float:
        """Their typical distance; near points count more, as they do for the pose."""
        return float(1 / np.mean(1 / self.points[:, 2]))


@dataclass(frozen=True, eq=False)
class Look:
    """The map, rendered from one pose, beside the events."""

    depth_encoder: DepthEncoder
    view: Camera
    T_map_view: Array
    event_features: list[Array]
    cloud: Cloud

    def choose(self, level: int, count: int, rng: np.random.Generator) -> Choice:
        """The most promising points, with enough chance in the draw that they do not all lie on one thing."""
        usable = self.cloud.usable
        descriptors = self.depth_encoder.describe(self.cloud.features, level).cpu()
        sharp = sharpness(descriptors, torch.from_numpy(self.event_features[level])).numpy()[usable]
        luck = rng.standard_exponential(len(self.cloud.weights), np.float32)[usable] + 1e-9
        rank = self.cloud.weights[usable, level] * sharp**2 / luck**_CHANCE_IN_THE_DRAW
        chosen = np.sort(usable[np.argpartition(-rank, min(count, len(usable) - 1))[:count]])
        points = cell_points(self.view, chosen, self.cloud.inverse_depth)
        return Choice(level, points, self.cloud.weights[chosen, level] + 1e-12, descriptors.numpy()[chosen])

    def tables(self, choice: Choice, motion: Array, reach_pixels: float) -> Tables:
        stride, features = STRIDES[choice.level], self.event_features[choice.level]
        grid = self.view.resized(self.view.width // stride, self.view.height // stride)
        radius = round(reach_pixels / stride)
        return correlate(choice.points, choice.weights, choice.descriptors, features, grid, motion, radius)

    def pose(self, motion: Array) -> Array:
        """The camera's pose in the map, if this motion is right."""
        return self.T_map_view @ invert(motion_pose(motion))

    def motion(self, T_map_camera: Array) -> Array:
        return pose_motion(invert(T_map_camera) @ self.T_map_view)

    def search_region(self, prior: Prior, metric: Array) -> Gaussian:
        covariance = _PRIOR_WIDENING * rotated_covariance(prior.covariance, self.T_map_view[:3, :3].T)
        room = _LEAST_PRIOR_PIXELS**2 * np.linalg.inv(metric + 10 * np.eye(6))
        return Gaussian(self.motion(prior.T_map_camera), covariance + room)
