"""Pictures that show whether a pose is right: the map drawn over the events.

A picture is a (height, width, 3) uint8 array in OpenCV's order, blue first. The lens's distortion is removed.
"""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.events.time_surface import time_surfaces
from celloc.files import replacing
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, transform
from celloc.geometry.resampling import resample
from celloc.maps.occlusion import visible_depth
from celloc.maps.point_map import PointMap
from celloc.maps.render import NEAR_METRES
from celloc.methods.base import Matches

SIDE = 640
_MAX_DOTS = 1500
_LABEL_HEIGHT, _GAP = 28, 6


def map_over_events(
    events: Events, point_map: PointMap, camera: Camera, T_map_camera: Array, side: int = SIDE
) -> Array:
    """Dark events on the map as seen from the pose, red where it is near and blue where it is far.

    At the right pose, the events lie on the borders between colours. `side` is the picture's longer side.
    """
    view = picture_view(camera, side)
    return _inked(_depth_colours(visible_depth(point_map, view, T_map_camera)), events, camera, view)


def weights_over_events(
    events: Events, matches: Matches, camera: Camera, T_map_camera: Array, side: int = SIDE
) -> Array:
    """The points that a pose rests on, over the events: the more weight, the larger and redder the dot."""
    view = picture_view(camera, side)
    picture = events_picture(events, camera, side) // 2 + 128
    points = transform(invert(T_map_camera), matches.points_map)
    usable = np.flatnonzero((points[:, 2] > NEAR_METRES) & np.isfinite(matches.weights))
    usable = usable[:: len(usable) // _MAX_DOTS + 1]
    if not len(usable):
        return picture
    usable = usable[np.argsort(matches.weights[usable])]
    shares = np.clip(matches.weights[usable] / max(np.quantile(matches.weights[usable], 0.98), 1e-30), 0, 1)
    pixels = np.clip(view.project(points[usable]), -side, 2 * side).round().astype(int)
    for pixel, share, colour in zip(pixels, shares, _turbo(shares[None])[0], strict=True):
        cv2.circle(picture, pixel.tolist(), round((1.5 + 3 * share) * side / SIDE), colour.tolist(), -1, cv2.LINE_AA)
    return picture


def events_picture(events: Events, camera: Camera, side: int = SIDE) -> Array:
    """The events alone, dark on white."""
    view = picture_view(camera, side)
    return _inked(np.full((view.height, view.width, 3), 255, np.uint8), events, camera, view)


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


def _inked(background: Array, events: Events, camera: Camera, view: Camera) -> Array:
    """Recent events are darkest, since the pose is that of the window's end."""
    recent = time_surfaces(events, camera.width, camera.height)[..., 2]
    ink = resample(np.maximum(recent[0], recent[1]), camera, view) / 255
    ink = np.minimum(ink / max(np.quantile(ink[::4, ::4], 0.99), 0.1), 1)
    return (background * (1 - 0.9 * ink[..., None])).astype(np.uint8)


def _depth_colours(depth: Array) -> Array:
    seen = depth > 0
    if not seen.any():
        return np.full((*depth.shape, 3), 255, np.uint8)
    far, near = np.quantile(-np.log(depth[seen]), [0.01, 0.99])
    nearness = np.zeros_like(depth)
    nearness[seen] = 0.01 + np.clip((-np.log(depth[seen]) - far) / max(near - far, 0.1), 0, 1)
    # Closing fills the gaps between points without moving an outline, as fat dots would. The small gaps go first.
    for size in (3, 5, 9):
        closed = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((size, size), np.uint8))
        nearness = np.where(nearness > 0, nearness, closed)
    nearness = np.where(nearness > 0, nearness, cv2.dilate(nearness, np.ones((3, 3), np.uint8)))
    return np.where(nearness[..., None] > 0, (_turbo(nearness) * 0.7 + 76).astype(np.uint8), np.uint8(255))


def _turbo(shares: Array) -> Array:
    """The palette without its ends, which are as dark as the events."""
    return cv2.applyColorMap((25 + 205 * shares).astype(np.uint8), cv2.COLORMAP_TURBO)
