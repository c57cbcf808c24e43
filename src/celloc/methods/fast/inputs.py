"""What the network sees at inference: one call for the map, and one for the events."""

from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.events.time_surface import time_surfaces
from celloc.geometry.camera import Camera
from celloc.maps.occlusion import visible_points
from celloc.maps.point_map import PointMap
from celloc.methods.fast.depth_input import depth_input
from celloc.methods.fast.encoders import DEPTH_STRIDE
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.views import event_input


class MapInput(NamedTuple):
    image: Array
    """The depth encoder's input; flipped left to right, if that was asked for."""
    inverse_depth: Array
    """(cells,), row by row and never flipped; 0 where there is no surface."""
    depth_share: float
    """The share of the view's pixels that a point fell on."""


def map_input(
    point_map: PointMap, view: Camera, T_map_view: Array, settings: FastSettings, mirrored: bool = False
) -> MapInput:
    points = visible_points(point_map, view, T_map_view)
    image, inverse_depth = depth_input(points.flipped() if mirrored else points, view.fx, settings.surfaces)
    if mirrored:
        inverse_depth = inverse_depth.reshape(-1, view.width // DEPTH_STRIDE)[:, ::-1].ravel()
    depth_share = np.count_nonzero(points.depth) / points.depth.size
    return MapInput(image, inverse_depth, depth_share)


class EventInput:
    """A window of events, accumulated once on the sensor's pixels and then resampled into any view."""

    def __init__(self, events: Events, camera: Camera, settings: FastSettings) -> None:
        self._camera = camera
        self._surfaces = time_surfaces(events, camera.width, camera.height, settings.events_per_pixel)

    def image(self, view: Camera, mirrored: bool = False) -> Array:
        """The event encoder's input. A mirrored one is flipped left to right, and has its polarities swapped."""
        if mirrored:
            return cv2.flip(event_input(self._surfaces[::-1], self._camera, view), 1)
        return event_input(self._surfaces, self._camera, view)
