from dataclasses import replace

import numpy as np
import pytest

import celloc
from celloc.geometry.poses import make_pose, pose_distance, rotation_matrix
from celloc.search.effort import finish
from celloc.search.index import cache_folder
from celloc.search.panorama import Surveyor
from celloc.search.region import Region
from celloc.search.search import MapSearch
from celloc.search.tilt import Tilt
from celloc.search.upright import Up

AT_US = 1_500_000


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return cache_folder()


@pytest.fixture
def localizer(recording):
    return celloc.Localizer(recording.point_map, recording.camera)


@pytest.fixture
def spot(recording):
    return Region(*recording.truth.at(AT_US)[:2, 3], 0.3)


def is_near(candidate, truth):
    metres, radians = pose_distance(candidate.T_map_camera, truth)
    return metres < 0.3 and radians < np.radians(4)


def panoramas(localizer, region):
    search = MapSearch(localizer, np.eye(3))
    return [search.index()[place].tobytes() for place in finish(search.prepare(region))]


def test_an_upside_down_camera_is_found_in_a_map_whose_y_points_down(recording, spot):
    camera, events = recording.camera, recording.events.window(AT_US)
    k1, k2, p1, p2 = camera.distortion
    centre = {"cx": camera.width - 1 - camera.cx, "cy": camera.height - 1 - camera.cy}
    turned_camera = replace(camera, distortion=(k1, k2, -p1, -p2), **centre)
    turned = celloc.Events(events.t_us, camera.width - 1 - events.x, camera.height - 1 - events.y, events.on, AT_US)
    level = Up(1, -1).level
    search = MapSearch(celloc.Localizer(celloc.PointMap(recording.points @ level), turned_camera), level)
    ranking = finish(search.search(turned, spot, Tilt(roll=np.pi)))
    half_turn = make_pose(rotation_matrix(np.array([0, 0, np.pi])), np.zeros(3))
    assert is_near(ranking.candidates[0], make_pose(level.T, np.zeros(3)) @ recording.truth.at(AT_US) @ half_turn)


def test_the_cache_gives_the_same_panoramas_without_making_them(localizer, spot, cache, monkeypatch):
    made = panoramas(localizer, spot)
    monkeypatch.delattr(Surveyor, "panorama")
    assert any(made)
    assert panoramas(localizer, spot) == made


def test_a_damaged_index_is_made_again_and_another_map_or_camera_gets_its_own(localizer, recording, spot, cache):
    made = panoramas(localizer, spot)
    (path,) = cache.iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert panoramas(localizer, spot) == made
    panoramas(celloc.Localizer(celloc.PointMap(recording.points[1:]), recording.camera), spot)
    panoramas(celloc.Localizer(recording.point_map, replace(recording.camera, fx=400.0)), spot)
    assert len(list(cache.iterdir())) == 3


def test_a_cache_that_cannot_be_written_is_named_and_stops_nothing(localizer, spot, cache, caplog):
    cache.parent.write_text("a file where the folder should be")
    assert any(panoramas(localizer, spot))
    assert "cannot be kept" in caplog.text


def test_a_region_outside_the_map_has_no_candidates(localizer, recording):
    ranking = finish(MapSearch(localizer, np.eye(3)).search(recording.events.window(AT_US), Region(900, 900, 5)))
    assert (ranking.candidates, ranking.places) == ([], 0)
