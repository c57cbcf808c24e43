"""Hamilton quaternions, as (..., 4) arrays of x, y, z and w.

SciPy has all this, but its import takes a quarter of the time to a first pose.
"""

import numpy as np

from celloc.arrays import Array, compiled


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


def rotation_vector(matrices: Array) -> Array:
    """(..., 3, 3) to (..., 3). Compiled, because a track needs a dozen single ones at every step."""
    flat = np.ascontiguousarray(matrices, np.float64).reshape(-1, 3, 3)
    vectors = np.empty((len(flat), 3))
    _logarithms(vectors, flat)
    return vectors.reshape(matrices.shape[:-1])


@compiled
def _logarithms(vectors: Array, matrices: Array) -> None:
    """By way of a multiple of the quaternion, built on its largest part, which is exact even for half a turn."""
    for n in range(len(matrices)):
        m, axis = matrices[n], vectors[n]
        trace = m[0, 0] + m[1, 1] + m[2, 2]
        i = 0 if m[0, 0] >= max(m[1, 1], m[2, 2]) else 1 if m[1, 1] >= m[2, 2] else 2
        j, k = (i + 1) % 3, (i + 2) % 3
        if trace >= m[i, i]:
            real = 1 + trace
            axis[0], axis[1], axis[2] = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
        else:
            real = m[k, j] - m[j, k]
            axis[i], axis[j], axis[k] = 1 - trace + 2 * m[i, i], m[j, i] + m[i, j], m[k, i] + m[i, k]
        length = np.sqrt(axis[0] ** 2 + axis[1] ** 2 + axis[2] ** 2 + 1e-300)
        scale = np.copysign(2 * np.arctan2(length, abs(real)) / length, real)
        for part in range(3):
            axis[part] *= scale
