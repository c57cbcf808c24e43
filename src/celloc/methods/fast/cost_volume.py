"""For each keypoint, a robust score for every place near it where it may land. A pose's score is their mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.geometry.poses import rotation_matrix
from celloc.methods.fast.keypoints import Keypoints
from celloc.methods.fast.motions import MIN_DEPTH_METRES, camera_points

# Logits become likelihood ratios against a Gaussian prior, whose sigma is this share of the window's radius.
_PRIOR_SHARE_OF_RADIUS = 0.7
_LEAST_LOG_PRIOR = -20
# For windows of this share of the image, one matrix product over all of it is quicker.
_MATRIX_PRODUCT_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class CostVolume:
    points: Array
    """(N, 3), in the frame of the rendered view."""
    weights: Array
    """They sum to 1."""
    values: Array
    """(N, rows, columns): the robust score, less its window's mean, so that a pose that knows nothing scores 0."""
    corners: Array
    """(N, 2): the x and y of each window's first cell."""
    grid: Camera
    """The view, with one pixel for each cell."""

    def scores(self, motions: Array) -> Array:
        """The weighted mean score under each of (..., 6) motions, to about a thousandth."""
        flat = np.ascontiguousarray(motions, np.float64).reshape(-1, 6)
        totals = np.zeros(len(flat), np.float32)
        _add_scores(totals, rotation_matrix(flat[:, 3:]), flat, self.grid.intrinsics, *self._packed)
        return totals.reshape(motions.shape[:-1])

    @cached_property
    def _packed(self) -> tuple[Array, Array, Array]:
        """Samplers spend most of their time on look-ups. With each cell and its three neighbours as the bytes of one
        word, a bilinear look-up is a single load."""
        lows = self.values.min((1, 2))
        highs = self.values.max((1, 2))
        steps = np.maximum(highs - lows, np.float32(1e-6)) / np.float32(255)
        words = np.zeros(self.values.shape, np.uint32)
        _pack(words, self.values, lows, steps)
        scales = np.column_stack([self.weights * lows, self.weights * steps])
        return np.column_stack([self.points, self.corners]).astype(np.float32), scales, words


def correlate(keypoints: Keypoints, features: Array, grid: Camera, motion: Array, radius: int) -> CostVolume:
    """Windows that reach `radius` cells from where `motion` puts the points, on (rows, columns, channels) features."""
    size = np.minimum(2 * radius + 1, [grid.width, grid.height])
    centres = grid.project(camera_points(keypoints.points, motion))
    corners = np.clip(np.round(centres) - radius, 0, [grid.width, grid.height] - size).astype(np.float32)
    logits = _logits(keypoints.descriptors, features, corners, (size[1], size[0]))
    values = robust_scores(logits, centres - corners, _PRIOR_SHARE_OF_RADIUS * radius)
    values -= values.mean((1, 2), keepdims=True)
    weights = (keypoints.weights / keypoints.weights.sum()).astype(np.float32)
    return CostVolume(keypoints.points, weights, values, corners, grid)


def robust_scores(logits: Array, centres: Array, sigma: float) -> Array:
    """Overwrite (N, rows, columns) logits with softplus(1 + log likelihood ratio), as the training loss defines it.

    The ratios are against Gaussian priors at the (N, 2) centres, in cells. The score is bounded below, so a point with
    no counterpart in the events cannot veto the right pose.
    """
    logits -= logits.max((1, 2), keepdims=True)
    odds = np.exp(logits, out=logits)
    across = _gaussians(centres[:, 0], sigma, odds.shape[2])
    down = _gaussians(centres[:, 1], sigma, odds.shape[1])
    odds *= np.float32(np.e) / (down[:, None] @ odds @ across[:, :, None])
    odds += 1
    return np.log(odds, out=odds)


def _logits(descriptors: Array, features: Array, corners: Array, shape: tuple[int, int]) -> Array:
    rows, columns, channels = features.shape
    if shape[0] * shape[1] < _MATRIX_PRODUCT_SHARE * rows * columns:
        logits = np.empty((len(descriptors), *shape), np.float32)
        _dot_windows(logits, descriptors, features, corners, (0,) * channels)
        return logits
    everywhere = (descriptors @ features.reshape(-1, channels).T).reshape(-1, rows, columns)
    left, top = corners.T.astype(int)
    return sliding_window_view(everywhere, shape, (1, 2))[np.arange(len(descriptors)), top, left]


