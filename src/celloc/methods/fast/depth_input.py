"""Rendered points as the network's input, free of scale, and as one 3D point for each cell."""

from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.maps.render import Rendering
from celloc.maps.surfaces import SURFACE_STRIDE, Surfaces, surfaces_of
from celloc.methods.fast.encoders import DEPTH_STRIDE

POINT_CHANNELS = 8
SURFACE_CHANNELS = 4
_FILL_PIXELS = 8
_TOO_FAR = _FILL_PIXELS**2 + 1
# A cell holds a 3D point if a rendered one is this near its middle, or if a surface covers it this well.
_CELL_REACH_PIXELS = 6.45
_CELL_COVER = 0.45
# Closer points make a surface as they are.
_SPARSE_GAP_PIXELS = 3.0
_INTENSITY_SURROUND_PIXELS = 30


class DepthInput(NamedTuple):
    image: Array
    """(height, width, channels)"""
    inverse_depth: Array
    """(cells,), row by row: that of the nearest surface at each cell, which owns its outline; 0 far from any point."""


def depth_channels(with_surfaces: bool) -> int:
    return POINT_CHANNELS + SURFACE_CHANNELS if with_surfaces else POINT_CHANNELS


def depth_input(points: Rendering, focal: float, with_surfaces: bool) -> DepthInput:
    """With surfaces, wide gaps are bridged, and further channels give the cover, the gaps and the intensity."""
    inverse, squared_gap = nearest_filled(points.depth)
    middles = np.s_[DEPTH_STRIDE // 2 :: DEPTH_STRIDE, DEPTH_STRIDE // 2 :: DEPTH_STRIDE]
    has_point = squared_gap[middles] < _CELL_REACH_PIXELS**2
    image = np.zeros((*inverse.shape, depth_channels(with_surfaces)), np.float32)
    if with_surfaces:
        surfaces = surfaces_of(points, focal)
        has_point |= cv2.resize(surfaces.cover, has_point.shape[::-1], interpolation=cv2.INTER_AREA) > _CELL_COVER
        channels = _surface_channels(surfaces, points.intensity is not None)
        _add_surfaces(image, inverse, surfaces.inverse_depth, surfaces.gap_pixels, channels, np.float32(focal))

    filled = (inverse > 0).astype(np.float32)
    near, far = (_mean_of_filled(inverse, filled, side) for side in (7, 19))
    at_cells = cv2.dilate(inverse, np.ones((6, 6), np.uint8), anchor=(1, 1))[::DEPTH_STRIDE, ::DEPTH_STRIDE]
    at_cells = np.where(has_point, at_cells, 0).ravel()
    typical = np.exp(np.log(at_cells[at_cells > 0]).mean()) if at_cells.any() else 1.0
    _add_shape(image, inverse, squared_gap, near, far, np.float32(typical), np.float32(focal))
    return DepthInput(image, at_cells)


def cell_points(view: Camera, cells: Array, inverse_depth: Array) -> Array:
    """The (N, 3) points, in the view's frame, at the centres of these cells."""
    rows, columns = np.divmod(cells, view.width // DEPTH_STRIDE)
    return view.rays((np.column_stack([columns, rows]) + 0.5) * DEPTH_STRIDE - 0.5) / inverse_depth[cells, None]


def nearest_filled(depth: Array) -> tuple[Array, Array]:
    """Each pixel's nearest point within `_FILL_PIXELS`: its inverse depth, and the square of the distance to it.

    One integer holds that square in its top byte and the depth's leading bits below, so a minimum chooses both.
    """
    padded = np.pad(depth, _FILL_PIXELS)
    keys = np.where(padded > 0, padded.view(np.uint32) >> 7, np.uint32(_TOO_FAR << 24))
    for step in (1, padded.shape[1]):
        before = keys
        keys = before.copy()
        _spread(keys.ravel(), before.ravel(), step)
    keys = keys[_FILL_PIXELS:-_FILL_PIXELS, _FILL_PIXELS:-_FILL_PIXELS]
    nearest = (keys << 8 >> 1).view(np.float32)
    return np.divide(1, nearest, out=np.zeros_like(nearest), where=nearest > 0), (keys >> 24).astype(np.uint8)


def _mean_of_filled(image: Array, filled: Array, side: int) -> Array:
    return cv2.blur(image, (side, side)) / np.maximum(cv2.blur(filled, (side, side)), 1e-3)


def _surface_channels(surfaces: Surfaces, has_intensity: bool) -> Array:
    """How well a surface covers each place, how sparse it is, its intensity, and that against its surroundings."""
    covered = (surfaces.cover > 0).astype(np.float32)
    level: Array = np.zeros_like(covered)
    contrast = level
    if has_intensity:
        around = _mean_of_filled(surfaces.intensity, covered, _INTENSITY_SURROUND_PIXELS // SURFACE_STRIDE)
        level = covered * (0.3 + surfaces.intensity)
        contrast = covered * 4 * (surfaces.intensity - around) / (around + 0.15)
        contrast /= 1 + np.abs(contrast)
    cover = surfaces.cover / (surfaces.cover + 0.6)
    return cv2.merge([cover, surfaces.gap_pixels / (surfaces.gap_pixels + 10), level, contrast])


@compiled
def _spread(keys: Array, before: Array, step: int) -> None:
    """One axis of a distance transform, on flat images, in pieces that stay in the cache."""
    border = _FILL_PIXELS * step
    piece = 2048
    for start in range(border, len(keys) - border, piece):
        mine = keys[start : min(start + piece, len(keys) - border)]
        for offset in range(-_FILL_PIXELS, _FILL_PIXELS + 1):
            others = before[start + offset * step :]
            further = np.uint32(offset * offset << 24)
            for i in range(len(mine)):
                mine[i] = min(mine[i], np.uint32(others[i] + further))


@compiled
def _add_surfaces(
    image: Array, inverse: Array, smooth: Array, gap_pixels: Array, channels: Array, focal: np.float32
) -> None:
    """Between sparse points, take the surface's depth, except at an outline: there the nearest point's is sharper."""
    for v in range(inverse.shape[0]):
        row = v // SURFACE_STRIDE
        for u in range(inverse.shape[1]):
            column = u // SURFACE_STRIDE
            surface = smooth[row, column]
            if surface == 0:
                continue
            for k in range(SURFACE_CHANNELS):
                image[v, u, POINT_CHANNELS + k] = channels[row, column, k]
            gap = gap_pixels[row, column]
            agrees = abs(inverse[v, u] - surface) < surface * (np.float32(1.4) * gap / focal + np.float32(0.005))
            if inverse[v, u] == 0 or (agrees and gap > _SPARSE_GAP_PIXELS):
                inverse[v, u] = surface


@compiled
def _add_shape(
    image: Array, inverse: Array, squared_gap: Array, near: Array, far: Array, typical: np.float32, focal: np.float32
) -> None:
    """Channels 0 and 1: nearness to a point. 2: depth against the view's. 3 and 4: against the surroundings, near and
    far. 5 and 6: slopes. 7: steps. The gains bring each to about 1 on ordinary shapes.
    """
    height, width = inverse.shape
    one, zero = np.float32(1), np.float32(0)
    for v in range(height):
        up, down = max(v - 1, 0), min(v + 1, height - 1)
        far_up, far_down = max(v - 3, 0), min(v + 3, height - 1)
        for u in range(width):
            here = inverse[v, u]
            if here == 0:
                continue
            gap = np.sqrt(np.float32(squared_gap[v, u]))
            depth = one / here
            across = abs(inverse[v, min(u + 1, width - 1)] - inverse[v, max(u - 1, 0)])
            slope = focal * depth * np.float32(1 / 12)
            image[v, u, 0] = max(zero, one - np.float32(0.4) * gap)
            image[v, u, 1] = one - np.float32(0.1) * gap
            image[v, u, 2] = (here - typical) / (here + typical)
            image[v, u, 3] = _squashed(np.float32(40) * (one - near[v, u] * depth))
            image[v, u, 4] = _squashed(np.float32(10) * (one - far[v, u] * depth))
            image[v, u, 5] = _squashed(slope * (near[v, min(u + 3, width - 1)] - near[v, max(u - 3, 0)]))
            image[v, u, 6] = _squashed(slope * (near[far_down, u] - near[far_up, u]))
            image[v, u, 7] = _squashed(np.float32(10) * depth * max(across, abs(inverse[down, u] - inverse[up, u])))


@compiled
def _squashed(value: float) -> float:
    return value / (np.float32(1) + abs(value))  # type: ignore[return-value]
