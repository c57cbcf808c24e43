import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from celloc import Camera, InputError, PointMap
from celloc.geometry.poses import invert, make_pose, offset_pose, transform
from celloc.maps.occlusion import visible_depth
from celloc.maps.render import render

VIEW = Camera(160, 120, 150, 150, 80, 60)


def wall(half, depth, spacing):
    x, y = np.mgrid[-half:half:spacing, -half:half:spacing].reshape(2, -1)
    return np.column_stack([x, y, np.full(len(x), depth)])


@given(st.integers(0, 1000))
def test_rendering_is_a_z_buffer(seed):
    rng = np.random.default_rng(seed)
    points, pose = rng.uniform(-15, 15, (3000, 3)), offset_pose(rng.uniform(-3, 3, 6))
    seen = transform(invert(pose), points)
    seen = seen[seen[:, 2] > 0.2]
    expected = np.zeros((VIEW.height, VIEW.width))
    for (u, v), z in sorted(
        zip(np.round(VIEW.project(seen)).astype(int).tolist(), seen[:, 2], strict=True), key=lambda p: -p[1]
    ):
        if 0 <= u < VIEW.width and 0 <= v < VIEW.height:
            expected[v, u] = z
    assert np.count_nonzero(np.abs(render(PointMap(points), VIEW, pose).depth - expected) > 1e-4) <= 2


def test_a_georeferenced_map_keeps_its_millimetres():
    points = np.random.default_rng(0).uniform(0, 50, (1000, 3)) + [5e5, 5.4e6, 300]
    assert np.abs(np.sort(PointMap(points).points(), axis=0) - np.sort(points, axis=0)).max() < 1e-5


def test_chunks_make_the_same_map_and_holes_are_left_out():
    points = np.random.default_rng(0).uniform(-9, 9, (5000, 3))
    holed = np.insert(points, [3, 4000], [[np.nan, 0, 0], [0, np.inf, 0]], axis=0)
    assert np.array_equal(PointMap(iter(np.array_split(holed, 7))).points(), PointMap(points).points())


def test_thinning_leaves_one_point_for_each_voxel():
    points = np.random.default_rng(0).uniform(0, 6, (50_000, 3))
    thinned = PointMap(points).points(0.5)
    assert len(thinned) == len(np.unique(thinned // 0.5, axis=0)) == 12**3


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.zeros((5, 2)), [[np.nan] * 3], [[0, 0, 0], [1e12, 0, 0]]])
def test_unusable_points_are_refused(points):
    with pytest.raises(InputError):
        PointMap(points)


@pytest.mark.parametrize("spacing", [0.03, 0.12])
def test_a_near_wall_hides_what_shows_through_its_gaps(spacing):
    point_map = PointMap(np.vstack([wall(0.6, 2, spacing), wall(6, 9, 0.05)]))
    middle = np.s_[30:85, 50:105]
    assert (render(point_map, VIEW, np.eye(4)).depth[middle] > 8).mean() > 0.5
    depth = visible_depth(point_map, VIEW, np.eye(4))
    assert depth[middle].max() == pytest.approx(2)
    assert (depth[:, :20] > 8).mean() > 0.9


def test_a_steep_floor_does_not_hide_itself():
    floor = PointMap(wall(20, 0, 0.1)[:, [0, 2, 1]])
    above = make_pose(np.eye(3), [0, -1, -15])
    assert np.array_equal(visible_depth(floor, VIEW, above), render(floor, VIEW, above).depth)


def test_a_crowded_wall_is_thinned_but_stays_opaque():
    crowd = np.random.default_rng(0).uniform([0, 0, 2], [0.9, 0.7, 2.02], (300_000, 3))
    depth = visible_depth(PointMap(np.vstack([crowd, wall(6, 9, 0.05)])), VIEW, np.eye(4))[68:104, 88:140]
    assert 0.03 < (depth > 0).mean() < 1 and depth.max() < 2.03
