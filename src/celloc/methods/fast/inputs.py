"""What the network sees at inference: one call for the map, and one for the events."""

import math
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.events.time_surface import time_surfaces
from celloc.geometry.camera import Camera
from celloc.maps.render import Rendering
from celloc.methods.base import NothingInView
from celloc.methods.fast.depth_input import depth_input
from celloc.methods.fast.encoders import DEPTH_STRIDE
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.views import SIDE_MULTIPLE, event_input

_MARGIN_PIXELS = 20


class MapInput(NamedTuple):
    image: Array
    """The depth encoder's input: the rows of the view that show the map, flipped left to right if that was asked."""
    cells: Array
    """The numbers of the view's cells in those rows, as an image that is never flipped."""
    inverse_depth: Array
    """(cells,), row by row and never flipped; 0 where there is no surface."""
    depth_share: float
    """The share of the view's pixels that a point fell on."""


def map_input(points: Rendering, view: Camera, settings: FastSettings, mirrored: bool = False) -> MapInput:
    points_in_rows = np.count_nonzero(points.depth > 0, axis=1)
    top, bottom = _rows_to_encode(points_in_rows)
    points = points.between_rows(top, bottom)
    image, of_cells = depth_input(points.flipped() if mirrored else points, view.fx, settings.surfaces)

    inverse_depth = np.zeros(view.width * view.height // DEPTH_STRIDE**2, np.float32)
    cells = np.arange(len(inverse_depth)).reshape(-1, view.width // DEPTH_STRIDE)
    cells = cells[top // DEPTH_STRIDE : bottom // DEPTH_STRIDE]
    inverse_depth[(cells[:, ::-1] if mirrored else cells).ravel()] = of_cells
    return MapInput(image, cells, inverse_depth, points_in_rows.sum() / (view.width * view.height))


def _rows_to_encode(points_in_rows: Array) -> tuple[int, int]:
    """Outdoors, a map often ends well below the top of the view. The empty rows would cost as much as the others."""
    rows = np.flatnonzero(points_in_rows)
    if not len(rows):
        raise NothingInView
    top = max(rows[0] - _MARGIN_PIXELS, 0) // SIDE_MULTIPLE * SIDE_MULTIPLE
    bottom = math.ceil((rows[-1] + _MARGIN_PIXELS) / SIDE_MULTIPLE) * SIDE_MULTIPLE
    return top, min(bottom, len(points_in_rows))


class EventInput:
    """A window of events, accumulated once on the sensor's pixels and then resampled into any view."""

    def __init__(self, events: Events, camera: Camera, settings: FastSettings) -> None:
        self._camera = camera
        self._surfaces = time_surfaces(events, camera.width, camera.height, settings.events_per_pixel, settings.lead_us)

    def image(self, view: Camera, mirrored: bool = False) -> Array:
        """The event encoder's input. A mirrored one is flipped left to right, and has its polarities swapped."""
        return event_input(self._surfaces[::-1] if mirrored else self._surfaces, self._camera, view, mirrored)
