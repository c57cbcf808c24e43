"""Maps as SLAM saves them: sparse, with intensity, strays and trails."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from celloc import Camera, InputError, PointMap
from celloc.geometry.poses import level_camera
from celloc.maps.occlusion import visible_depth, visible_points
from celloc.maps.render import render
from celloc.maps.surfaces import surfaces_of
from celloc.maps.tiles import TILE_METRES
from celloc.maps.trails import trail_around

VIEW = Camera(160, 120, 150, 150, 80, 60)
ALONG_X = level_camera(np.array([0.0, 0.0, 1.5]), np.array(0.0))


def sheet(spacing, x, y, z):
    """A grid of points; each axis is a number or a range."""
    axes = [np.arange(*each, spacing) if np.ndim(each) else [each] for each in (x, y, z)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3) + 0.001


def yard(spacing):
    return np.vstack([sheet(spacing, (-5, 30), (-8, 8), 0), sheet(spacing, 30, (-8, 8), (0, 6))])


def walker(y):
    return np.random.default_rng(0).uniform([-2, y - 0.22, 0], [12, y + 0.22, 1.8], (30_000, 3))


def van():
    return np.vstack([sheet(0.1, x, (-0.9, 0.9), (0.3, 2.2)) for x in np.arange(-3, 24, 1.3)])


def changed_share(points, extra):
    clean, other = (visible_depth(PointMap(each), VIEW, ALONG_X) for each in (points, np.vstack([points, extra])))
    return np.mean(np.abs(clean - other) > 0.2 * clean + 0.5) / np.mean(clean > 0)


@pytest.mark.parametrize(("spacing", "trail"), [(0.04, walker(0)), (0.04, walker(0.5)), (0.1, van())])
def test_the_trail_that_the_camera_is_in_is_not_drawn(spacing, trail):
    assert changed_share(yard(spacing), trail) < 0.1


def test_a_short_trail_over_no_ground_is_not_drawn_if_the_camera_is_right_inside_it():
    wall = sheet(0.04, 4, (-3, 3), (0, 3))
    around, ahead = (walker(0)[np.abs(walker(0)[:, 0] - middle) < 1] for middle in (0.7, 2))
    assert changed_share(wall, around) < 0.02
    assert changed_share(wall, ahead) > 0.1


def test_a_wall_that_a_guess_lies_in_is_drawn():
    side = sheet(0.04, (-2, 6), 0.02, (0, 3))
    assert trail_around(PointMap(np.vstack([yard(0.04), side])), ALONG_X[:3, 3]) is None


def test_what_stands_beside_the_camera_is_drawn():
    points = yard(0.04)
    hedge = walker(0.5)
    hidden_ground = (np.abs(points[:, 1] - 0.5) < 0.22) & (points[:, 0] < 12)
    assert changed_share(points[~hidden_ground], hedge[hedge[:, 2] > 0.2 * np.sin(37 * hedge[:, 0]) + 0.25]) > 0.4
    assert changed_share(points, sheet(0.04, (-2, 12), 0.5, (0, 1.8))) > 0.3, "a fence"
    assert changed_share(points, walker(2)) > 0.1, "a band that the camera is not in"


def test_a_few_points_at_the_lens_do_not_blank_the_view():
    assert changed_share(yard(0.04), sheet(0.04, 0.5, (-0.25, 0.25), (1.2, 1.8))) < 0.05


def test_stray_points_are_not_drawn_and_a_pole_is():
    points = np.vstack([sheet(0.02, 6, (-4, 4), (0, 4)), sheet(0.02, 3, 0.5, (0, 3))])
    strays = np.random.default_rng(0).uniform([0.3, -3, 0], [5, 3, 3], (len(points) // 200, 3))
    point_map = PointMap(np.vstack([points, strays]))
    assert np.count_nonzero(render(point_map, VIEW, ALONG_X).depth[:, 70:] < 5.5) > 50
    depth = visible_depth(point_map, VIEW, ALONG_X)
    assert np.count_nonzero((depth[:, 70:] > 0) & (depth[:, 70:] < 5.5)) <= 5
    assert np.count_nonzero(np.abs(depth[:, 54:57] - 3) < 0.01) > 100


@pytest.mark.parametrize("spacing", [0.05, 0.2, 0.4])
def test_a_thinned_wall_is_a_whole_surface_that_ends_where_it_does(spacing):
    point_map = PointMap(sheet(spacing, 4, (0, 3.9), (-2, 6)))
    surfaces = surfaces_of(visible_points(point_map, VIEW, ALONG_X), VIEW.fx)
    assert surfaces.inverse_depth[8:-8, 8:38] == pytest.approx(1 / 4, rel=0.01)
    assert not surfaces.cover[:, 52:].any()


@given(st.integers(0, 1000), st.sampled_from([1.0, 255.0, 65535.0]))
def test_each_point_keeps_its_intensity_in_any_unit(seed, unit):
    points = np.random.default_rng(seed).uniform(0, 9, (2000, 3))
    point_map = PointMap(points, unit * points[:, 0] / 9)
    assert np.abs(point_map.intensity / 255 - point_map.points()[:, 0] / 9).max() < 0.03


def test_paint_shows_in_the_rendering():
    points = sheet(0.05, 4, (-3, 3), (-1, 4))
    surfaces = surfaces_of(visible_points(PointMap(points, points[:, 1] > 0), VIEW, ALONG_X), VIEW.fx)
    assert surfaces.intensity[:, :37].min() > 0.95
    assert surfaces.intensity[:, 43:].max() < 0.05


def test_useless_intensity_is_dropped_and_misfitting_intensity_refused():
    points = sheet(0.5, 4, (-3, 3), (0, 3))
    assert PointMap(points, np.full(len(points), 7)).intensity is None
    assert PointMap(points, np.full(len(points), np.nan)).intensity is None
    with pytest.raises(InputError, match="one for each"):
        PointMap(points, [1, 2])


@given(st.integers(0, 1000))
def test_the_tiles_over_a_rectangle_are_those_that_reach_into_it(seed):
    rng = np.random.default_rng(seed)
    point_map = PointMap(rng.uniform(-30, 30, (500, 3)))
    low, high = np.sort(rng.uniform(-45, 45, (2, 2)), axis=0)
    corners = point_map.origins[:, :2]
    reaching = np.flatnonzero(((corners <= high) & (corners + TILE_METRES > low)).all(axis=1))
    found = point_map.tiles_over(low, high)
    assert set(found) <= set(reaching)
    points = point_map.points(tiles=np.setdiff1d(reaching, found))[:, :2]
    assert not ((points >= low) & (points <= high)).all(axis=1).any()
