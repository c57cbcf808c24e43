"""Checked poses from the numbers in a file."""

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.geometry.poses import make_pose, nearest_rotation, roll_pitch_yaw_matrix, rotation_matrix
from celloc.geometry.quaternions import quaternion_matrix
from celloc.geometry.trajectory import Trajectory, find_gaps

# Wide enough for numbers typed with two decimals.
_TOLERANCE = 0.03


def from_quaternions(positions: Array, xyzw: Array) -> Array:
    _refuse_not_finite(positions, xyzw)
    _refuse(~xyzw.any(axis=1), "has a quaternion of zeros")
    _refuse(np.abs(np.hypot.reduce(xyzw, axis=1) - 1) > _TOLERANCE, "has a quaternion whose length is not 1")
    return make_pose(quaternion_matrix(xyzw), positions)


def from_roll_pitch_yaw(positions: Array, radians: Array) -> Array:
    """As in ROS and PCL: about the fixed x, y and z, in that order."""
    _refuse_not_finite(positions, radians)
    return make_pose(roll_pitch_yaw_matrix(radians), positions)


def from_rotation_vectors(positions: Array, vectors: Array) -> Array:
    _refuse_not_finite(positions, vectors)
    _refuse(np.hypot.reduce(vectors, axis=1) > np.pi + _TOLERANCE, "has a rotation vector of over half a turn")
    return make_pose(rotation_matrix(vectors), positions)


def rigid(matrices: Array) -> Array:
    """(N, 3, 4) or (N, 4, 4) matrices as poses, with their rounding errors removed."""
    matrices = np.asarray(matrices, np.float64)
    if matrices.shape[1:] not in ((3, 4), (4, 4)):
        raise InputError(f"A transform has the shape {matrices.shape[1:]}. Give 3x4 or 4x4 numbers.")
    _refuse(~np.isfinite(matrices).all(axis=(1, 2)), "has a value that is NaN or infinite")
    _refuse((np.abs(matrices[:, 3:] - [0, 0, 0, 1]) > 1e-6).any(axis=(1, 2)), "does not end in the row 0 0 0 1")
    rotations = matrices[:, :3, :3].clip(-2, 2)
    skewed = np.abs(rotations.mT @ rotations - np.eye(3)).max(axis=(1, 2), initial=0) > _TOLERANCE
    _refuse(skewed | (np.linalg.det(rotations) <= 0), "is scaled, mirrored or otherwise not a rotation")
    return make_pose(nearest_rotation(rotations), matrices[:, :3, 3])


def matrix_pose(values: Array) -> Array:
    """One pose from the 12 or 16 numbers of its matrix, row by row."""
    if values.size not in (12, 16):
        raise InputError(f"A transform has {values.size} numbers. Give a 3x4 or 4x4 matrix.")
    return rigid(values.reshape(1, -1, 4))[0]


def trajectory_from(t_us: Array, poses: Array) -> Trajectory:
    if t_us.shape != (len(poses),):
        raise InputError(f"There are {len(poses):,} poses but {t_us.size:,} times. Give one time for each pose.")
    if not len(poses):
        raise InputError("It holds no poses. Check that this is the right file.")
    order = np.argsort(t_us, kind="stable")
    return Trajectory(t_us[order], poses[order], find_gaps(t_us[order], poses[order]))


def _refuse_not_finite(positions: Array, rotations: Array) -> None:
    _refuse(~np.isfinite(np.hstack([positions, rotations])).all(axis=1), "has a value that is NaN or infinite")


def _refuse(bad: Array | np.bool_, fault: str) -> None:
    if bad.any():
        which = f"Pose {bad.argmax() + 1} of {bad.size}" if bad.size > 1 else "The pose"
        raise InputError(f"{which} {fault}. Correct or remove it, and check the order of the columns.")
