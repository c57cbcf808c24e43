import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from celloc.geometry.poses import nearest_rotation, roll_pitch_yaw_matrix
from celloc.geometry.quaternions import matrix_quaternion, quaternion_matrix, rotation_vector

vectors = arrays(np.float64, (2, 3), elements=st.floats(-1.8, 1.8) | st.floats(-1e-9, 1e-9))


@given(vectors)
@example(np.array([[np.pi - 1e-9, 0, 0], [0, -2.2, 2.2]]))
def test_rotations_agree_with_scipy(vectors):
    turns = Rotation.from_rotvec(vectors)
    matrices, quaternions = turns.as_matrix(), turns.as_quat(canonical=True)
    np.testing.assert_allclose(matrix_quaternion(matrices), quaternions, atol=1e-14)
    np.testing.assert_allclose(quaternion_matrix(1.02 * quaternions), matrices, atol=1e-14)
    np.testing.assert_allclose(rotation_vector(matrices), vectors, atol=1e-14)
    np.testing.assert_allclose(rotation_vector(matrices[0]), vectors[0], atol=1e-14)
    np.testing.assert_allclose(
        roll_pitch_yaw_matrix(vectors), Rotation.from_euler("xyz", vectors).as_matrix(), atol=1e-14
    )
    rounded = matrices.round(2)
    np.testing.assert_allclose(nearest_rotation(rounded), Rotation.from_matrix(rounded).as_matrix(), atol=1e-4)
