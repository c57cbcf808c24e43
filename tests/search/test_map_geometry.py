import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import celloc
from celloc.search.effort import finish
from celloc.search.ground import Ground
from celloc.search.region import Region
from celloc.search.tilt import Tilt
from celloc.search.upright import Up, find_up

UPS = [Up(axis, sign) for axis in range(3) for sign in (1, -1)]


def sheet(low, high):
    """Points 10 cm apart that fill a box, which may be flat."""
    axes = [np.arange(start, stop + 0.05, 0.1) for start, stop in zip(low, high, strict=True)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)


def storey(z, side=12):
    walls = [sheet((at, 0, z), (at, side, z + 3)) for at in (0, side)]
    return np.vstack([sheet((0, 0, z), (side, side, z)), *walls, *(wall[:, [1, 0, 2]] for wall in walls)])


def yard():
    posts = [sheet((x, y, 0), (x + 0.3, y + 0.3, 3)) for x in range(2, 30, 5) for y in (3, 26)]
    return np.vstack([sheet((0, 0, 0), (30, 30, 0)), *posts])


def places_of(points, region=None):
    found = finish((region or Region()).places(Ground(celloc.PointMap(points), np.eye(3))))
    return np.array([[place.x, place.y, place.z, place.spacing] for place in found]).reshape(-1, 4)


def stands_for(places, x, y):
    return (np.abs(places[:, :2] - [x, y]).max(axis=1) <= places[:, 3]).any()


def test_every_storey_has_places_and_neither_a_table_nor_the_roof_has():
    table, roof = sheet((5, 5, 0.8), (6.5, 6, 0.8)), sheet((0, 0, 6.4), (12, 12, 6.4))
    places = places_of(np.vstack([storey(0), storey(3.3), table, roof]))
    lower, upper = (np.abs(places[:, 2] - z) < 0.25 for z in (0, 3.3))
    assert (lower | upper).all()
    for x, y in np.random.default_rng(0).uniform(1, 11, (30, 2)):
        assert stands_for(places[lower], x, y) and stands_for(places[upper], x, y)


def test_the_ground_that_a_lidar_does_not_see_at_its_feet_has_places_at_the_right_height():
    points = yard()
    points = points[np.linalg.norm(points[:, :2] - 15, axis=1) > 5] + [500_000, 5_000_000, 300]
    places = places_of(points, Region(500_015, 5_000_015, 1))
    assert stands_for(places, 500_015, 5_000_015)
    assert len(places) <= 4
    assert places[:, 2] == pytest.approx(300, abs=0.25)


def test_places_are_closer_together_in_a_small_room():
    inside = Region(2, 2, 0.5)
    assert places_of(storey(0, side=4), inside)[:, 3].max() < places_of(yard(), Region(15, 15, 1))[:, 3].min()


def test_a_stray_point_far_above_changes_nothing_and_a_bare_wall_has_no_places():
    assert np.array_equal(places_of(np.vstack([yard(), [15, 15, 400_000]])), places_of(yard()))
    assert not len(places_of(sheet((0, 0, 0), (0, 10, 3))))


@pytest.mark.parametrize("up", UPS, ids=str)
def test_the_axis_that_is_up_is_found_outdoors_and_indoors(up, recording):
    assert np.linalg.det(up.level) == pytest.approx(1)
    for points in (yard(), recording.point_map.points(0.2)):
        assert find_up(celloc.PointMap(points @ up.level)) == up


def test_a_corridor_that_is_higher_than_wide_and_a_single_point_keep_z_up():
    walls = [sheet((0, y, 0), (40, y, 3.5)) for y in (0, 1.4)]
    corridor = np.vstack([*walls, *(sheet((0, 0, z), (40, 1.4, z)) for z in (0, 3.5))])
    assert find_up(celloc.PointMap(corridor)).is_z
    assert find_up(celloc.PointMap(np.zeros((1, 3)))).is_z


@given(st.floats(-1.5, 1.5), st.floats(-3.1, 3.1), st.floats(-3.1, 3.1))
def test_a_tilt_is_read_back_from_the_way_up_at_any_heading(pitch, roll, heading):
    rotation = Tilt(pitch, roll).rotation(heading)
    tilt = Tilt.from_up(rotation[2])
    assert (tilt.pitch, tilt.roll) == pytest.approx((pitch, roll), abs=1e-9)
    assert np.arctan2(rotation[1, 2], rotation[0, 2]) == pytest.approx(heading, abs=1e-9)


def test_a_map_that_is_thinned_to_40_cm_has_places_all_over():
    points = yard()
    _, firsts = np.unique(np.floor(points / 0.4 + 0.01), axis=0, return_index=True)
    places = places_of(points[firsts])
    assert all(stands_for(places, x, y) for x, y in np.random.default_rng(0).uniform(4, 26, (30, 2)))


def test_a_large_map_is_first_searched_where_it_was_scanned_best():
    ground = sheet((0, 0, 0), (150, 45, 0))
    is_beside_the_route = ground[:, 1] < 15
    kept = is_beside_the_route | (np.random.default_rng(0).random(len(ground)) < 0.2)
    posts = [sheet((x, y, 0), (x + 0.3, y + 0.3, 3)) for x in range(2, 150, 10) for y in (1, 44)]
    points = np.vstack([ground[kept], *posts])
    first, whole = (places_of(points, Region(well_scanned=only)) for only in (True, False))
    assert all(stands_for(first, x, 7) and stands_for(whole, x, 30) for x in range(5, 150, 10))
    assert first[:, 1].max() < 20
