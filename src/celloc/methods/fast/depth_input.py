"""Rendered points as the network's input, free of scale, and as one 3D point for each cell."""

from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.maps.render import Rendering
from celloc.maps.surfaces import SURFACE_STRIDE, Surfaces, surfaces_of
from celloc.methods.fast.encoders import DEPTH_STRIDE
from celloc.methods.threads import at_once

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
    surfaces, filled = at_once(
        lambda: surfaces_of(points, focal) if with_surfaces else None, lambda: nearest_filled(points.depth)
    )
    inverse, squared_gap = filled
    middles = np.s_[DEPTH_STRIDE // 2 :: DEPTH_STRIDE, DEPTH_STRIDE // 2 :: DEPTH_STRIDE]
    has_point = squared_gap[middles] < _CELL_REACH_PIXELS**2
    if surfaces:
        has_point |= cv2.resize(surfaces.cover, has_point.shape[::-1], interpolation=cv2.INTER_AREA) > _CELL_COVER
        _bridge(inverse, surfaces.inverse_depth, surfaces.gap_pixels, np.float32(focal))

    (near, far), (at_cells, of_surfaces) = at_once(
        lambda: _means_of_filled(inverse, inverse > 0, (7, 19)),
        lambda: (_nearest_at_cells(inverse, has_point), _surface_channels(surfaces, points)),
    )
    typical = np.float32(np.exp(np.log(at_cells[at_cells > 0]).mean()) if at_cells.any() else 1.0)
    image = np.empty((*inverse.shape, depth_channels(with_surfaces)), np.float32)
    fill = partial(_fill_rows, image, inverse, squared_gap, near, far, of_surfaces, typical, np.float32(focal))
    at_once(partial(fill, 0, len(image) // 2), partial(fill, len(image) // 2, len(image)))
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


def _nearest_at_cells(inverse: Array, has_point: Array) -> Array:
    nearest = cv2.dilate(inverse, np.ones((6, 6), np.uint8), anchor=(1, 1))[::DEPTH_STRIDE, ::DEPTH_STRIDE]
    return np.where(has_point, nearest, 0).ravel()


def _means_of_filled(image: Array, filled: Array, sides: tuple[int, ...]) -> list[Array]:
    """Over squares of each of these sides. The image is 0 where it is not filled."""
    counts = (cv2.boxFilter(filled.view(np.uint8), cv2.CV_16U, (side, side), normalize=False) for side in sides)
    sums = (cv2.boxFilter(image, -1, (side, side), normalize=False) for side in sides)
    return [np.divide(total, np.maximum(count, 1), out=total) for total, count in zip(sums, counts, strict=True)]


def _surface_channels(surfaces: Surfaces | None, points: Rendering) -> Array:
    """How well a surface covers each place, how sparse it is, its intensity, and that against its surroundings."""
    if surfaces is None:
        return np.empty((0, 0, SURFACE_CHANNELS), np.float32)
    covered = surfaces.cover > 0
    level: Array = np.zeros_like(surfaces.cover)
    contrast = level
    if points.intensity is not None:
        (around,) = _means_of_filled(surfaces.intensity, covered, (_INTENSITY_SURROUND_PIXELS // SURFACE_STRIDE,))
        level = covered * (0.3 + surfaces.intensity)
        contrast = covered * (4 * (surfaces.intensity - around) / (around + 0.15))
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
def _bridge(inverse: Array, smooth: Array, gap_pixels: Array, focal: np.float32) -> None:
    """Between sparse points, take the surface's depth, except at an outline: there the nearest point's is sharper."""
    for v in range(len(inverse)):
        line = inverse[v]
        surfaces = smooth[v // SURFACE_STRIDE]
        gaps = gap_pixels[v // SURFACE_STRIDE]
        for column in range(len(surfaces)):
            surface = surfaces[column]
            tolerance = surface * (np.float32(1.4) * gaps[column] / focal + np.float32(0.005))
            is_sparse = gaps[column] > np.float32(_SPARSE_GAP_PIXELS)
            for k in range(SURFACE_STRIDE):
                here = line[SURFACE_STRIDE * column + k]
                is_bridged = (here == 0) | (is_sparse & (abs(here - surface) < tolerance))
                line[SURFACE_STRIDE * column + k] = surface if is_bridged else here


@compiled
def _fill_rows(
    image: Array,
    inverse: Array,
    squared_gap: Array,
    near: Array,
    far: Array,
    of_surfaces: Array,
    typical: np.float32,
    focal: np.float32,
    top: int,
    bottom: int,
) -> None:
    """A row's channels are computed apart, which runs on vector instructions, and then interleaved."""
    width = inverse.shape[1]
    channels = np.empty((POINT_CHANNELS, width), np.float32)
    for v in range(top, bottom):
        _point_channels(channels, v, inverse, squared_gap[v], near, far[v], typical, focal)
        line = image[v]
        for u in range(width):
            for k in range(POINT_CHANNELS):
                line[u, k] = channels[k, u] if inverse[v, u] != 0 else np.float32(0)
        if len(of_surfaces):
            coarse = of_surfaces[v // SURFACE_STRIDE]
            for u in range(width):
                for k in range(SURFACE_CHANNELS):
                    line[u, POINT_CHANNELS + k] = coarse[np.uint32(u) // SURFACE_STRIDE, k]


@compiled
def _point_channels(
    channels: Array,
    v: int,
    inverse: Array,
    squared_gaps: Array,
    near: Array,
    far: Array,
    typical: np.float32,
    focal: np.float32,
) -> None:
    """Channels 0 and 1: nearness to a point. 2: depth against the view's. 3 and 4: against the surroundings, near and
    far. 5 and 6: slopes. 7: steps. The gains bring each to about 1 on ordinary shapes.
    """
    one = np.float32(1)
    here = inverse[v]
    mean = near[v]
    _differences(channels[5], channels[6], near, v, 3)
    _differences(channels[7], channels[0], inverse, v, 1)
    for u in range(len(here)):
        channels[7, u] = _squashed(np.float32(10) * max(abs(channels[7, u]), abs(channels[0, u])) / here[u])
    for u in range(len(here)):
        gap = np.sqrt(np.float32(squared_gaps[u]))
        channels[0, u] = max(np.float32(0), one - np.float32(0.4) * gap)
        channels[1, u] = one - np.float32(0.1) * gap
    for u in range(len(here)):
        channels[2, u] = (here[u] - typical) / (here[u] + typical)
        channels[3, u] = _squashed(np.float32(40) * (one - mean[u] / here[u]))
        channels[4, u] = _squashed(np.float32(10) * (one - far[u] / here[u]))
    for k in (5, 6):
        for u in range(len(here)):
            channels[k, u] = _squashed(focal * np.float32(1 / 12) * channels[k, u] / here[u])


@compiled
def _differences(across: Array, down: Array, image: Array, v: int, reach: int) -> None:
    """Along one row, between the pixels this far to either side, or at the image's border."""
    height, width = image.shape
    line = image[v]
    right = line[2 * reach :]
    inner = across[reach:]
    for u in range(len(right)):
        inner[u] = right[u] - line[u]
    for u in range(reach):
        across[u] = line[u + reach] - line[0]
        across[width - 1 - u] = line[width - 1] - line[width - 1 - u - reach]
    above = image[max(v - reach, 0)]
    below = image[min(v + reach, height - 1)]
    for u in range(width):
        down[u] = below[u] - above[u]


@compiled
def _squashed(value: float) -> float:
    return value / (np.float32(1) + abs(value))  # type: ignore[return-value]
