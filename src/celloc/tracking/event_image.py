"""A slice of events as a sharp, undistorted picture of the scene's edges."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.resampling import smoothly

_MAX_VIEW_PIXELS = 640 * 480
_MAX_EVENTS = 120_000
_BLUR_PIXELS = 1.2
_CONTRAST_WINDOW = 41
# Noise and hot pixels would be followed as if they were landmarks. A lone event is blurred to this height.
_LONE_EVENT = 0.1
_LEAST_HOT_EVENTS = 5
GRID_STRIDE = 8
"""Pixels between the nodes of the coarse grid on which depth and warps are held."""


@dataclass(frozen=True, eq=False)
class Optics:
    """The pinhole view in which odometry works, and the way there from the sensor's pixels."""

    view: Camera
    sensor_rays: Array
    """(sensor height, sensor width, 2): x and y of each pixel's ray."""
    grid_rays: Array
    """(rows, columns, 3): the rays of the coarse grid."""
    seen: Array
    """(height, width) uint8: 1 where the sensor covers the view."""


@lru_cache(maxsize=4)
def optics_of(camera: Camera) -> Optics:
    scale = min(1.0, math.sqrt(_MAX_VIEW_PIXELS / (camera.width * camera.height)))
    view = camera.undistorted().resized(round(camera.width * scale), round(camera.height * scale))
    columns, rows = (max(3, side // GRID_STRIDE) for side in (view.width, view.height))
    view = view.cropped(0, 0, columns * GRID_STRIDE, rows * GRID_STRIDE)
    grid = view.resized(columns, rows)
    grid_rays = grid.rays(grid.pixel_grid())
    on_sensor = camera.project(grid_rays)
    inside: Array = np.asarray(((on_sensor >= 0) & (on_sensor < [camera.width, camera.height])).all(axis=-1))
    seen = cv2.resize(inside.astype(np.uint8), (view.width, view.height), interpolation=cv2.INTER_NEAREST)
    sensor_rays = smoothly(lambda pixels: camera.rays(pixels)[..., :2], camera)
    return Optics(view, sensor_rays, grid_rays.astype(np.float32), seen)


def event_image(events: Events, optics: Optics, t_us: int, velocity: Array, inverse_depth: Array) -> Array:
    """(height, width) uint8: each event moved to where its edge was at `t_us`, with the local contrast levelled.

    `velocity` is in the camera's axes, and `inverse_depth` is on the coarse grid.
    """
    view = optics.view
    counts: Array = np.zeros((view.height, view.width), np.float32)
    fired = np.zeros(optics.sensor_rays.shape[:2], np.uint8)
    step = len(events) // _MAX_EVENTS + 1
    motion = np.concatenate([velocity / 1e6, view.intrinsics]).astype(np.float32)
    _splat(counts, fired, events.t_us, events.x, events.y, step, t_us, optics.sensor_rays, inverse_depth, motion)
    counts = cv2.GaussianBlur(counts, (0, 0), _BLUR_PIXELS)
    counts = cv2.threshold(counts - np.float32(_LONE_EVENT), 0, 0, cv2.THRESH_TOZERO)[1]
    level = cv2.blur(counts, (_CONTRAST_WINDOW, _CONTRAST_WINDOW))
    level = cv2.addWeighted(counts, 1.0, level, 3.0, cv2.mean(counts)[0] + _LONE_EVENT)
    return cv2.divide(counts, level, scale=255, dtype=cv2.CV_8U)


@compiled
def _splat(
    counts: Array,
    fired: Array,
    times: Array,
    xs: Array,
    ys: Array,
    step: int,
    t_us: int,
    rays: Array,
    inverse_depth: Array,
    motion: Array,
) -> None:
    vx, vy, vz, wx, wy, wz, fx, fy, cx, cy = motion
    height, width = counts.shape
    one = np.float32(1)
    for i in range(0, len(times), step):
        fired[ys[i], xs[i]] = min(fired[ys[i], xs[i]] + 1, 255)
    for i in range(0, len(times), step):
        if fired[ys[i], xs[i]] >= _LEAST_HOT_EVENTS and _is_hot(fired, ys[i], xs[i]):
            continue
        x, y = rays[ys[i], xs[i], 0], rays[ys[i], xs[i], 1]
        column = min(max(int(x * fx + cx), 0), width - 1) // GRID_STRIDE
        row = min(max(int(y * fy + cy), 0), height - 1) // GRID_STRIDE
        nearness = inverse_depth[row, column]
        late = np.float32(times[i] - t_us)
        z = one + late * (wx * y - wy * x + nearness * vz)
        u = (x + late * (wy - wz * y + nearness * vx)) / z * fx + cx
        v = (y + late * (wz * x - wx + nearness * vy)) / z * fy + cy
        if z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1:
            left, top = int(u), int(v)
            right_share = u - np.float32(left)
            lower_share = v - np.float32(top)
            counts[top, left] += (one - right_share) * (one - lower_share)
            counts[top, left + 1] += right_share * (one - lower_share)
            counts[top + 1, left] += (one - right_share) * lower_share
            counts[top + 1, left + 1] += right_share * lower_share


@compiled
def _is_hot(fired: Array, y: int, x: int) -> bool:
    """Whether it has fired more often than all its neighbours together."""
    # Numba's own sum would import SciPy's linear algebra, which delays the first pose by 0.2 s.
    around = 0
    for row in fired[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]:
        for count in row:
            around += count
    return bool(2 * np.int64(fired[y, x]) > around)
