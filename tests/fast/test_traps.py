"""Inputs that give a good match at a wrong pose. The shipped model must not trust it."""

import numpy as np
import pytest

import celloc
from celloc.geometry.poses import change_between, make_pose, pose_distance
from celloc.limits import WRONG_METRES_INDOORS
from celloc.maps.voxel_grid import VoxelGrid
from celloc.methods.judge import share_of_limits
from celloc.simulator.held_out_scenes import motorway
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario
from celloc.simulator.scenes import SCENES

CAMERA = DEFAULT_CAMERA.resized(400, 300)


@pytest.fixture(scope="module")
def model():
    return celloc.load_model()


def answers(recording, model, point_map=None, numbers=(0, 1), **options):
    """Each estimate, with its error in the map's axes."""
    localizer = celloc.Localizer(point_map or recording.point_map, recording.camera, model)
    for number in numbers:
        t_us = recording.query_times_us[number]
        estimate = localizer.localize(recording.events.window(t_us), recording.guesses().poses[number], **options)
        yield estimate, change_between(estimate.T_map_camera, recording.truth.at(t_us))


@pytest.mark.parametrize(("lost_ms", "resumed_ms"), [(10, 0), (30, 0), (70, 0), (50, 1)])
def test_a_window_whose_end_was_lost_gives_no_pose(recording, model, lost_ms, resumed_ms):
    events = recording.events.window(recording.query_times_us[0])
    kept = (events.t_us < events.end_us - 1000 * lost_ms) | (events.t_us > events.end_us - 1000 * resumed_ms)
    kept[-3:] = True
    estimate = celloc.Localizer(recording.point_map, recording.camera, model).localize(
        events[kept], recording.guesses().poses[0]
    )
    assert estimate.status == "failed" and "packets were lost" in estimate.reason


def test_sigma_covers_a_lorry_that_was_moved(model, monkeypatch):
    centre, size = np.array([16, 2.6, 1.9]), np.array([8, 2.4, 3])

    def road_with_a_lorry(builder, length):
        route = motorway(builder, length)
        builder.block((*centre[:2], 0.4), size, builder.material(echo=1))
        return route

    monkeypatch.setitem(SCENES, "lorry", road_with_a_lorry)
    road = Recording(Scenario("lorry", 1, 0.2, CAMERA))
    points = road.points.copy()
    points[(abs(points - centre) < size / 2 + 0.1).all(axis=1), 0] += 0.7
    for estimate, error in answers(road, model, celloc.PointMap(points)):
        assert not estimate.trusted
        assert abs(error[0]) < 3 * np.sqrt(estimate.covariance[0, 0])


@pytest.mark.parametrize("init_error", [(0.5, 5), (0.1, 5)], ids=["as stated", "five times worse"])
def test_no_bay_of_a_colonnade_is_trusted(colonnade, model, init_error):
    for estimate, _ in answers(colonnade, model, init_error=init_error):
        assert not estimate.trusted
        assert estimate.covariance[0, 0] > WRONG_METRES_INDOORS**2


@pytest.fixture(scope="module")
def colonnade():
    return Recording(Scenario("colonnade", 3, 0.2, CAMERA, speed=1.5))


@pytest.mark.parametrize("shift", [(0.8, 0, 0), (0.3, -0.7, 0.1)])
def test_a_map_that_holds_everything_twice_is_not_trusted(recording, model, shift):
    doubled = celloc.PointMap(np.vstack([recording.points, recording.points + shift]))
    for estimate, _ in answers(recording, model, doubled):
        assert not estimate.trusted


def test_a_guess_far_worse_than_stated_is_right_or_not_trusted(recording, model):
    for estimate, error in answers(recording, model, numbers=range(6), init_error=(0.1, 1)):
        assert not estimate.trusted or np.linalg.norm(error[:3]) < WRONG_METRES_INDOORS


def test_trust_ends_where_three_sigmas_reach_the_limit(recording, model):
    ((sure, _),) = answers(recording, model, numbers=[0])
    room = 1 / share_of_limits(sure.covariance, sure.depth_m)
    for share, trusted in ((0.98, True), (1.02, False)):
        other = celloc.load_model()
        other.judge = type(model.judge)(model.judge.checks, model.judge.sigma_scale * room * share)
        ((estimate, _),) = answers(recording, other, numbers=[0])
        assert estimate.trusted == trusted and ("three sigmas" in estimate.reason) != trusted


def test_a_sparse_map_is_named_with_its_spacing(recording, model):
    _, firsts = np.unique(np.floor(recording.points / 0.4), axis=0, return_index=True)
    for estimate, _ in answers(recording, model, celloc.PointMap(recording.points[firsts])):
        assert "too sparse" in estimate.reason
        assert "0.4 m" in estimate.reason or "0.3 m" in estimate.reason


def test_the_means_of_very_coarse_voxels_give_a_right_pose_or_are_named(recording, model):
    grid = VoxelGrid(0.4, np.zeros(3))
    grid.add(recording.points)
    for estimate, error in answers(recording, model, celloc.PointMap(grid.points()), range(4)):
        if estimate.trusted:
            assert np.linalg.norm(error[:3]) < min(0.15, 3 * estimate.sigma_m)
        else:
            assert "too sparse" in estimate.reason


def test_only_a_guess_outside_the_map_is_called_so(recording, model):
    events, guess = recording.events.window(recording.query_times_us[0]), recording.guesses().poses[0]
    behind = recording.points[(recording.points - guess[:3, 3]) @ guess[:3, 2] < 0]
    localizer = celloc.Localizer(celloc.PointMap(behind), recording.camera, model)
    assert "within its bounds" in localizer.localize(events, guess).reason
    assert "outside" in localizer.localize(events, make_pose(np.eye(3), [0, 0, 500])).reason


def test_a_live_track_allows_for_a_wrong_calibration_and_names_it(recording, model):
    localizer = celloc.Localizer(recording.point_map, recording.camera.undistorted(), model)
    tracker = celloc.Tracker(localizer, recording.guesses().poses[0], recording.query_times_us[0])
    estimates = [each for t_us in recording.query_times_us for each in tracker.push(recording.events.window(t_us))]
    assert any("distortion seems wrong" in note for note in tracker.notes)
    assert (
        pose_distance(estimates[-1].T_map_camera, recording.truth.at(estimates[-1].t_us))[0] < 3 * estimates[-1].sigma_m
    )
