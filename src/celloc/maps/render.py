"""The map as a pinhole camera sees it."""

from typing import NamedTuple

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.maps.point_map import LEVEL_VOXELS, TILE_METRES, PointMap

NEAR_METRES = 0.2
FAR_METRES = 120.0
_TILE_RADIUS = TILE_METRES * 3**0.5 / 2
# Merged scans can hold millions of points in one tile, many layers thick. Such a tile is drawn with coarser voxels.
_CROWDED_POINTS, _CROWDED_NEAREST_METRES = 200_000, 6.0
_PIECE = 1024


class Rendering(NamedTuple):
    depth: Array
    """(height, width) float32: z of each pixel's nearest point, and 0 where there is none."""
    spacing: Array
    """Metres between that point and its neighbours in the map."""


def render(point_map: PointMap, view: Camera, T_map_camera: Array, far: float = FAR_METRES) -> Rendering:
    """A z-buffer with one pixel for each point. The view's lens distortion is not applied."""
    rotation = T_map_camera[:3, :3]
    offsets = point_map.origins - T_map_camera[:3, 3]
    tiles = _tiles_in_view((offsets + TILE_METRES / 2) @ rotation, view, far)
    offsets = offsets[tiles]

    nearest = np.linalg.norm(np.maximum(np.maximum(offsets, -offsets - TILE_METRES), 0), axis=1)
    crowded = point_map.level_ends[tiles, -1] - point_map.starts[tiles] > _CROWDED_POINTS
    pixel_metres = np.where(crowded, 1.4 * np.maximum(nearest, _CROWDED_NEAREST_METRES), 0.7 * nearest)
    pixel_metres /= max(view.fx, view.fy)
    levels = np.count_nonzero(pixel_metres[:, None] < LEVEL_VOXELS, axis=1)
    levels = np.minimum(levels, len(LEVEL_VOXELS) - crowded)
    spacing = np.maximum(point_map.spacing[tiles], crowded * LEVEL_VOXELS.take(levels, mode="clip"))

    to_pixels = np.array([[view.fx, 0, view.cx + 0.5], [0, view.fy, view.cy + 0.5], [0, 0, 1]]) @ rotation.T
    shifts = (offsets @ to_pixels.T).astype(np.float32)
    image = Rendering(*(np.full((view.height, view.width), empty, np.float32) for empty in (np.inf, 0)))
    spans = np.column_stack([point_map.starts[tiles], point_map.level_ends[tiles, levels]])
    _draw(*image, point_map.local.ravel(), spans, shifts, spacing, to_pixels.astype(np.float32), float(far))
    return image


def depth_points(depth: Array, view: Camera) -> tuple[Array, Array]:
    """The (N, 2) pixels of a depth image that are filled, row by row, and their (N, 3) points in the camera."""
    filled = np.flatnonzero(depth > 0)
    pixels = np.column_stack(np.divmod(filled, depth.shape[1])[::-1]).astype(np.float64)
    return pixels, view.rays(pixels) * depth.ravel()[filled, None]


def _tiles_in_view(centres: Array, view: Camera, far: float) -> Array:
    inward = np.array(
        [
            [view.fx, 0, view.cx + 0.5],
            [-view.fx, 0, view.width - view.cx],
            [0, view.fy, view.cy + 0.5],
            [0, -view.fy, view.height - view.cy],
        ]
    )
    inward /= np.linalg.norm(inward, axis=1, keepdims=True)
    within = np.flatnonzero((centres[:, 2] > -_TILE_RADIUS) & (centres[:, 2] < far + _TILE_RADIUS))
    return within[(inward @ centres[within].T > -_TILE_RADIUS).all(axis=0)]


@compiled
def _draw(
    depth: Array,
    spacing: Array,
    coordinates: Array,
    spans: Array,
    shifts: Array,
    tile_spacing: Array,
    m: Array,
    far: float,
) -> None:
    """Two loops over each piece of a tile: the first, without look-ups, runs on vector instructions."""
    height, width = np.float32(depth.shape[0]), np.float32(depth.shape[1])
    depths, spacings, stride = depth.reshape(-1), spacing.reshape(-1), np.int32(depth.shape[1])
    pixels, zs, zero, near = (
        np.empty(_PIECE, np.int32),
        np.empty(_PIECE, np.float32),
        np.float32(0),
        np.float32(NEAR_METRES),
    )
    (ua, ub, uc), (va, vb, vc), (za, zb, zc), limit = m[0], m[1], m[2], np.float32(far)
    for tile in range(len(spans)):
        shift_u, shift_v, shift_z = shifts[tile, 0], shifts[tile, 1], shifts[tile, 2]
        for start in range(spans[tile, 0], spans[tile, 1], _PIECE):
            count, piece = min(_PIECE, spans[tile, 1] - start), coordinates[3 * start :]
            for i in range(count):
                a, b, c = piece[3 * i], piece[3 * i + 1], piece[3 * i + 2]
                z = za * a + zb * b + zc * c + shift_z
                u, v = (ua * a + ub * b + uc * c + shift_u) / z, (va * a + vb * b + vc * c + shift_v) / z
                seen = (z > near) & (z < limit) & (u >= zero) & (u < width) & (v >= zero) & (v < height)
                pixels[i] = np.int32(v if seen else zero) * stride + np.int32(u if seen else zero)
                zs[i] = z if seen else np.float32(np.inf)
            for i in range(count):
                at = np.uint32(pixels[i])
                held, gap = depths[at], spacings[at]
                depths[at], spacings[at] = min(held, zs[i]), tile_spacing[tile] if zs[i] < held else gap
    for i in range(len(depths)):
        depths[i] = min(depths[i], limit) * np.float32(depths[i] < limit)
