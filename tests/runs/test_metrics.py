import numpy as np
import pytest

from celloc.geometry.poses import level_camera, offset_pose
from celloc.metrics import error_vectors, score

TRUTH = level_camera(np.arange(15.0).reshape(5, 3) + 4e6, np.arange(5.0))


def off_by(metres, degrees=0):
    return TRUTH @ offset_pose(np.array([0, 0, metres, np.radians(degrees), 0, 0]))


def test_errors_are_in_the_true_cameras_axes():
    assert np.allclose(error_vectors(TRUTH, off_by(0.1, 1)), [[0, 0, 0.1], [1, 0, 0]])


def test_a_miss_is_an_infinite_error():
    found = score([error_vectors(TRUTH, [off_by(0.1)[0], off_by(0.2)[1], off_by(0.1, 4)[2], None, None])])
    assert (found.median_m, found.median_deg) == pytest.approx((0.2, 4))
    assert (found.queries, found.given, found.accurate, found.wrong) == (5, 0.6, 0.4, 1 / 3)
    assert "infinite" in str(score([error_vectors(TRUTH, [None] * 5)]))


def test_scatter_leaves_out_each_recordings_own_offset():
    found = score([error_vectors(TRUTH, off_by(0.3, 1)), error_vectors(TRUTH, off_by(-0.3, 1))])
    assert (found.median_m, found.scatter_m, found.scatter_deg) == pytest.approx((0.3, 0, 0), abs=1e-6)
