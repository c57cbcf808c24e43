"""Rigid transforms as float64 4x4 arrays; `T_a_b` takes points from b to a. Leading batch axes are allowed.

A pose's small change, like its covariance, has six entries in map axes: position, then rotation about the camera's
centre.
"""

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array, compiled
from celloc.errors import InputError
from celloc.geometry.quaternions import rotation_vector

# A camera at the origin of a body (x forward, y left, z up) that looks along the body's x.
T_BODY_FORWARD_CAMERA = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def make_pose(rotation: ArrayLike, translation: ArrayLike) -> Array:
    """Join 3x3 rotation matrices and translations."""
    rotation = np.asarray(rotation)
    translation = np.asarray(translation)
    pose = np.zeros((*np.broadcast_shapes(rotation.shape[:-2], translation.shape[:-1]), 4, 4))
    pose[..., :3, :3] = rotation
    pose[..., :3, 3] = translation
    pose[..., 3, 3] = 1
    return pose


def rotation_matrix(rotation_vectors: Array) -> Array:
    """(..., 3) to (..., 3, 3). Samplers call this in their inner loop, where SciPy's checks cost more than the work."""
    flat = np.ascontiguousarray(rotation_vectors, np.float64).reshape(-1, 3)
    matrices = np.empty((len(flat), 3, 3))
    _rodrigues(matrices, flat)
    return matrices.reshape(*rotation_vectors.shape, 3)


@compiled
def _rodrigues(matrices: Array, vectors: Array) -> None:
    for n in range(len(vectors)):
        half = 0.5 * np.sqrt(vectors[n, 0] ** 2 + vectors[n, 1] ** 2 + vectors[n, 2] ** 2 + 1e-300)
        sine = np.sin(half)
        outer = 0.5 * (sine / half) ** 2
        skew = sine * np.cos(half) / half
        for i in range(3):
            j = (i + 1) % 3
            k = (i + 2) % 3
            matrices[n, i, i] = 1 - 2 * sine * sine + outer * vectors[n, i] ** 2
            matrices[n, i, j] = outer * vectors[n, i] * vectors[n, j] - skew * vectors[n, k]
            matrices[n, j, i] = outer * vectors[n, i] * vectors[n, j] + skew * vectors[n, k]


def roll_pitch_yaw_matrix(radians: Array) -> Array:
    """From (..., 3) angles about the fixed x, y and z, in that order."""
    roll, pitch, yaw = (rotation_matrix(radians * axis) for axis in np.eye(3))
    return yaw @ pitch @ roll


def nearest_rotation(matrices: Array) -> Array:
    """(..., 3, 3) rotations, without their rounding errors."""
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def skew(vector: Array) -> Array:
    """The matrix for which `skew(a) @ b` is the cross product of a and b."""
    x, y, z = vector
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def checked_pose(pose: ArrayLike, name: str) -> Array:
    """A caller's matrix as a pose, with its rounding errors removed; anything but a rigid transform is refused."""
    matrix = np.asarray(pose, np.float64)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise InputError(f"{name} must be a 4x4 matrix of finite numbers; it has shape {matrix.shape}.")
    rotation = matrix[:3, :3]
    orthonormal = np.abs(rotation.T @ rotation - np.eye(3)).max() < 1e-2 and np.linalg.det(rotation) > 0
    if not orthonormal or np.abs(matrix[3] - [0, 0, 0, 1]).max() > 1e-6:
        raise InputError(f"{name} is not a rigid transform. Give a rotation, a translation and a last row of 0 0 0 1.")
    return make_pose(nearest_rotation(rotation), matrix[:3, 3])


def invert(T_a_b: Array) -> Array:
    rotation = T_a_b[..., :3, :3].mT
    return make_pose(rotation, -(rotation @ T_a_b[..., :3, 3:])[..., 0])


def transform(T_a_b: Array, points_b: Array) -> Array:
    """Take (N, 3) points from b to a."""
    return points_b @ T_a_b[..., :3, :3].mT + T_a_b[..., None, :3, 3]


def moved(T_map_camera: Array, change: Array) -> Array:
    """Apply a six-entry change."""
    turn = rotation_matrix(change[..., 3:])
    return make_pose(turn @ T_map_camera[..., :3, :3], T_map_camera[..., :3, 3] + change[..., :3])


def change_between(start: Array, end: Array) -> Array:
    """The six-entry change for which `moved(start, change)` is `end`."""
    turn = rotation_vector(end[..., :3, :3] @ start[..., :3, :3].mT)
    return np.concatenate([end[..., :3, 3] - start[..., :3, 3], turn], axis=-1)


def pose_distance(first: Array, second: Array) -> tuple[Array, Array]:
    """Metres and radians between poses."""
    change = change_between(first, second)
    return np.linalg.norm(change[..., :3], axis=-1), np.linalg.norm(change[..., 3:], axis=-1)


def both_axes(rotation_a_b: Array) -> Array:
    """The 6x6 matrix that takes a pose's change from the axes of b to those of a."""
    both = np.zeros((6, 6))
    both[:3, :3] = both[3:, 3:] = rotation_a_b
    return both


def rotated_covariance(covariance: Array, rotation_a_b: Array) -> Array:
    """Take a 6x6 covariance from the axes of b to those of a."""
    both = both_axes(rotation_a_b)
    return both @ covariance @ both.T


def sigmas(covariance: Array) -> tuple[float, float]:
    """Metres and radians: the roots of the traces of the position and rotation blocks."""
    return float(np.sqrt(np.trace(covariance[:3, :3]))), float(np.sqrt(np.trace(covariance[3:, 3:])))


def offset_pose(offset: Array) -> Array:
    """Rows of (tx, ty, tz, rx, ry, rz) as E = [Rz Ry Rx | t]; a guess is `T_map_camera @ E`."""
    return make_pose(roll_pitch_yaw_matrix(offset[..., 3:]), offset[..., :3])


def random_offsets(rng: np.random.Generator, count: int, metres: float, degrees: float) -> Array:
    """Rows for `offset_pose`, uniform within the bounds on every axis."""
    return rng.uniform(-1, 1, (count, 6)) * np.repeat([metres, np.radians(degrees)], 3)


def level_camera(position: ArrayLike, yaw: ArrayLike) -> Array:
    """The pose of a level, forward-looking camera in a z-up map; yaw is in radians from the map's x."""
    heading = rotation_matrix(np.asarray(yaw)[..., None] * [0.0, 0.0, 1.0])
    return make_pose(heading, position) @ T_BODY_FORWARD_CAMERA
