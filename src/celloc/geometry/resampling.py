"""Taking a sensor's image into an ideal pinhole camera at the same place."""

import math
from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera

_GRID_STEP = 4


def resample(image: Array, sensor: Camera, view: Camera, nearest: bool = False) -> Array:
    """Warp a (height, width[, up to 4 channels]) image backwards, which leaves no holes. Unseen pixels are 0.

    Pixels are averaged where the view is coarser than the sensor, unless `nearest` is set.
    """
    # OpenCV averages areas quickly only by whole factors, so a small blur does the rest.
    while not nearest and view.fx < 0.53 * sensor.fx and min(sensor.width, sensor.height) > 1:
        sensor = sensor.resized(sensor.width // 2, sensor.height // 2)
        image = cv2.resize(image, (sensor.width, sensor.height), interpolation=cv2.INTER_AREA)
    if not nearest and view.fx < 0.75 * sensor.fx:
        image = cv2.GaussianBlur(image, (3, 3), sensor.fx / view.fx / 3)
    interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR
    if sensor.lens == "pinhole":
        to_view = (view.matrix @ np.linalg.inv(sensor.matrix))[:2]
        return cv2.warpAffine(image, to_view, (view.width, view.height), flags=interpolation)
    return cv2.remap(image, *_remap_tables(sensor, view, nearest), interpolation)


def smoothly(function: Callable[[Array], Array], camera: Camera) -> Array:
    """A function of (..., 2) pixels at all of a camera's, in float32. It is interpolated from a grid: a lens is smooth,
    and every pixel would take a large part of a second."""
    step = _GRID_STEP
    columns, rows = (math.ceil(side / step) + 2 for side in (camera.width, camera.height))
    nodes = (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) - 0.5) * step - 0.5
    fine = cv2.resize(function(nodes).astype(np.float32), None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
    return np.ascontiguousarray(fine[step : step + camera.height, step : step + camera.width])


@lru_cache(maxsize=8)
def _remap_tables(sensor: Camera, view: Camera, nearest: bool) -> tuple[Array, Array]:
    """In fixed point, to a 32nd of a pixel, which is nearly twice as fast on three channels."""
    return cv2.convertMaps(*_source_pixels(sensor, view), cv2.CV_16SC2, nninterpolation=nearest)


def _source_pixels(sensor: Camera, view: Camera) -> tuple[Array, Array]:
    """The sensor's x and y for every pixel of the view; negative where the lens model folds back on itself."""

    def radii(pixels: Array) -> Array:
        return np.hypot((pixels[..., 0] - view.cx) / view.fx, (pixels[..., 1] - view.cy) / view.fy)

    def folded_radii(pixels: Array) -> Array:
        rays = view.rays(pixels)
        further = sensor.project(rays * [1.001, 1.001, 1]) - sensor.project(rays)
        return np.where((further * rays[..., :2]).sum(axis=-1) < 0, radii(pixels), np.inf)

    sources = smoothly(lambda pixels: sensor.project(view.rays(pixels)), view)
    grid = view.pixel_grid(_GRID_STEP)
    if (fold := folded_radii(grid).min()) < np.inf:
        sources[radii(view.pixel_grid()) >= fold] = -10
    return sources[..., 0].copy(), sources[..., 1].copy()
