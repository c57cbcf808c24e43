"""The pinhole cameras that the network looks through, and the events in them."""

import math

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import transform
from celloc.geometry.resampling import resample
from celloc.maps.point_map import PointMap
from celloc.methods.fast.settings import FastSettings

SIDE_MULTIPLE = 16
VGA_DIAGONAL = 800
# Each size needs its own tables for the lens, so there are few.
_SHRINKINGS = np.array([1, 0.84, 0.71, 0.6])


def working_scale(camera: Camera, settings: FastSettings) -> float:
    """The size of the finest view, against the sensor's."""
    pixels = camera.width * camera.height
    return min(math.sqrt(min(max(pixels, settings.min_pixels), settings.max_pixels) / pixels), settings.max_enlargement)


def gap_pixels(points: Array, view: Camera, point_map: PointMap, T_map_camera: Array) -> float:
    """How far apart the map's points typically lie in the view, which shows these in the camera's frame."""
    if not len(points):
        return 0.0
    return view.fx * float(np.median(point_map.spacing_at(transform(T_map_camera, points)) / points[:, 2]))


def needs_patches(gap: float, point_map: PointMap, settings: FastSettings) -> bool:
    """Whether to draw them, if the map's points lie this many pixels apart. In a denser view they only cost time."""
    return settings.patches_gap_pixels is not None and gap > settings.patches_gap_pixels and bool(point_map.patches)


def shrinking(gap: float, settings: FastSettings) -> float:
    """The factor on the finest view, if the map's points lie this far apart in it. The network cannot see a surface in
    points that are far apart, and a finer view would not show its outline any better."""
    if settings.widest_gap_pixels is None:
        return 1.0
    return float(_SHRINKINGS[np.abs(_SHRINKINGS * gap - settings.widest_gap_pixels).argmin()])


def smaller_view(view: Camera, camera: Camera, settings: FastSettings) -> Camera:
    """One with half as many pixels, or else the smallest in which matches are made."""
    finest = working_scale(camera, settings)
    wanted = view.fx / camera.fx / finest / math.sqrt(2)
    return pinhole_view(camera, finest * float(_SHRINKINGS[np.abs(_SHRINKINGS - wanted).argmin()]))


def pinhole_view(camera: Camera, scale: float) -> Camera:
    """The sensor's view at this scale, without distortion, at the nearest size that the network takes."""
    view = camera.undistorted().resized(max(1, round(camera.width * scale)), max(1, round(camera.height * scale)))
    width, height = (max(2, round(side / SIDE_MULTIPLE)) * SIDE_MULTIPLE for side in (view.width, view.height))
    return view.cropped((view.width - width) // 2, (view.height - height) // 2, width, height)


def event_input(surfaces: Array, camera: Camera, view: Camera, flipped: bool = False) -> Array:
    """Both polarities' time surfaces in the view, as (height, width, 6) in [0, 1]; or flipped left to right."""
    images = (resample(surface, camera, view) for surface in surfaces)
    return cv2.merge([cv2.flip(image, 1) if flipped else image for image in images]) * np.float32(1 / 255)
