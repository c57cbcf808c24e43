"""A sparse depth image as the network's input, free of scale, and as one 3D point for each cell."""

from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.methods.fast.encoders import DEPTH_STRIDE

DEPTH_CHANNELS = 8

_SLOPE_ACROSS = 5
_FILL_PIXELS = 8
_TOO_FAR = _FILL_PIXELS**2 + 1


class DepthInput(NamedTuple):
    image: Array
    """(height, width, 8)"""
    inverse_depth: Array
    """(cells,), row by row: that of the nearest surface at each cell, which owns its outline; 0 far from any point."""


def depth_input(depth: Array, focal: float) -> DepthInput:
    inverse, squared_gap = _nearest_filled(depth)
    filled = (inverse > 0).astype(np.float32)
    near, far = (cv2.blur(inverse, (n, n)) / np.maximum(cv2.blur(filled, (n, n)), 1e-3) for n in (7, 19))
    at_cells = cv2.dilate(inverse, np.ones((6, 6), np.uint8), anchor=(1, 1))[::DEPTH_STRIDE, ::DEPTH_STRIDE]
    at_cells = (at_cells * (squared_gap[2::DEPTH_STRIDE, 2::DEPTH_STRIDE] < 42)).ravel()
    typical = np.exp(np.log(at_cells[at_cells > 0]).mean()) if at_cells.any() else 1.0
    image = np.zeros((*depth.shape, DEPTH_CHANNELS), np.float32)
    _channels(image, inverse, squared_gap, near, far, np.array([typical, focal], np.float32))
    return DepthInput(image, at_cells)


def mirrored_input(image: Array) -> Array:
    """The input of the depth image flipped left to right."""
    flipped = cv2.flip(image, 1)
    flipped[..., _SLOPE_ACROSS] *= -1
    return flipped


def cell_points(view: Camera, cells: Array, inverse_depth: Array) -> Array:
    """The (N, 3) points, in the view's frame, at the centres of these cells."""
    rows, columns = np.divmod(cells, view.width // DEPTH_STRIDE)
    return view.rays((np.column_stack([columns, rows]) + 0.5) * DEPTH_STRIDE - 0.5) / inverse_depth[cells, None]


def _nearest_filled(depth: Array) -> tuple[Array, Array]:
    """Each pixel's nearest point within `_FILL_PIXELS`: its inverse depth, and the square of the distance to it.

    One integer holds that square in its top byte and the depth's leading bits below, so a minimum chooses both.
    """
    padded = np.pad(depth, _FILL_PIXELS)
    keys = np.where(padded > 0, padded.view(np.uint32) >> 7, np.uint32(_TOO_FAR << 24))
    for step in (1, padded.shape[1]):
        before, keys = keys, keys.copy()
        _spread(keys.ravel(), before.ravel(), step)
    keys = keys[_FILL_PIXELS:-_FILL_PIXELS, _FILL_PIXELS:-_FILL_PIXELS]
    nearest = (keys << 8 >> 1).view(np.float32)
    return (nearest > 0) / np.maximum(nearest, np.float32(1e-6)), (keys >> 24).astype(np.uint8)


@compiled
def _spread(keys: Array, before: Array, step: int) -> None:
    """One axis of a distance transform, on flat images, in pieces that stay in the cache."""
    border, piece = _FILL_PIXELS * step, 2048
    for start in range(border, len(keys) - border, piece):
        mine = keys[start : min(start + piece, len(keys) - border)]
        for offset in range(-_FILL_PIXELS, _FILL_PIXELS + 1):
            others, further = before[start + offset * step :], np.uint32(offset * offset << 24)
            for i in range(len(mine)):
                mine[i] = min(mine[i], np.uint32(others[i] + further))


@compiled
def _channels(image: Array, inverse: Array, squared_gap: Array, near: Array, far: Array, scales: Array) -> None:
    height, width = inverse.shape
    one, zero, typical, focal = np.float32(1), np.float32(0), scales[0], scales[1]
    for v in range(height):
        up, down, far_up, far_down = max(v - 1, 0), min(v + 1, height - 1), max(v - 3, 0), min(v + 3, height - 1)
        for u in range(width):
            here = inverse[v, u]
            if here == 0:
                continue
            gap, scale = np.sqrt(np.float32(squared_gap[v, u])), one / here
            across = abs(inverse[v, min(u + 1, width - 1)] - inverse[v, max(u - 1, 0)])
            slope = focal * scale * np.float32(1 / 12)
            image[v, u, 0] = max(zero, one - np.float32(0.4) * gap)
            image[v, u, 1] = one - np.float32(0.1) * gap
            image[v, u, 2] = (here - typical) / (here + typical)
            image[v, u, 3] = _squashed(np.float32(40) * (one - near[v, u] * scale))
            image[v, u, 4] = _squashed(np.float32(10) * (one - far[v, u] * scale))
            image[v, u, _SLOPE_ACROSS] = _squashed(slope * (near[v, min(u + 3, width - 1)] - near[v, max(u - 3, 0)]))
            image[v, u, 6] = _squashed(slope * (near[far_down, u] - near[far_up, u]))
            image[v, u, 7] = _squashed(np.float32(10) * scale * max(across, abs(inverse[down, u] - inverse[up, u])))


@compiled
def _squashed(value: float) -> float:
    return value / (np.float32(1) + abs(value))  # type: ignore[return-value]