def _gaussians(centres: Array, sigma: float, cells: int) -> Array:
    heights = np.exp(np.maximum(-0.5 * ((np.arange(cells) - centres[:, None]) / sigma) ** 2, _LEAST_LOG_PRIOR))
    return (heights / heights.sum(axis=1, keepdims=True)).astype(np.float32)


@compiled
def _dot_windows(logits: Array, descriptors: Array, features: Array, corners: Array, channels: tuple) -> None:
    """`channels` is a tuple so that its length is known to the compiler, which then unrolls the dot product."""
    for i in range(len(logits)):
        descriptor = descriptors[i]
        left = int(corners[i, 0])
        top = int(corners[i, 1])
        for row in range(logits.shape[1]):
            line = features[top + row, left:]
            out = logits[i, row]
            for column in range(len(out)):
                total = np.float32(0)
                for channel in range(len(channels)):
                    total += descriptor[channel] * line[column, channel]
                out[column] = total


@compiled
def _pack(words: Array, values: Array, lows: Array, steps: Array) -> None:
    """From the lowest byte: the cell, the one to its right, the one below, and the one below that one's right."""
    columns = values.shape[2]
    levels = np.empty(values[0].size, np.uint32)
    right = levels[1:]
    below = levels[columns:]
    diagonal = levels[columns + 1 :]
    for i in range(len(values)):
        window = values[i].reshape(-1)
        out = words[i].reshape(-1)
        low = lows[i]
        scale = np.float32(1) / steps[i]
        for k in range(len(levels)):
            levels[k] = np.int32((window[k] - low) * scale + np.float32(0.5))
        for k in range(len(diagonal)):
            out[k] = levels[k] | right[k] << 8 | below[k] << 16 | diagonal[k] << 24


@compiled
def _add_scores(
    totals: Array, rotations: Array, motions: Array, intrinsics: Array, points: Array, scales: Array, words: Array
) -> None:
    """Each row of `points` ends with its window's corner. Of the three loops over the motions, only the look-up cannot
    run on vector instructions."""
    count = len(totals)
    m = _camera_matrices(rotations, motions, intrinsics)
    rows, columns = words.shape[1:]
    last_x, last_y = np.float32(columns - 1.001), np.float32(rows - 1.001)
    zero, one = np.float32(0), np.float32(1)
    nearest = np.float32(MIN_DEPTH_METRES)
    across = np.empty(count, np.float32)
    down = np.empty(count, np.float32)
    seen = np.empty(count, np.float32)
    cells = np.empty(count, np.uint32)
    found = np.empty(count, np.int32)
    for i in range(len(points)):
        a, b, c, left, top = points[i, 0], points[i, 1], points[i, 2], points[i, 3], points[i, 4]
        for k in range(count):
            inverse = one / max(m[8, k] * a + m[9, k] * b + m[10, k] * c + m[11, k], nearest)
            x = (m[0, k] * a + m[1, k] * b + m[2, k] * c + m[3, k]) * inverse - left
            y = (m[4, k] * a + m[5, k] * b + m[6, k] * c + m[7, k]) * inverse - top
            inside = (x >= zero) & (x <= last_x) & (y >= zero) & (y <= last_y)
            x, y = (x, y) if inside else (zero, zero)
            column, row = np.floor(x), np.floor(y)
            across[k] = x - column
            down[k] = y - row
            cells[k] = np.int32(row * np.float32(columns) + column)
            seen[k] = one if inside else zero
        window = words[i].reshape(-1)
        for k in range(count):
            found[k] = window[cells[k]]
        low = scales[i, 0]
        step = scales[i, 1]
        for k in range(count):
            word = found[k]
            upper = _byte(word, 0) + across[k] * (_byte(word, 1) - _byte(word, 0))
            lower = _byte(word, 2) + across[k] * (_byte(word, 3) - _byte(word, 2))
            totals[k] += seen[k] * (low + step * (upper + down[k] * (lower - upper)))


@compiled
def _byte(word: int, place: int) -> np.float32:
    return np.float32(np.int32(word >> 8 * place & 255))


@compiled
def _camera_matrices(rotations: Array, motions: Array, intrinsics: Array) -> Array:
    """(12, N): the entries of each motion's K [R | t], row by row."""
    entries = np.empty((12, len(motions)), np.float32)
    for k in range(len(motions)):
        for column in range(4):
            x, y, z = rotations[k, :, column] if column < 3 else motions[k, :3]
            entries[column, k] = intrinsics[0] * x + intrinsics[2] * z
            entries[4 + column, k] = intrinsics[1] * y + intrinsics[3] * z
            entries[8 + column, k] = z
    return entries
