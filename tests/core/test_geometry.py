import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from celloc import Camera, InputError, Trajectory
from celloc.geometry.poses import (
    change_between,
    checked_pose,
    invert,
    level_camera,
    moved,
    offset_pose,
    pose_distance,
    transform,
)
from celloc.geometry.resampling import resample

changes = arrays(np.float64, 6, elements=st.floats(-1.5, 1.5) | st.floats(-1e-9, 1e-9))
poses = changes.map(lambda change: offset_pose(change * [30, 30, 30, 2, 1, 2]))
CAMERAS = [
    Camera(640, 480, 500, 505, 322, 238),
    Camera(240, 180, 199, 198, 132, 110, "radtan", (-0.37, 0.15, -0.0003, -0.0008, 0.0)),
    Camera(640, 480, 480, 480, 320, 240, "radtan", (0.4, -0.1, 0.001, 0.0, 0.01, 0.6, -0.05, 0.02)),
    Camera(346, 260, 226, 226, 173, 133, "equidistant", (-0.048, 0.011, -0.055, 0.021)),
]


@given(poses, poses)
def test_inverting_reverses_a_product(a, b):
    assert np.allclose(invert(a @ b), invert(b) @ invert(a))
    assert np.allclose(a @ invert(a), np.eye(4))


@given(poses, changes)
def test_a_change_is_recovered(pose, change):
    assert np.allclose(change_between(pose, moved(pose, change)), change, atol=1e-9)


@given(poses, changes)
def test_a_change_turns_about_the_camera(pose, change):
    assert np.allclose(moved(pose, change * [0, 0, 0, 1, 1, 1])[:3, 3], pose[:3, 3])


def test_a_level_camera_looks_along_its_yaw_with_y_down():
    ahead, below = transform(level_camera([1, 2, 3], np.pi / 2), np.array([[0.0, 0, 1], [0, 1, 0]]))
    assert np.allclose([ahead, below], [[1, 3, 3], [1, 2, 2]])


@pytest.mark.parametrize("matrix", [np.eye(3), np.diag([2, 2, 2, 1]), np.diag([-1, 1, 1, 1]), np.full((4, 4), np.nan)])
def test_only_rigid_transforms_are_poses(matrix):
    with pytest.raises(InputError, match="The guess"):
        checked_pose(matrix, "The guess")


@given(poses, changes, st.integers(0, 1000))
def test_interpolation_moves_at_an_even_pace(pose, change, t_us):
    trajectory = Trajectory(np.array([0, 1000]), np.array([pose, moved(pose, change)]))
    whole = np.array(pose_distance(*trajectory.poses))
    assert np.allclose(pose_distance(pose, trajectory.at(t_us)), whole * t_us / 1000, atol=1e-7)


def test_a_trajectory_does_not_extrapolate():
    with pytest.raises(InputError, match="outside the times"):
        Trajectory(np.array([0, 10]), np.array([np.eye(4)] * 2)).at(11)


@pytest.mark.parametrize("camera", CAMERAS)
@given(share=arrays(np.float64, 2, elements=st.floats(0, 1)))
def test_a_pixels_ray_projects_back_to_it(camera, share):
    pixel = share * [camera.width - 1, camera.height - 1]
    assert np.allclose(camera.project(3 * camera.rays(pixel)), pixel, atol=1e-6)


@pytest.mark.parametrize("camera", CAMERAS[1:])
def test_lenses_agree_with_opencv(camera):
    points = np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 4], (50, 1, 3))
    project = cv2.fisheye.projectPoints if camera.lens == "equidistant" else cv2.projectPoints
    expected = project(points, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    assert np.allclose(camera.project(points), expected, atol=1e-8)


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("scale", [0.5, 1.0, 1.5])
def test_resampling_puts_a_point_where_the_view_sees_it(camera, scale):
    point = np.array([0.3, -0.2, 1.0])
    spot = np.exp(-np.square(camera.pixel_grid() - camera.project(point)).sum(-1) / 8).astype(np.float32)
    view = camera.undistorted().resized(round(camera.width * scale), round(camera.height * scale))
    seen = resample(spot, camera, view)
    assert np.allclose(np.tensordot(seen, view.pixel_grid(), 2) / seen.sum(), view.project(point), atol=0.1)


def test_undistorting_leaves_no_holes():
    camera = CAMERAS[1]
    assert resample(np.ones((180, 240), np.float32), camera, camera.undistorted()).min() > 0.999


def test_an_unknown_lens_is_refused():
    with pytest.raises(InputError, match="Unknown lens"):
        Camera(640, 480, 500, 500, 320, 240, "omni")
