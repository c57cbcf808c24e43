"""For each keypoint, a robust score for every place near it where it may land. A pose's score is their mean."""

from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.methods.fast.keypoints import Keypoints
from celloc.methods.fast.motions import MIN_DEPTH_METRES, camera_points, motion_pose

# Logits become likelihood ratios against a Gaussian prior, whose sigma is this share of the window's radius.
_PRIOR_SHARE_OF_RADIUS = 0.7
_LEAST_LOG_PRIOR = -20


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
        """The weighted mean score under each of (..., 6) motions."""
        matrices = (self.grid.matrix @ motion_pose(motions.reshape(-1, 6))[:, :3]).reshape(-1, 12)
        entries = np.ascontiguousarray(matrices.T, np.float32)
        totals = np.zeros(len(matrices), np.float32)
        scratch = np.empty((3, len(matrices)), np.float32)
        _add_scores(totals, entries, self.points.astype(np.float32), self.weights, self.values, self.corners, scratch)
        return totals.reshape(motions.shape[:-1])


def correlate(keypoints: Keypoints, features: Array, grid: Camera, motion: Array, radius: int) -> CostVolume:
    """Windows that reach `radius` cells from where `motion` puts the points, on (rows, columns, channels) features."""
    size = np.minimum(2 * radius + 1, [grid.width, grid.height])
    centres = grid.project(camera_points(keypoints.points, motion))
    corners = np.clip(np.round(centres) - radius, 0, [grid.width, grid.height] - size).astype(np.float32)
    logits = np.empty((len(centres), size[1], size[0]), np.float32)
    _dot_windows(logits, keypoints.descriptors, features, corners, (0,) * features.shape[2])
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


def _gaussians(centres: Array, sigma: float, cells: int) -> Array:
    heights = np.exp(np.maximum(-0.5 * ((np.arange(cells) - centres[:, None]) / sigma) ** 2, _LEAST_LOG_PRIOR))
    return (heights / heights.sum(axis=1, keepdims=True)).astype(np.float32)


@compiled
def _dot_windows(logits: Array, descriptors: Array, features: Array, corners: Array, channels: tuple) -> None:
    """`channels` is a tuple so that its length is known to the compiler, which then unrolls the dot product."""
    for i in range(len(logits)):
        descriptor, left, top = descriptors[i], int(corners[i, 0]), int(corners[i, 1])
        for row in range(logits.shape[1]):
            line, out = features[top + row, left:], logits[i, row]
            for column in range(len(out)):
                total = np.float32(0)
                for channel in range(len(channels)):
                    total += descriptor[channel] * line[column, channel]
                out[column] = total


@compiled
def _add_scores(
    totals: Array, m: Array, points: Array, weights: Array, values: Array, corners: Array, scratch: Array
) -> None:
    """`m` holds the twelve entries of each pose's camera matrix.

    Two loops over the poses: the first, without look-ups, runs on vector instructions.
    """
    rows, columns = values.shape[1:]
    last_x, last_y = np.float32(columns - 1.001), np.float32(rows - 1.001)
    xs, ys, shares = scratch[0], scratch[1], scratch[2]
    zero = np.float32(0)
    nearest = np.float32(MIN_DEPTH_METRES)
    right, down = np.uint32(1), np.uint32(columns)
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        left, top = corners[i, 0], corners[i, 1]
        weight = weights[i]
        for k in range(len(totals)):
            inverse = np.float32(1) / max(m[8, k] * a + m[9, k] * b + m[10, k] * c + m[11, k], nearest)
            x = (m[0, k] * a + m[1, k] * b + m[2, k] * c + m[3, k]) * inverse - left
            y = (m[4, k] * a + m[5, k] * b + m[6, k] * c + m[7, k]) * inverse - top
            inside = (x >= zero) & (x <= last_x) & (y >= zero) & (y <= last_y)
            xs[k] = x if inside else zero
            ys[k] = y if inside else zero
            shares[k] = weight if inside else zero
        window = values[i].reshape(-1)
        for k in range(len(totals)):
            column, row = np.int32(xs[k]), np.int32(ys[k])
            x, y = xs[k] - np.float32(column), ys[k] - np.float32(row)
            at = np.uint32(row) * down + np.uint32(column)
            upper = window[at] + x * (window[at + right] - window[at])
            lower = window[at + down] + x * (window[at + down + right] - window[at + down])
            totals[k] += shares[k] * (upper + y * (lower - upper))
