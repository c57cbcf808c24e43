"""The shipped model, through `Localizer`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

import celloc
from celloc.geometry.poses import change_between, invert, make_pose, offset_pose, pose_distance, transform
from celloc.maps.occlusion import visible_points
from celloc.maps.voxel_grid import VoxelGrid
from celloc.methods.checkpoint import SHIPPED_MODEL
from celloc.methods.fast.encoders import COARSE
from celloc.methods.fast.query import encode_map
from celloc.runs.intrinsics import refined_intrinsics
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario


@pytest.fixture(scope="module")
def localizer(recording):
    return celloc.Localizer(recording.point_map, recording.camera)


def query(recording, number=0):
    t_us = recording.query_times_us[number]
    return recording.events.window(t_us), recording.guesses().poses[number], recording.truth.at(t_us)


def test_the_shipped_weights_are_small():
    assert SHIPPED_MODEL.stat().st_size < 10e6


def test_rough_guesses_become_trusted_poses_with_honest_sigmas(recording, localizer):
    queries = [query(recording, number) for number in range(0, 10, 2)]
    estimates = [localizer.localize(events, guess) for events, guess, _ in queries]
    metres, radians = pose_distance(np.array([e.T_map_camera for e in estimates]), np.array([q[2] for q in queries]))
    assert all(estimate.trusted for estimate in estimates)
    assert metres.max() < 0.08 and np.degrees(radians.max()) < 0.8
    assert (metres < 3 * np.array([estimate.sigma_m for estimate in estimates])).all()


def test_a_sharp_prior_does_not_shrink_the_covariance(recording, localizer):
    events, _, truth = query(recording)
    loose, sharp = (localizer.localize(events, truth, prior_covariance=size**2 * np.eye(6)) for size in (5e-3, 1e-5))
    assert sharp.trusted
    assert np.sqrt(np.diag(sharp.covariance) / np.diag(loose.covariance)).min() > 0.8


def test_threads_change_no_answer(recording, localizer, monkeypatch):
    poses = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        poses.append(localizer.localize(*query(recording)[:2]).T_map_camera)
    assert np.array_equal(*poses)


def test_the_probability_tells_a_match_from_none(recording, localizer):
    events, guess, _ = query(recording)
    mirrored = celloc.Events(events.t_us, recording.camera.width - 1 - events.x, events.y, events.on)
    right, wrong = localizer.localize(events, guess), localizer.localize(mirrored, guess)
    assert min(right.probability, right.fit_probability) > 0.9
    assert max(wrong.probability, wrong.fit_probability) < 0.3


@pytest.mark.parametrize("error", [0.94, 1.06])
def test_a_wrong_focal_length_does_not_pass_for_a_step_forward(recording, error):
    """One view gives the focal length to about 1%: 6% is plain. Left alone, it would move the pose by 27 cm."""
    camera = replace(recording.camera, fx=error * recording.camera.fx, fy=error * recording.camera.fy)
    localizer, queries = celloc.Localizer(recording.point_map, camera), [query(recording, n) for n in (0, 4, 8)]
    estimates = [localizer.localize(events, guess) for events, guess, _ in queries]
    metres, _ = pose_distance(np.array([e.T_map_camera for e in estimates]), np.array([q[2] for q in queries]))
    assert np.median([estimate.intrinsics.allowance()[0][0] for estimate in estimates]) == pytest.approx(
        1 / error - 1, rel=0.5
    )
    assert np.median(metres) < 0.18
    assert (metres < 3 * np.array([estimate.sigma_m for estimate in estimates])).all()


@pytest.fixture(scope="module")
def unchanged(recording):
    """The same room as it was mapped. What has changed in `recording` makes its focal length seem 1.5% off."""
    return Recording(replace(recording.scenario, seconds=0.3, change_share=0))


@pytest.mark.parametrize("error", [0.97, 1.0, 1.03])
def test_three_frames_find_a_focal_length_that_is_slightly_wrong(unchanged, error):
    """Left alone, it would move the pose by 12 cm."""
    camera = replace(unchanged.camera, fx=error * unchanged.camera.fx, fy=error * unchanged.camera.fy)
    localizer = celloc.Localizer(unchanged.point_map, camera)
    queries = [query(unchanged, number) for number in range(3)]
    estimates = [localizer.localize(events, guess) for events, guess, _ in queries]
    refined = refined_intrinsics(localizer, estimates, unchanged.events.window)
    assert (refined is None) == (error == 1)
    if refined:
        assert refined.localizer.camera.fx == pytest.approx(unchanged.camera.fx, rel=0.01)
        estimates = [refined.localizer.localize(events, guess) for events, guess, _ in queries]
    metres, _ = pose_distance(np.array([e.T_map_camera for e in estimates]), np.array([q[2] for q in queries]))
    assert np.median(metres) < 0.06
    assert (metres < 3 * np.array([estimate.sigma_m for estimate in estimates])).all()


def test_a_query_does_not_depend_on_those_before_it(recording, localizer):
    events, guess, _ = query(recording)
    first = localizer.localize(events, guess)
    localizer.localize(*query(recording, 1)[:2])
    shuffled = events[np.random.default_rng(0).permutation(len(events))]
    assert np.array_equal(localizer.localize(events, guess).T_map_camera, first.T_map_camera)
    assert pose_distance(localizer.localize(shuffled, guess).T_map_camera, first.T_map_camera)[0] < 0.03


def test_a_georeferenced_map_is_as_accurate(recording):
    T_utm_map = offset_pose(np.array([512_345.678, 5_412_345.678, 401.2, 0, 0, 2.0]))
    far_away = celloc.PointMap(recording.points @ T_utm_map[:3, :3].T + T_utm_map[:3, 3])
    events, guess, truth = query(recording)
    estimate = celloc.Localizer(far_away, recording.camera).localize(events, T_utm_map @ guess)
    assert estimate.trusted and pose_distance(estimate.T_map_camera, T_utm_map @ truth)[0] < 0.08


def test_an_empty_window_or_view_fails_with_its_reason(recording, localizer):
    events, guess, _ = query(recording)
    silent = localizer.localize(events[:0], guess)
    outside = localizer.localize(events, make_pose(np.eye(3), [0, 0, 500]))
    assert (silent.status, outside.status) == ("failed", "failed")
    assert "events in the window" in silent.reason and "no points in view" in outside.reason
    assert silent.T_map_camera is None and outside.covariance is None


def test_noise_and_other_places_are_not_trusted(recording, localizer):
    events, guess, _ = query(recording)
    rng, camera = np.random.default_rng(0), recording.camera
    noise = celloc.Events(
        events.t_us, *(rng.integers(top, size=len(events)) for top in (camera.width, camera.height, 2))
    )
    elsewhere = next(Recording(Scenario("room", 5, 0.1, camera)).packets())
    for window, reason in ((noise, "do not match"), (elsewhere, "match")):
        estimate = localizer.localize(window, guess)
        assert estimate.status == "uncertain" and reason in estimate.reason


def test_a_bare_corridor_leaves_its_length_free():
    corridor = Recording(Scenario("corridor", 2, 0.3, DEFAULT_CAMERA.resized(400, 300), scan_spacing=0.5))
    localizer = celloc.Localizer(corridor.point_map, corridor.camera)
    estimates = [localizer.localize(*query(corridor, number)[:2]) for number in range(3)]
    assert not any(estimate.trusted for estimate in estimates)
    along, across, up = np.median([np.diag(estimate.covariance)[:3] for estimate in estimates], axis=0)
    assert along > 4 * max(across, up)


@pytest.mark.parametrize("size", [(1, 1), (33, 17), (347, 259)])
def test_any_sensor_size_gives_an_answer(recording, size):
    events, guess, _ = query(recording)
    camera = recording.camera.resized(*size)
    x, y = events.x * (size[0] / recording.camera.width), events.y * (size[1] / recording.camera.height)
    smaller = celloc.Events(events.t_us, x.astype(int), y.astype(int), events.on)
    estimate = celloc.Localizer(recording.point_map, camera).localize(smaller, guess)
    assert estimate.trusted == (size[0] > 100)


def test_bad_arguments_are_named(recording, localizer):
    events, guess, _ = query(recording)
    with pytest.raises(celloc.InputError, match="initial error"):
        localizer.localize(events, guess, init_error=(0, 5))
    with pytest.raises(celloc.InputError, match="prior covariance"):
        localizer.localize(events, guess, prior_covariance=-np.eye(6))
    with pytest.raises(celloc.InputError, match="100x100 sensor"):
        celloc.Localizer(recording.point_map, replace(recording.camera, width=100, height=100)).localize(events, guess)
    with pytest.raises(celloc.InputError, match="device"):
        celloc.Localizer(recording.point_map, recording.camera, device="abacus")


def test_a_sparse_map_is_matched_in_a_smaller_view(recording, localizer):
    events, guess, truth = query(recording)
    _, firsts = np.unique(np.floor(recording.points / 0.15), axis=0, return_index=True)
    thinned = celloc.Localizer(celloc.PointMap(recording.points[firsts]), recording.camera).localize(events, guess)
    assert pose_distance(thinned.T_map_camera, truth)[0] < 0.15
    assert thinned.matches.view.width < recording.camera.width < localizer.localize(events, guess).matches.view.width


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_map_that_ends_below_the_top_of_the_view_gives_points_on_it(recording, mirrored):
    _, _, truth = query(recording)
    view = recording.camera.undistorted().cropped(0, 6, 400, 288)
    seen = transform(invert(truth), recording.points)
    low = recording.points[(seen[:, 2] > 0) & (view.project(seen)[:, 1] > 150)]
    model = celloc.load_model()
    points = visible_points(celloc.PointMap(low), view, truth)
    features = encode_map(model.encoders, model.settings, points, view, mirrored)
    keypoints = features.spread(COARSE, 100, np.eye(model.settings.channels[1], dtype=np.float32))
    assert len(features.weights) < 0.65 * len(features.inverse_depth)
    assert np.median(KDTree(low).query(transform(truth, keypoints.points))[0]) < 0.05


def test_the_means_of_coarse_voxels_are_matched_as_patches_in_the_finest_view(recording, localizer):
    grid = VoxelGrid(0.15, np.zeros(3))
    grid.add(recording.points)
    events, guess, truth = query(recording)
    estimate = celloc.Localizer(celloc.PointMap(grid.points()), recording.camera).localize(events, guess)
    assert pose_distance(estimate.T_map_camera, truth)[0] < 0.08
    assert estimate.matches.view == localizer.localize(events, guess).matches.view


def test_a_known_fast_turn_gives_a_more_exact_rotation():
    recording = Recording(Scenario("warehouse", 1, 0.4, sway=9.0))
    localizer = celloc.Localizer(recording.point_map, recording.camera)
    errors = []
    for number, t_us in enumerate(recording.query_times_us):
        events, guess, truth = query(recording, number)
        turning = truth[:3, :3].T @ change_between(recording.truth.at(t_us - 10_000), truth)[3:] * 100
        estimates = (localizer.localize(events, guess, angular_velocity=each) for each in (None, turning))
        errors.append([pose_distance(each.T_map_camera, truth)[1] for each in estimates])
    unknown, known = np.median(errors, axis=0)
    assert known < 0.8 * unknown and np.degrees(known) < 0.5


@pytest.mark.parametrize("turning", [[0, 1], [0, np.nan, 0], [0, 90, 0]])
def test_an_angular_velocity_that_cannot_be_is_refused(recording, localizer, turning):
    with pytest.raises(celloc.InputError, match="rad/s"):
        localizer.localize(*query(recording)[:2], angular_velocity=turning)
