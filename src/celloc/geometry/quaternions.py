"""Hamilton quaternions, as (..., 4) arrays of x, y, z and w.

SciPy has all this, but its import takes a quarter of the time to a first pose.
"""

import numpy as np

from celloc.arrays import Array


def quaternion_matrix(quaternions: Array) -> Array:
    """(..., 3, 3) rotations. The quaternions need not have length 1."""
    x, y, z, w = np.moveaxis(quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True), -1, 0)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def matrix_quaternion(rotations: Array) -> Array:
    """Of (..., 3, 3) rotations, with w >= 0."""
    trace = np.trace(rotations, axis1=-2, axis2=-1)
    # This becomes 4 q qᵀ. Each row is a multiple of q, and the one with the largest diagonal entry is the most exact.
    outer = np.empty((*trace.shape, 4, 4))
    outer[..., :3, :3] = rotations + rotations.mT + (1 - trace)[..., None, None] * np.eye(3)
    outer[..., 3, :3] = outer[..., :3, 3] = (rotations - rotations.mT)[..., [2, 0, 1], [1, 2, 0]]
    outer[..., 3, 3] = 1 + trace
    largest = np.diagonal(outer, axis1=-2, axis2=-1).argmax(axis=-1)
    row = np.take_along_axis(outer, largest[..., None, None], axis=-2)[..., 0, :]
    return row / np.copysign(np.linalg.norm(row, axis=-1, keepdims=True), row[..., 3:])


def rotation_vector(rotations: Array) -> Array:
    """The logarithm of (..., 3, 3) rotations."""
    quaternions = matrix_quaternion(rotations)
    axes, cosines = quaternions[..., :3], quaternions[..., 3:]
    half_angles = np.arctan2(np.linalg.norm(axes, axis=-1, keepdims=True), cosines)
    return 2 * axes / np.sinc(half_angles / np.pi)
