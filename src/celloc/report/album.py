"""The page's pictures of frames. The events and the map are separate layers, which the browser multiplies."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.maps.render import NEAR_METRES
from celloc.methods.threads import at_once
from celloc.report.pictures import depth_picture, events_picture, picture_view
from celloc.report.results import Frame

# 60 frames of one and two such layers, a third more as text, are under 13 MB.
_MAX_EVENTS_BYTES = 90_000
_MAX_DEPTH_BYTES = 35_000
_DEPTH_SIDE = 512
_JPEG_QUALITY = 70


@dataclass(frozen=True)
class Footage:
    """Reads again what a run saw, so that nothing large need be kept while it goes."""

    camera: Camera
    events_before: Callable[[int], Events]
    """The window that ends at a time."""
    map_at: Callable[[int], PointMap]


@dataclass(frozen=True)
class Shot:
    """One frame's layers, as data addresses."""

    events: str
    before: str | None
    after: str | None
    dots: list[list[int]]
    """The points that the pose rests on: x and y in pixels of `picture_view`, and a weight from 0 to 100."""


def shoot(frames: Sequence[Frame], footage: Footage) -> list[Shot]:
    events, maps = at_once(
        lambda: [_events_layer(footage, frame.estimate.t_us) for frame in frames],
        lambda: [_map_layers(footage, frame) for frame in frames],
    )
    view = picture_view(footage.camera)
    return [
        Shot(layer, before, after, _dots(frame.support, view))
        for frame, layer, (before, after) in zip(frames, events, maps, strict=True)
    ]


def _events_layer(footage: Footage, t_us: int) -> str:
    return jpeg_address(events_picture(footage.events_before(t_us), footage.camera), _MAX_EVENTS_BYTES)


def _map_layers(footage: Footage, frame: Frame) -> list[str | None]:
    """At the guess, and at the answer."""
    point_map = footage.map_at(frame.estimate.t_us)

    def layer(T_map_camera: Array) -> str:
        return jpeg_address(depth_picture(point_map, footage.camera, T_map_camera, _DEPTH_SIDE), _MAX_DEPTH_BYTES)

    return [None if pose is None else layer(pose) for pose in (frame.T_map_guess, frame.estimate.T_map_camera)]


def jpeg_address(picture: Array, max_bytes: int) -> str:
    """A data address for a page. Noise compresses badly, so a noisy picture is shrunk until it fits."""
    while len(data := cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]) > max_bytes:
        picture = cv2.resize(picture, None, fx=0.85, fy=0.85, interpolation=cv2.INTER_AREA)
    return "data:image/jpeg;base64," + base64.b64encode(data.tobytes()).decode()


def _dots(support: Array | None, view: Camera) -> list[list[int]]:
    if support is None:
        return []
    ahead = support[np.isfinite(support).all(axis=1) & (support[:, 2] > NEAR_METRES)].astype(np.float64)
    heaviest_last = ahead[np.argsort(ahead[:, 3])]
    return np.column_stack([view.project(heaviest_last[:, :3]), 100 * heaviest_last[:, 3]]).round().astype(int).tolist()
