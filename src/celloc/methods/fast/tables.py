"""For each chosen point, a table of what every landing place near it is worth; a pose's score is their sum."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.geometry.poses import make_pose, rotation_matrix, transform
from celloc.methods.fast.landing import log_normalizer, worth

# A score is a mean over points that err together; this many times it serves as a log likelihood.
NATS_PER_SCORE = 60


@dataclass(frozen=True, eq=False)
class Tables:
    points: Array
    """(N, 3), in the frame of the rendered view."""
    weights: Array
    values: Array
    """(N, rows, columns): worth, less the table's mean, so that a pose that knows nothing scores about 0."""
    corners: Array
    """(N, 2): the x and y of each table's first cell."""
    grid: Camera
    """The view, with one pixel for each cell."""

    def seen(self, motion: Array) -> Array:
        return _seen(self.points, motion)

    def scores(self, motions: Array) -> Array:
        """The weighted mean worth under each of (..., 6) motions."""
        matrices = (self.grid.matrix @ motion_pose(motions.reshape(-1, 6))[:, :3]).reshape(-1, 12)
        totals, work = np.zeros(len(matrices), np.float32), np.empty((3, len(matrices)), np.float32)
        columns = np.ascontiguousarray(matrices.T, np.float32)
        _add_scores(totals, columns, self.points.astype(np.float32), self.weights, self.values, self.corners, work)
        return totals.reshape(motions.shape[:-1])


def motion_pose(motions: Array) -> Array:
    """A motion takes points from the rendered view to the camera: a shift, then a rotation vector."""
    return make_pose(rotation_matrix(motions[..., 3:]), motions[..., :3])


def pose_motion(T_camera_view: Array) -> Array:
    return np.concatenate([T_camera_view[:3, 3], cv2.Rodrigues(T_camera_view[:3, :3])[0][:, 0]])


def correlate(
    points: Array, weights: Array, descriptors: Array, features: Array, grid: Camera, motion: Array, radius: int
) -> Tables:
    """Tables that reach `radius` cells from where `motion` puts the points, on (rows, columns, channels) features."""
    size = np.minimum(2 * radius + 1, [grid.width, grid.height])
    centres = grid.project(_seen(points, motion))
    corners = np.clip(np.round(centres) - radius, 0, [grid.width, grid.height] - size).astype(np.float32)
    logits = torch.empty(len(points), size[1], size[0])
    _dot_windows(logits.numpy(), descriptors, features, corners, (0,) * features.shape[2])
    spread = torch.full((len(points),), 0.7 * radius)
    normalizer = log_normalizer(logits, torch.from_numpy(centres - corners).float(), spread)
    values = worth(logits.sub_(normalizer[:, None, None]))
    values -= values.mean((1, 2), keepdim=True)
    return Tables(points, (weights / weights.sum()).astype(np.float32), values.numpy(), corners, grid)


def _seen(points: Array, motion: Array) -> Array:
    """The points in the camera's frame, held in front of it."""
    return np.maximum(transform(motion_pose(motion), points), [-np.inf, -np.inf, 0.05])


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
    totals: Array, m: Array, points: Array, weights: Array, values: Array, corners: Array, work: Array
) -> None:
    """Two loops over the poses: the first, without look-ups, runs on vector instructions."""
    rows, columns = values.shape[1:]
    zero, last_x, last_y = np.float32(0), np.float32(columns - 1.001), np.float32(rows - 1.001)
    xs, ys, shares, stride, one = work[0], work[1], work[2], np.uint32(columns), np.uint32(1)
    for i in range(len(points)):
        a, b, c, left, top, weight = points[i, 0], points[i, 1], points[i, 2], corners[i, 0], corners[i, 1], weights[i]
        for k in range(len(totals)):
            inverse = np.float32(1) / max(m[8, k] * a + m[9, k] * b + m[10, k] * c + m[11, k], np.float32(0.05))
            x = (m[0, k] * a + m[1, k] * b + m[2, k] * c + m[3, k]) * inverse - left
            y = (m[4, k] * a + m[5, k] * b + m[6, k] * c + m[7, k]) * inverse - top
            inside = (x >= zero) & (x <= last_x) & (y >= zero) & (y <= last_y)
            xs[k], ys[k], shares[k] = x if inside else zero, y if inside else zero, weight if inside else zero
        table = values[i].reshape(-1)
        for k in range(len(totals)):
            column, row = np.int32(xs[k]), np.int32(ys[k])
            x, y, at = xs[k] - np.float32(column), ys[k] - np.float32(row), np.uint32(row) * stride + np.uint32(column)
            upper = table[at] + x * (table[at + one] - table[at])
            lower = table[at + stride] + x * (table[at + stride + one] - table[at + stride])
            totals[k] += shares[k] * (upper + y * (lower - upper))
