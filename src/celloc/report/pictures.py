"""Pictures that show whether a pose is right: the map drawn over the events.

A picture is a (height, width, 3) uint8 array in OpenCV's order, blue first. The lens's distortion is removed.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.events.time_surface import time_surfaces
from celloc.files import replacing
from celloc.geometry.camera import Camera
from celloc.geometry.resampling import resample
from celloc.maps.occlusion import visible_depth
from celloc.maps.point_map import PointMap

SIDE = 640
_INK = 230
# In a window with few events, weak ones are not darkened further than this would make them.
_FAINTEST_BLACK = 25
_LABEL_HEIGHT = 28
_GAP = 6


def map_over_events(
    events: Events, point_map: PointMap, camera: Camera, T_map_camera: Array, side: int = SIDE
) -> Array:
    """Dark events on the map as seen from the pose, red where it is near and blue where it is far.

    At the right pose, the events lie on the borders between colours. `side` is the picture's longer side.
    """
    ink = cv2.cvtColor(events_picture(events, camera, side), cv2.COLOR_GRAY2BGR)
    return cv2.multiply(depth_picture(point_map, camera, T_map_camera, side), ink, scale=1 / 255)


def events_picture(events: Events, camera: Camera, side: int = SIDE) -> Array:
    """The events alone, dark on white, in one channel. Recent ones are darkest, since a pose is for the end."""
    recent = time_surfaces(events, camera.width, camera.height)[..., 2]
    ink = resample(np.maximum(recent[0], recent[1]), camera, picture_view(camera, side))
    darkest = max(np.quantile(ink[::4, ::4], 0.99), _FAINTEST_BLACK)
    shades = 255 - _INK * np.minimum(np.arange(256) / darkest, 1)
    return cv2.LUT(ink, shades.astype(np.uint8))


def depth_picture(point_map: PointMap, camera: Camera, T_map_camera: Array, side: int = SIDE) -> Array:
    """The map alone, red where it is near, blue where it is far and white where there is none."""
    nearness = _nearness(visible_depth(point_map, picture_view(camera, side), T_map_camera))
    # Closing fills the gaps between points without moving an outline, as fat dots would. The small gaps go first.
    for size in (3, 5, 9):
        closed = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((size, size), np.uint8))
        nearness = cv2.copyTo(nearness, nearness, closed)
    nearness = cv2.copyTo(nearness, nearness, cv2.dilate(nearness, np.ones((3, 3), np.uint8)))
    return cv2.applyColorMap(nearness, _palette())


def side_by_side(panels: Mapping[str, Array]) -> Array:
    """Pictures of one height in a row, each under its label, which must be ASCII."""
    columns = []
    for label, picture in panels.items():
        column = cv2.copyMakeBorder(picture, _LABEL_HEIGHT, 0, 0, _GAP, cv2.BORDER_CONSTANT, value=(255, 255, 255))
        cv2.putText(column, label, (4, _LABEL_HEIGHT - 9), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (30, 30, 30), 1, cv2.LINE_AA)
        columns.append(column)
    return np.hstack(columns)[:, :-_GAP]


def save_png(path: Path, picture: Array) -> None:
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(".png", picture)[1].tobytes())


def picture_view(camera: Camera, side: int = SIDE) -> Camera:
    """The pinhole camera that the pictures are drawn in."""
    scale = side / max(camera.width, camera.height)
    return camera.undistorted().resized(max(1, round(camera.width * scale)), max(1, round(camera.height * scale)))


def _nearness(depth: Array) -> Array:
    """Bytes: 0 where there is no depth, and from 1 to 255 between the farthest and the nearest, on a log scale."""
    seen = depth > 0
    nearness = np.zeros(depth.shape, np.uint8)
    if seen.any():
        closeness = -np.log(depth[seen])
        far, near = np.quantile(closeness[:: len(closeness) // 2000 + 1], [0.01, 0.99]).tolist()
        nearness[seen] = 1 + 254 * np.clip((closeness - far) / max(near - far, 0.1), 0, 1)
    return nearness


@cache
def _palette() -> Array:
    """Turbo, paler and without its ends, which are as dark as the events. Entry 0 is white."""
    turbo = cv2.applyColorMap(np.linspace(25, 230, 256).astype(np.uint8)[:, None], cv2.COLORMAP_TURBO)
    palette = (0.7 * turbo + 0.3 * 255).astype(np.uint8)
    palette[0] = 255
    return palette
