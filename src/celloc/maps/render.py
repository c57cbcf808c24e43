"""The map's points as a pinhole camera sees them."""

from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.maps.patches import MOST_POINTS_OF_A_PATCH
from celloc.maps.point_map import LEVEL_VOXELS, PointMap
from celloc.maps.tiles import TILE_METRES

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
_PIECE = 1024
# A pixel of the z-buffer is one word, so that a minimum chooses all of it: from the top, the bits of the depth,
# the spacing in these steps, and a byte of intensity.
_SPACING_STEP_METRES = 1e-5
_EMPTY = np.iinfo(np.uint64).max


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
    rotation = T_map_camera[:3, :3]
    tiles = _tiles_in_view(point_map, view, T_map_camera, far)
    offsets = point_map.origins[tiles] - T_map_camera[:3, 3]

    nearest = np.linalg.norm(np.maximum(np.maximum(offsets, -offsets - TILE_METRES), 0), axis=1)
    crowded = point_map.level_ends[tiles, -1] - point_map.starts[tiles] > _CROWDED_POINTS
    pixel_metres = np.where(crowded, 1.4 * np.maximum(nearest, _CROWDED_NEAREST_METRES), 0.7 * nearest)
    pixel_metres /= max(view.fx, view.fy)
    levels = np.count_nonzero(pixel_metres[:, None] < LEVEL_VOXELS, axis=1)
    levels[crowded] = np.minimum(levels[crowded], len(LEVEL_VOXELS) - 1)
    spacing = point_map.spacing[tiles]
    spacing[crowded] = np.maximum(spacing[crowded], LEVEL_VOXELS[levels[crowded]])
    patches = point_map.patches if with_patches else None
    counts = np.ones(len(tiles), np.int64)
    if patches:
        thinned = ~crowded & (spacing > _THINNED_SPACING_PITCHES * patches.pitch)
        counts[thinned] = _points_of_a_patch(patches.pitch * view.fx / (nearest[thinned] + _INTO_A_TILE_METRES))
        spacing /= np.sqrt(counts)

    to_pixels = np.array([[view.fx, 0, view.cx + 0.5], [0, view.fy, view.cy + 0.5], [0, 0, 1]]) @ rotation.T
    shifts = (offsets @ to_pixels.T).astype(np.float32)
    spans = np.column_stack([point_map.starts[tiles], point_map.level_ends[tiles, levels]])
    tags = (spacing / _SPACING_STEP_METRES).astype(np.uint32) << 8
    intensity = np.empty(0, np.uint8) if point_map.intensity is None else point_map.intensity
    left_out = np.empty(0, bool) if left_out is None else left_out
    words = np.full((view.height, view.width), _EMPTY, np.uint64)
    lens = to_pixels.astype(np.float32), float(far)
    as_points = counts == 1
    placed = spans[as_points], shifts[as_points], tags[as_points]
    _draw(words, point_map.local.ravel(), intensity, left_out, *placed, *lens)
    if patches and not as_points.all():
        points, sources, spans = patches.points(tiles[~as_points], counts[~as_points])
        intensity, left_out = (each[sources] if len(each) else each for each in (intensity, left_out))
        _draw(words, points.ravel(), intensity, left_out, spans, shifts[~as_points], tags[~as_points], *lens)

    depth, spacings = np.empty((2, *words.shape), np.float32)
    shades = np.empty(words.shape, np.uint8)
    _unpack(words.ravel(), depth.ravel().view(np.uint32), spacings.ravel(), shades.ravel())
    return Rendering(depth, spacings, None if point_map.intensity is None else shades)


def depth_points(depth: Array, view: Camera) -> tuple[Array, Array]:
    """The (N, 2) pixels of a depth image that are filled, row by row, and their (N, 3) points in the camera."""
    filled = np.flatnonzero(depth > 0)
    pixels = np.column_stack(np.divmod(filled, depth.shape[1])[::-1]).astype(np.float64)
    return pixels, view.rays(pixels) * depth.ravel()[filled, None]


def _points_of_a_patch(gap_pixels: Array) -> Array:
    pairs = np.minimum((gap_pixels / _PATCH_GAP_PIXELS) ** 2, MOST_POINTS_OF_A_PATCH) // 2
    return np.where(gap_pixels > _WIDEST_GAP_PIXELS, 2 * pairs, 1)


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


@compiled
def _draw(
    words: Array,
    coordinates: Array,
    intensity: Array,
    left_out: Array,
    spans: Array,
    shifts: Array,
    tags: Array,
    m: Array,
    far: float,
) -> None:
    """Two loops over each piece of a tile: the first, without look-ups, runs on vector instructions."""
    height, width = np.float32(words.shape[0]), np.float32(words.shape[1])
    stride = np.int32(words.shape[1])
    flat = words.reshape(-1)
    pixels = np.empty(_PIECE, np.int32)
    depths = np.empty(_PIECE, np.float32)
    depth_bits = depths.view(np.uint32)
    no_intensity = np.zeros(_PIECE, np.uint8)
    zero = np.float32(0)
    nearest, furthest = np.float32(NEAR_METRES), np.float32(far)
    (ua, ub, uc) = m[0]
    (va, vb, vc) = m[1]
    (za, zb, zc) = m[2]
    for tile in range(len(spans)):
        shift_u, shift_v, shift_z = shifts[tile, 0], shifts[tile, 1], shifts[tile, 2]
        tag = np.uint64(tags[tile])
        for start in range(spans[tile, 0], spans[tile, 1], _PIECE):
            count = min(_PIECE, spans[tile, 1] - start)
            piece = coordinates[3 * start :]
            shades = intensity[start:] if len(intensity) else no_intensity
            for i in range(count):
                a, b, c = piece[3 * i], piece[3 * i + 1], piece[3 * i + 2]
                z = za * a + zb * b + zc * c + shift_z
                u, v = (ua * a + ub * b + uc * c + shift_u) / z, (va * a + vb * b + vc * c + shift_v) / z
                seen = (z > nearest) & (z < furthest) & (u >= zero) & (u < width) & (v >= zero) & (v < height)
                pixel = np.int32(v if seen else zero) * stride + np.int32(u if seen else zero)
                pixels[i] = pixel if seen else np.int32(-1)
                depths[i] = z
            if len(left_out):
                for i in range(count):
                    pixels[i] = np.int32(-1) if left_out[start + i] else pixels[i]
            for i in range(count):
                if pixels[i] >= 0:
                    at = np.uint32(pixels[i])
                    flat[at] = min(flat[at], np.uint64(depth_bits[i]) << np.uint64(32) | tag | np.uint64(shades[i]))


@compiled
def _unpack(words: Array, depth_bits: Array, spacings: Array, shades: Array) -> None:
    for i in range(len(words)):
        word = words[i] if words[i] != np.uint64(_EMPTY) else np.uint64(0)
        depth_bits[i] = np.uint32(word >> np.uint64(32))
        spacings[i] = np.float32(np.int32(np.uint32(word) >> np.uint32(8))) * np.float32(_SPACING_STEP_METRES)
        shades[i] = np.uint8(word)
