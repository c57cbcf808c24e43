"""The pinhole cameras that the network looks through, and the events in them."""

import math

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.resampling import resample
from celloc.methods.fast.settings import FastSettings

_SIDE_MULTIPLE = 16
_MAX_ENLARGEMENT = 1.5


def working_scale(camera: Camera, settings: FastSettings) -> float:
    """The size of the finest view, against the sensor's."""
    pixels = camera.width * camera.height
    return min(math.sqrt(min(max(pixels, settings.min_pixels), settings.max_pixels) / pixels), _MAX_ENLARGEMENT)


def pinhole_view(camera: Camera, scale: float) -> Camera:
    """The sensor's view at this scale, without distortion, at the nearest size that the network takes."""
    view = camera.undistorted().resized(max(1, round(camera.width * scale)), max(1, round(camera.height * scale)))
    width, height = (max(2, round(side / _SIDE_MULTIPLE)) * _SIDE_MULTIPLE for side in (view.width, view.height))
    return view.cropped((view.width - width) // 2, (view.height - height) // 2, width, height)


def event_input(surfaces: Array, camera: Camera, view: Camera) -> Array:
    """Both polarities' time surfaces in the view, as (height, width, 6) in [0, 1]."""
    return cv2.merge([resample(surface, camera, view) for surface in surfaces]) * np.float32(1 / 255)


def image_jacobians(points: Array, view: Camera) -> Array:
    """(N, 2, 6): pixels that the points move for a small shift and turn of the world, in the view's own axes."""
    inverse = 1 / points[:, 2]
    x, y, zero = points[:, 0] * inverse, points[:, 1] * inverse, np.zeros(len(points))
    along_x = view.fx * np.array([inverse, zero, -x * inverse, -x * y, 1 + x * x, -y])
    along_y = view.fy * np.array([zero, inverse, -y * inverse, -1 - y * y, x * y, x])
    return np.array([along_x, along_y]).transpose(2, 0, 1)


def motion_metric(points: Array, view: Camera) -> Array:
    """The 6x6 matrix M for which a small motion x moves the points by a mean of x' M x square pixels."""
    rows = image_jacobians(points, view).reshape(-1, 6)
    return rows.T @ rows / len(points)


def pixel_motions(metric: Array) -> Array:
    """Six motions, as rows, each of which moves the image by a pixel, and in a way that the others cannot."""
    return np.linalg.inv(np.linalg.cholesky(metric + 0.01 * np.eye(len(metric))))


def useless_metres(depth: float) -> float:
    """The error in position that makes a pose useless among things this far away: 15 cm in a room, 50 cm outdoors."""
    return float(np.clip(0.04 * depth, 0.15, 0.5))
