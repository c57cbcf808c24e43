"""The map from above, around a trajectory."""

from dataclasses import dataclass

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.maps.point_map import LEVEL_VOXELS, TILE_METRES, PointMap

_WIDTH, _HEIGHT = 1200, 900
_MAX_POINTS = 400_000
_MIN_MARGIN_METRES, _MAX_MARGIN_METRES = 2.0, 12.0


@dataclass(frozen=True, eq=False)
class TopView:
    picture: Array
    """Grey; the taller a thing, the darker."""
    centre: Array
    axes: Array
    """(2, 3): the map's directions that point right and down in the picture."""
    size: Array
    """Width and height in metres."""
    up: str

    def place(self, positions: Array) -> Array:
        """Metres right and down from the picture's centre."""
        return (positions - self.centre) @ self.axes.T


def top_view(point_map: PointMap, poses: Array) -> TopView:
    """The part of the map around and ahead of the poses; all of it if there are none, or if they lie outside it."""
    up = _up(point_map, poses)
    right = np.eye(3)[1 if up[0] else 0]
    axes = np.array([right, np.cross(right, up)])
    margin = np.clip(np.ptp(point_map.bounds @ axes.T, axis=0).max() / 3, _MIN_MARGIN_METRES, _MAX_MARGIN_METRES)
    shown = np.concatenate([poses[:, :3, 3], poses[:, :3, 3] + margin * poses[:, :3, 2]])
    if not (np.abs(shown - np.clip(shown, *point_map.bounds)) < margin).all(axis=1).any():
        shown = np.concatenate([shown, point_map.bounds])
    centre = (shown.min(axis=0) + shown.max(axis=0)) / 2
    pixel_metres = ((np.ptp(shown @ axes.T, axis=0) + 2 * margin) / [_WIDTH, _HEIGHT]).max()
    size = pixel_metres * np.array([_WIDTH, _HEIGHT])

    near = (np.abs((point_map.origins - centre) @ axes.T) < size / 2 + TILE_METRES).all(axis=1)
    places = (_some_points(point_map, np.flatnonzero(near), 2 * pixel_metres) - centre) @ axes.T
    pixels = np.floor((places + size / 2) / pixel_metres)
    columns, rows = pixels[((pixels >= 0) & (pixels < [_WIDTH, _HEIGHT])).all(axis=1)].astype(np.int64).T
    counts = np.bincount(rows * _WIDTH + columns, minlength=_WIDTH * _HEIGHT).reshape(_HEIGHT, _WIDTH)
    darkness = np.log1p(4 * cv2.GaussianBlur(counts.astype(np.float32), (0, 0), 1.0))
    picture = (255 - 200 * darkness / max(darkness.max(), 1)).astype(np.uint8)
    return TopView(picture, centre, axes, size, "+-"[int(up.sum() < 0)] + "xyz"[np.abs(up).argmax()])


def _up(point_map: PointMap, poses: Array) -> Array:
    """z, unless the cameras stand upright on an axis along which the map is flatter, as in a camera's own frame."""
    camera_up = -poses[:, :3, 1].sum(axis=0) / max(len(poses), 1)
    axis = np.abs(camera_up).argmax()
    extent = np.ptp(point_map.bounds, axis=0)
    upright = abs(camera_up[axis]) > 0.8 and extent[axis] <= extent[2]
    return np.sign(camera_up[axis]) * np.eye(3)[axis] if upright else np.eye(3)[2]


def _some_points(point_map: PointMap, tiles: Array, voxel_metres: float) -> Array:
    """About one point for each voxel of these tiles, and fewer where that would be many."""
    counts = point_map.level_ends[tiles, np.count_nonzero(voxel_metres < LEVEL_VOXELS)] - point_map.starts[tiles]
    ends = counts.cumsum()
    chosen = np.linspace(0, counts.sum(), min(counts.sum(), _MAX_POINTS), endpoint=False).astype(np.int64)
    among = np.searchsorted(ends, chosen, side="right")
    index = point_map.starts[tiles][among] + chosen - (ends - counts)[among]
    return point_map.local[index] + point_map.origins[tiles][among]
