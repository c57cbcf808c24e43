"""What the network makes of the map all around a place."""

import math
from typing import Protocol, runtime_checkable

import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import make_pose
from celloc.maps.occlusion import visible_points
from celloc.maps.point_map import PointMap
from celloc.methods.base import NoPose
from celloc.methods.fast.encoders import COARSE, Encoders
from celloc.methods.fast.keypoints import Keypoints
from celloc.methods.fast.query import encode_map
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.views import SIDE_MULTIPLE, pinhole_view
from celloc.search.ground import Place
from celloc.search.tilt import Tilt
from celloc.search.vocabulary import nearest_words

LANDMARK = np.dtype([("offset", np.float16, 3), ("word", np.uint16)])
"""A panorama is an array of these. The offset is from the place's eye, in level axes."""

VIEW_PIXELS = 40_000
POINTS_IN_A_VIEW = 100
# Cameras that are called level more often look down than up.
_FURTHER_DOWN = math.radians(6)
# Neighbouring views overlap by the rest, because cells at a view's border are not used.
_USED_SHARE_OF_A_VIEW = 0.9


@runtime_checkable
class DescriptorModel(Protocol):
    """A method whose descriptors of the map do not depend on the events, as `fast`'s do not."""

    @property
    def encoders(self) -> Encoders: ...

    @property
    def settings(self) -> FastSettings: ...


class Surveyor:
    """Renders and encodes the map at enough headings to close the circle, for one camera at one tilt."""

    def __init__(self, point_map: PointMap, camera: Camera, model: DescriptorModel, level: Array, tilt: Tilt) -> None:
        self.point_map = point_map
        self.level = level
        self.tilt = tilt
        self.view = pinhole_view(camera, math.sqrt(VIEW_PIXELS / (camera.width * camera.height)))
        """The camera's own view, in which the events are encoded."""
        self._rendered = self.view
        if not tilt.roll:
            more_rows = SIDE_MULTIPLE * math.ceil(_FURTHER_DOWN * self.view.fy / SIDE_MULTIPLE)
            self._rendered = self.view.cropped(0, 0, self.view.width, self.view.height + more_rows)
        self._model = model
        across = self.view.height / self.view.fy if tilt.is_on_its_side else self.view.width / self.view.fx
        count = math.ceil(math.pi / math.atan(_USED_SHARE_OF_A_VIEW * across / 2))
        self.headings = 2 * math.pi * np.arange(count) / count

    def keypoints(self, place: Place, heading: float, count: int) -> Keypoints | None:
        """Those of one view; None if it shows next to nothing."""
        T_map_view = make_pose(self.level.T @ self.tilt.rotation(heading), self.level.T @ place.eye)
        points = visible_points(self.point_map, self._rendered, T_map_view)
        try:
            features = encode_map(self._model.encoders, self._model.settings, points, self._rendered)
        except NoPose:
            return None
        # With no events to tell how sharp a descriptor is, its length stands in.
        any_contrast = np.eye(features.descriptors[COARSE].shape[1], dtype=np.float32)
        return features.spread(COARSE, count, any_contrast)

    def panorama(self, place: Place, vocabulary: Array) -> Array:
        parts = [np.zeros(0, LANDMARK)]
        for heading in self.headings:
            if keypoints := self.keypoints(place, heading, POINTS_IN_A_VIEW):
                landmarks = np.empty(len(keypoints.points), LANDMARK)
                landmarks["offset"] = keypoints.points @ self.tilt.rotation(heading).T
                landmarks["word"] = nearest_words(keypoints.descriptors, vocabulary)
                parts.append(landmarks)
        return np.concatenate(parts)
