"""Maps that were thinned to coarse voxels, drawn as the surfaces that their points stand for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from celloc import Camera, PointMap
from celloc.geometry.poses import level_camera
from celloc.maps.occlusion import visible_points
from celloc.maps.render import depth_points, render

VIEW = Camera(640, 480, 400, 400, 319.5, 239.5)
BOARD_X = 7.1
UTM = np.array([500_000.0, 5_400_000.0, 300.0])


def board(left, right, top, count=200_000):
    return np.random.default_rng(0).uniform([BOARD_X, right, -1.3], [BOARD_X, left, top], (count, 3))


def clutter():
    """Balls behind the camera, which cut their voxels in all ways."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(12, 4000, 3))
    centres = rng.uniform([-20, -8, 0], [-4, 8, 3], (12, 1, 3))
    return (centres + 1.2 * directions / np.linalg.norm(directions, axis=2, keepdims=True)).reshape(-1, 3)


def voxel_numbers(points, pitch):
    voxels = np.floor(points / pitch).astype(int)
    return (voxels - voxels.min(axis=0)) @ [1, 1000, 1000**2]


def voxel_means(points, pitch):
    _, voxels, counts = np.unique(voxel_numbers(points, pitch), return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(voxels, column - column[0]) / counts + column[0] for column in points.T])


def outline(point_map, position=(0.0, 0.0, 0.0), with_patches=True):
    """The left, right and top of what is drawn, in metres; and how far any of it is from the board's plane."""
    pose = level_camera(np.array(position), np.array(0.0))
    points = depth_points(render(point_map, VIEW, pose, with_patches=with_patches).depth, VIEW)[1]
    return np.array([-points[:, 0].min(), -points[:, 0].max(), -points[:, 1].min()]), np.ptp(points[:, 2])


@settings(max_examples=10, deadline=None)
@given(st.sampled_from([0.2, 0.25, 0.4]), st.floats(2, 3), st.floats(-3, -2), st.floats(1, 2), st.booleans())
def test_an_outline_is_drawn_where_it_was_before_thinning(pitch, left, right, top, georeferenced):
    origin = UTM * georeferenced
    point_map = PointMap(voxel_means(np.vstack([board(left, right, top), clutter()]) + origin, pitch))
    edges, thickness = outline(point_map, origin)
    assert point_map.patches.pitch == pitch
    assert edges == pytest.approx([left, right, top], abs=0.12 * pitch + 0.01)
    assert thickness < 0.01


@pytest.mark.parametrize("shift", [(0.13, 0.29, 0.07), (-100.31, 40.05, 2.21)])
def test_a_map_that_was_shifted_after_thinning_gets_its_outline_too(shift):
    edges = [2.38, -2.15, 1.58]
    point_map = PointMap(voxel_means(np.vstack([board(*edges), clutter()]), 0.4) + shift)
    assert outline(point_map, shift)[0] == pytest.approx(edges, abs=0.05)
    assert outline(point_map, shift, with_patches=False)[0] != pytest.approx(edges, abs=0.15)


@pytest.mark.parametrize("kind", ["turned", "one point kept of each voxel"])
def test_points_that_are_not_known_to_be_means_have_no_patches(kind):
    points = np.vstack([board(2.38, -2.15, 1.58), clutter()])
    turned = voxel_means(points, 0.4) @ Rotation.from_euler("z", 0.5).as_matrix()
    kept = points[np.unique(voxel_numbers(points, 0.4), return_index=True)[1]]
    assert PointMap(turned if kind == "turned" else kept).patches is None


def test_patches_keep_their_intensity_and_hide_what_is_behind():
    front = voxel_means(board(2.3, -2.3, 1.5), 0.4)
    points = np.vstack([front, voxel_means(board(2.3, -2.3, 1.5) + [6, 0, 0], 0.4)])
    point_map = PointMap(points, intensity=points[:, 1] > 0)
    seen = visible_points(point_map, VIEW, level_camera(np.zeros(3), np.array(0.0)), with_patches=True)
    assert np.count_nonzero(seen.depth) > 10 * len(front)
    assert seen.depth.max() < BOARD_X + 0.01
    assert (seen.intensity[:, :315][seen.depth[:, :315] > 0] == 255).all()
    assert not seen.intensity[:, 325:].any()


def test_the_order_of_views_changes_no_rendering():
    points = voxel_means(board(9, -9, 2), 0.4)
    fresh, used = PointMap(points), PointMap(points)
    render(used, VIEW, level_camera(np.zeros(3), np.array(1.2)), with_patches=True)
    ahead = level_camera(np.zeros(3), np.array(0.0))
    assert np.array_equal(*(render(each, VIEW, ahead, with_patches=True).depth for each in (fresh, used)))


@pytest.mark.parametrize("points", [board(2, -2, 1), board(30, -30, 30, 200), board(2, -2, 1, 1)])
def test_a_fine_map_and_scattered_points_have_no_patches(points):
    point_map = PointMap(points)
    assert point_map.patches is None
    assert np.array_equal(outline(point_map)[0], outline(point_map, with_patches=False)[0])
