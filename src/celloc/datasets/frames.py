"""The moments of one recording at which the pose is known."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.events.source import EventSource
from celloc.formats.parts import FileName
from celloc.formats.read import read_events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import offset_pose
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap
from celloc.methods.base import Sample

MapAt = Callable[[int], PointMap]
"""Gives the map of the frame at a time."""


class EventFile:
    """Each process opens the file for itself: loading workers cannot share a reader's position."""

    def __init__(self, path: FileName, opened: EventSource | None = None) -> None:
        self.path = path
        self._opened = {} if opened is None else {os.getpid(): opened}

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "_opened": {}}

    @property
    def source(self) -> EventSource:
        if os.getpid() not in self._opened:
            self._opened[os.getpid()] = read_events(self.path)
        return self._opened[os.getpid()]


@dataclass(frozen=True, eq=False)
class Frames:
    name: str
    events: EventFile
    camera: Camera
    truth: Trajectory
    """One pose of the camera for each frame."""
    point_map: PointMap | MapAt
    published_map: MapAt | None = None
    """What the published code uses in place of `point_map`, where that differs."""
    scored_share: float = 1.0
    """Of each side of the image. A map that ends at the image's border gives the pose away, unless that is cut off."""

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, which: slice | Array) -> Self:
        return replace(self, truth=Trajectory(self.truth.t_us[which], self.truth.poses[which]))

    def with_whole_windows(self) -> Self:
        """The frames whose 100 ms of events lie inside the recording, give or take a pause at either end."""
        first, last = self.events.source.span_us
        pause = WINDOW_US // 10
        return self[(self.truth.t_us - WINDOW_US >= first - pause) & (self.truth.t_us <= last + pause)]

    def sample(self, index: int, offset: Array, published: bool = False) -> Sample:
        """A whole frame whose guess is off by a row of (tx, ty, tz, rx, ry, rz)."""
        t_us = int(self.truth.t_us[index])
        T_map_camera = self.truth.poses[index]
        events = self.events.source.window(t_us)
        source = self.published_map if published and self.published_map else self.point_map
        point_map = source if isinstance(source, PointMap) else source(t_us)
        return Sample(events, point_map, self.camera, T_map_camera, T_map_camera @ offset_pose(offset))

    def scored_sample(self, index: int, offset: Array, published: bool = False) -> Sample:
        """The part of that frame which a model may see when it is scored."""
        sample = self.sample(index, offset, published)
        return sample if self.scored_share == 1 else _central_part(sample, self.scored_share)


def _central_part(sample: Sample, share: float) -> Sample:
    camera = sample.camera
    events = sample.events
    width, height = round(share * camera.width), round(share * camera.height)
    left, top = (camera.width - width) // 2, (camera.height - height) // 2
    inside = events[(events.x >= left) & (events.x < left + width) & (events.y >= top) & (events.y < top + height)]
    shifted = Events(inside.t_us, inside.x - left, inside.y - top, inside.on, events.end_us)
    return replace(sample, events=shifted, camera=camera.cropped(left, top, width, height))


def spread(total: int, count: int) -> Array:
    """At most `count` indices, evenly over `total`."""
    count = min(count, total)
    return ((np.arange(count) + 0.5) * total / count).astype(np.int64)
