"""From a query to the network's two images. Training and inference share this."""

import math
from typing import Self

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.resampling import resample
from celloc.maps.point_map import PointMap
from celloc.maps.render import NEAR_METRES, render
from celloc.methods.base import NoPose
from celloc.methods.cell.completion import complete
from celloc.methods.cell.cosine_occlusion import without_occluded
from celloc.methods.cell.noise_filters import contrast_filter, trail_filter
from celloc.methods.cell.settings import Recipe
from celloc.methods.cell.sharp_surface import sharp_surface

MIN_POINTS = 32
_RELIEF_PIXELS = 2.0
# Steps in depth, as shares of it: from what noise makes, to what saturates.
_RELIEF_FINEST = 0.01
_RELIEF_COARSEST = 0.3


class Framing:
    """A recipe applied to one camera. Images are made in `frame`, the binned pinhole camera, and cropped to `view`."""

    def __init__(self, camera: Camera, recipe: Recipe) -> None:
        self.camera = camera
        self.recipe = recipe
        crop_width, crop_height = recipe.crop
        self._binning = recipe.binning or max(1, min(camera.width // crop_width, camera.height // crop_height))
        width, height = math.ceil(camera.width / self._binning), math.ceil(camera.height / self._binning)
        self._sensor = camera.cropped(0, 0, width * self._binning, height * self._binning).resized(width, height)
        self.frame = self._sensor.undistorted()
        self._spare = np.array([width - crop_width, height - crop_height])
        self._corner = self._spare // 2

    def shifted(self, rng: np.random.Generator) -> Self:
        """Move the crop from the centre to a random place."""
        self._corner = rng.integers(np.minimum(self._spare, 0), np.maximum(self._spare, 0), endpoint=True)
        return self

    @property
    def view(self) -> Camera:
        left, top = self._corner.tolist()
        return self.frame.cropped(left, top, *self.recipe.crop)

    def crop(self, image: Array) -> Array:
        """Cut (..., height, width) to the view; a sensor smaller than the crop gets an empty margin."""
        margin_x, margin_y = np.maximum(-self._spare, 0)
        if margin_x or margin_y:
            image = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(margin_y, margin_y), (margin_x, margin_x)])
        (left, top) = self._corner + [margin_x, margin_y]
        (width, height) = self.recipe.crop
        return np.ascontiguousarray(image[..., top : top + height, left : left + width])

    def event_image(self, events: Events) -> Array:
        """(2, height, width) in the frame."""
        recipe = self.recipe
        sensor = self._sensor
        end_us = events.end_us
        events.check_fits(self.camera.width, self.camera.height)
        if recipe.noise_filters:
            for noise_filter in (contrast_filter, trail_filter):
                events = noise_filter(events, self.camera.width, self.camera.height)
        binned = Events(events.t_us, events.x // self._binning, events.y // self._binning, events.on, end_us)
        image = sharp_surface(binned, sensor.width, sensor.height, recipe.erase == "newer", recipe.clear_isolated)
        if recipe.undistort and sensor.lens != "pinhole":
            # Blending would invent times between an edge's and an empty pixel's.
            image = np.stack([resample(channel, sensor, self.frame, nearest=True) for channel in image])
        if not image.any():
            raise NoPose("the noise filters left no events: the camera is nearly still, or the model is for another")
        return image

    def sparse_depth(self, point_map: PointMap, T_map_camera: Array) -> Array:
        """(height, width) metres in the frame, without the hidden points."""
        return without_occluded(render(point_map, self.frame, T_map_camera, self.recipe.ceiling).depth, self.frame)

    def input_depth(self, point_map: PointMap, T_map_guess: Array) -> Array:
        """The completed depth in the view, in metres."""
        sparse = self.sparse_depth(point_map, T_map_guess)
        depth = self.crop(complete(sparse, self.recipe.completion, self.recipe.smooth_partial))
        if np.count_nonzero(depth) < MIN_POINTS:
            raise NoPose(f"the guess sees almost none of the map within the model's {self.recipe.ceiling:g} m")
        return depth


def depth_image(depth: Array, recipe: Recipe) -> Array:
    """(1, H, W) from 0 to 1, as the network takes it."""
    if not recipe.relief:
        return depth[None] / recipe.ceiling
    filled = (depth > 0).astype(np.float32)
    log_depth = np.log(depth, out=np.zeros_like(depth), where=depth > 0)
    total, weight = (cv2.GaussianBlur(image, (0, 0), _RELIEF_PIXELS) for image in (log_depth, filled))
    nearer = total / np.maximum(weight, 1e-6) - log_depth
    stretched = (
        np.sign(nearer) * np.log1p(np.abs(nearer) / _RELIEF_FINEST) / np.log1p(_RELIEF_COARSEST / _RELIEF_FINEST)
    )
    return (0.5 + 0.5 * filled * np.clip(stretched, -1, 1)).astype(np.float32)[None]


def landing(points: Array, view: Camera) -> tuple[Array, Array, Array]:
    """The indices of the points that fall inside a view, and their rows and columns."""
    columns, rows = np.rint(pinhole_pixels(points, view))
    inside = (points[:, 2] > NEAR_METRES) & (columns >= 0) & (columns < view.width) & (rows >= 0) & (rows < view.height)
    return np.flatnonzero(inside), rows[inside].astype(np.int64), columns[inside].astype(np.int64)


def pinhole_pixels(points: Array, view: Camera) -> Array:
    """(2, N), which is several times faster to work with than (N, 2). Only points ahead give a true pixel."""
    return view.matrix[:2] @ points.T / np.maximum(points[:, 2], NEAR_METRES)
