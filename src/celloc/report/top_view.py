"""The map from above."""

from dataclasses import dataclass

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.maps.point_map import LEVEL_VOXELS, PointMap
from celloc.maps.tiles import TILE_METRES

_CLOSE_SIDE = 1100
_OVERVIEW_SIDE = 700
_POINTS_PER_PIXEL = 0.35
_MIN_MARGIN_METRES = 2.0
_MAX_MARGIN_METRES = 20.0
# A camera may stand this far below the lowest point near it, or above the highest, and still be in its place.
_BELOW_METRES = 0.5
_ABOVE_METRES = 3.0
_NEARBY_METRES = 6.0
_COARSE_POINTS = 300_000
_MARGIN_SHARE = 0.35
_UPRIGHT_COSINE = 0.8
# Surroundings that take more of the map than this are shown well enough by the whole.
_CLOSE_SHARE = 0.7
_DARKEST_SHADE = 80


@dataclass(frozen=True, eq=False)
class Sheet:
    """A grey picture, darker where more points stand above one another."""

    picture: Array
    box: Array
    """Left, top, width and height, in the metres of `TopView.place`."""


class TopView:
    """Looks down on a map. `poses` are those to be shown in it; they may be none, or far outside."""

    def __init__(self, point_map: PointMap, poses: Array) -> None:
        self._map = point_map
        self.up = _up(point_map, poses)
        right = np.eye(3)[1 if self.up[0] else 0]
        self.axes = np.array([right, np.cross(right, self.up)])
        """(2, 3): the map's directions that point right and down in the picture."""
        self.centre = point_map.bounds.mean(axis=0).round()
        self.map_box = box_around(self.place(point_map.bounds), 0.5)
        self._margin = float(np.clip(self.map_box[2:].max() / 3, _MIN_MARGIN_METRES, _MAX_MARGIN_METRES))

    def place(self, positions: Array) -> Array:
        """Metres right and down from the centre: small numbers, even in a georeferenced map."""
        return (positions - self.centre) @ self.axes.T

    def is_over_map(self, positions: Array) -> Array:
        from_corner = self.place(positions) - self.map_box[:2]
        inside = (from_corner >= 0) & (from_corner <= self.map_box[2:])
        return inside[:, 0] & inside[:, 1]

    def sheets(self, positions: Array) -> list[Sheet]:
        """The whole map and, where that shows them too coarsely, the surroundings of the positions that are on it."""
        low, high = self.map_box[:2], self.map_box[:2] + self.map_box[2:]
        places = self.place(positions[self.is_over_map(positions)])
        if len(places):
            extent = np.ptp(places, axis=0)
            side = extent.max() + 2 * max(self._margin, _MARGIN_SHARE * extent.max())
            around = box_around(places, (side - extent) / 2)
            close = box_around(np.clip([around[:2], around[:2] + around[2:]], low, high), 0)
            if close[2:].max() < _CLOSE_SHARE * self.map_box[2:].max():
                return [self._sheet(self.map_box, _OVERVIEW_SIDE), self._sheet(close, _CLOSE_SIDE)]
        return [self._sheet(self.map_box, _CLOSE_SIDE)]

    def misplacement(self, positions: Array) -> Array:
        """(N, 2): the metres by which each position lies beside the map, and above (+) or below (-) its points there.

        Both are 0 for a position that is in its place.
        """
        from scipy.spatial import KDTree  # Slow to import, and most runs have no guess to check.

        points = self._some_points(np.arange(len(self._map.origins)), LEVEL_VOXELS[0], _COARSE_POINTS)
        heights = points @ self.up
        tree = KDTree(self.place(points))
        found = np.zeros((len(positions), 2))
        for row, (place, height) in enumerate(zip(self.place(positions), positions @ self.up, strict=True)):
            nearby = heights[tree.query_ball_point(place, _NEARBY_METRES)]
            if not len(nearby):
                found[row, 0] = tree.query(place)[0]
            elif not nearby.min() - _BELOW_METRES < height < nearby.max() + _ABOVE_METRES:
                found[row, 1] = height - np.clip(height, nearby.min(), nearby.max())
        return found

    def _sheet(self, box: Array, side: int) -> Sheet:
        pixel_metres = box[2:].max() / side
        size = np.ceil(box[2:] / pixel_metres).astype(np.int64)
        offsets = self.place(self._map.origins) - (box[:2] + box[2:] / 2)
        tiles = np.flatnonzero((np.abs(offsets) < box[2:] / 2 + TILE_METRES).all(axis=1))
        points = self._some_points(tiles, 2 * pixel_metres, int(_POINTS_PER_PIXEL * side**2))
        columns, rows = np.floor((self.place(points) - box[:2]) / pixel_metres).astype(np.int64).T
        inside = (columns >= 0) & (columns < size[0]) & (rows >= 0) & (rows < size[1])
        counts = np.bincount((rows * size[0] + columns)[inside], minlength=size.prod()).astype(np.float32)
        darkness = np.log1p(2 * cv2.GaussianBlur(counts.reshape(size[::-1]), (0, 0), 0.9))
        picture = 255 - (255 - _DARKEST_SHADE) * darkness / max(darkness.max(), 1)
        return Sheet(picture.astype(np.uint8), np.concatenate([box[:2], size * pixel_metres]))

    def _some_points(self, tiles: Array, voxel_metres: float, most: int) -> Array:
        """About one point for each voxel of these tiles, and fewer where that would be too many."""
        point_map = self._map
        starts = point_map.starts[tiles]
        counts = point_map.level_ends[tiles, np.count_nonzero(voxel_metres < LEVEL_VOXELS)] - starts
        ends = counts.cumsum()
        chosen = np.linspace(0, counts.sum(), min(counts.sum(), most), endpoint=False).astype(np.int64)
        among = np.searchsorted(ends, chosen, side="right")
        return point_map.local[chosen + (starts + counts - ends)[among]] + point_map.origins[tiles][among]


def box_around(places: Array, margin: float | Array) -> Array:
    """Left, top, width and height."""
    return np.concatenate([places.min(axis=0) - margin, np.ptp(places, axis=0) + 2 * margin])


def axis_name(direction: Array) -> str:
    """Such as "+z" or "-y"."""
    return ("+" if direction.sum() > 0 else "-") + "xyz"[np.abs(direction).argmax()]


def _up(point_map: PointMap, poses: Array) -> Array:
    """z, unless the cameras stand upright on an axis along which the map is flatter, as in a camera's own frame."""
    camera_up = -poses[:, :3, 1].sum(axis=0) / max(len(poses), 1)
    axis = np.abs(camera_up).argmax()
    extent = np.ptp(point_map.bounds, axis=0)
    upright = abs(camera_up[axis]) > _UPRIGHT_COSINE and extent[axis] <= extent[2]
    return np.sign(camera_up[axis]) * np.eye(3)[axis] if upright else np.eye(3)[2]
