"""The map's points as a pinhole camera sees them."""

from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.maps.patches import MOST_POINTS_OF_A_PATCH
from celloc.maps.point_map import LEVEL_VOXELS, PointMap
from celloc.maps.tiles import TILE_METRES
from celloc.maps.z_buffer import ZBuffer

NEAR_METRES = 0.2
FAR_METRES = 120.0
_TILE_RADIUS = TILE_METRES * 3**0.5 / 2
# Merged scans can hold millions of points in one tile, many layers thick. Such a tile is drawn with coarser voxels.
_CROWDED_POINTS = 200_000
_CROWDED_NEAREST_METRES = 6.0
# Points further apart than this are drawn as patches, whose own points are about that far apart.
_WIDEST_GAP_PIXELS = 5.0
_PATCH_GAP_PIXELS = 2.0
_INTO_A_TILE_METRES = 1.0
# A tile with closer points is a finer scan that was added to a thinned map.
_THINNED_SPACING_PITCHES = 0.4


class Rendering(NamedTuple):
    depth: Array
    """(height, width) float32: z of each pixel's nearest point, and 0 where there is none."""
    spacing: Array
    """Metres between that point and its neighbours in the map."""
    intensity: Array | None
    """That point's, as a byte, if the map has it."""

    def flipped(self) -> "Rendering":
        """Left to right."""
        intensity = None if self.intensity is None else cv2.flip(self.intensity, 1)
        return Rendering(cv2.flip(self.depth, 1), cv2.flip(self.spacing, 1), intensity)

    def between_rows(self, top: int, bottom: int) -> "Rendering":
        intensity = None if self.intensity is None else self.intensity[top:bottom]
        return Rendering(self.depth[top:bottom], self.spacing[top:bottom], intensity)


def render(
    point_map: PointMap,
    view: Camera,
    T_map_camera: Array,
    far: float = FAR_METRES,
    left_out: Array | None = None,
    with_patches: bool = False,
) -> Rendering:
    """A z-buffer with one pixel for each point, but for those that `left_out` marks. There is no lens distortion.

    `with_patches` draws the points of a coarse map, where they would lie far apart, as the patches that they stand for.
    """
    tiles = _tiles_in_view(point_map, view, T_map_camera, far)
    offsets = point_map.origins[tiles] - T_map_camera[:3, 3]
    nearest = np.linalg.norm(np.maximum(np.maximum(offsets, -offsets - TILE_METRES), 0), axis=1)
    crowded = point_map.level_ends[tiles, -1] - point_map.starts[tiles] > _CROWDED_POINTS
    spans, spacing = _points_worth_drawing(point_map, view, tiles, nearest, crowded)
    intensity = np.empty(0, np.uint8) if point_map.intensity is None else point_map.intensity
    left_out = np.empty(0, bool) if left_out is None else left_out

    image = ZBuffer(view, T_map_camera[:3, :3], NEAR_METRES, far)
    as_points = np.ones(len(tiles), bool)
    if with_patches and (patches := point_map.patches):
        counts = _points_of_a_patch(patches.pitch * view.fx / (nearest + _INTO_A_TILE_METRES))
        as_patches = ~crowded & (spacing > _THINNED_SPACING_PITCHES * patches.pitch) & (counts > 1)
        as_points = ~as_patches
        counts = counts[as_patches]
        points, sources, patch_spans = patches.points(tiles[as_patches], counts)
        shades, skipped = (each[sources] if len(each) else each for each in (intensity, left_out))
        image.draw(points, shades, skipped, patch_spans, offsets[as_patches], spacing[as_patches] / np.sqrt(counts))
    image.draw(point_map.local, intensity, left_out, spans[as_points], offsets[as_points], spacing[as_points])
    depth, spacings, shades = image.images()
    return Rendering(depth, spacings, None if point_map.intensity is None else shades)


def depth_points(depth: Array, view: Camera) -> tuple[Array, Array]:
    """The (N, 2) pixels of a depth image that are filled, row by row, and their (N, 3) points in the camera."""
    filled = np.flatnonzero(depth > 0)
    pixels = np.column_stack(np.divmod(filled, depth.shape[1])[::-1]).astype(np.float64)
    return pixels, view.rays(pixels) * depth.ravel()[filled, None]


def _points_worth_drawing(
    point_map: PointMap, view: Camera, tiles: Array, nearest: Array, crowded: Array
) -> tuple[Array, Array]:
    """For each tile, the span of its points down to about one for each pixel, and their spacing."""
    pixel_metres = np.where(crowded, 1.4 * np.maximum(nearest, _CROWDED_NEAREST_METRES), 0.7 * nearest)
    pixel_metres /= max(view.fx, view.fy)
    levels = np.count_nonzero(pixel_metres[:, None] < LEVEL_VOXELS, axis=1)
    levels[crowded] = np.minimum(levels[crowded], len(LEVEL_VOXELS) - 1)
    spacing = point_map.spacing[tiles]
    spacing[crowded] = np.maximum(spacing[crowded], LEVEL_VOXELS[levels[crowded]])
    return np.column_stack([point_map.starts[tiles], point_map.level_ends[tiles, levels]]), spacing


def _points_of_a_patch(gap_pixels: Array) -> Array:
    pairs = np.minimum((gap_pixels / _PATCH_GAP_PIXELS) ** 2, MOST_POINTS_OF_A_PATCH) // 2
    return np.where(gap_pixels > _WIDEST_GAP_PIXELS, 2 * pairs, 1).astype(np.int64)


def _tiles_in_view(point_map: PointMap, view: Camera, T_map_camera: Array, far: float) -> Array:
    rotation = T_map_camera[:3, :3]
    position = T_map_camera[:3, 3]
    left, top = (-0.5 - view.cx) / view.fx, (-0.5 - view.cy) / view.fy
    right, bottom = (view.width - view.cx) / view.fx, (view.height - view.cy) / view.fy

    frustum = far * np.array([[0, 0, 0], [left, top, 1], [left, bottom, 1], [right, top, 1], [right, bottom, 1]])
    frustum = frustum @ rotation.T + position
    tiles = point_map.tiles_over(frustum.min(axis=0)[:2], frustum.max(axis=0)[:2])

    centres = (point_map.origins[tiles] + (TILE_METRES / 2 - position)) @ rotation
    inward = np.array([[1, 0, -left], [-1, 0, right], [0, 1, -top], [0, -1, bottom], [0, 0, 1]])
    inward /= np.linalg.norm(inward, axis=1, keepdims=True)
    return tiles[(inward @ centres.T > -_TILE_RADIUS).all(axis=0) & (centres[:, 2] < far + _TILE_RADIUS)]
