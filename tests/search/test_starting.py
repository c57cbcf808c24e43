"""Starts and recoveries with the shipped model, in a simulated room."""

import numpy as np
import pytest
from oracle import CAMERA, POINTS, Oracle

import celloc
from celloc.cli.main import main
from celloc.events.packet import WINDOW_US
from celloc.formats.clouds.ply import write_ply
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, level_camera, make_pose, moved, pose_distance
from celloc.geometry.quaternions import matrix_quaternion
from celloc.limits import WRONG_METRES_INDOORS, is_wrong
from celloc.runs.backwards import Rewind
from celloc.runs.start import typed_start
from celloc.search.upright import Up
from celloc.simulator.recording import Recording, Scenario
from celloc.tracking.hypotheses import evidence_needed

NEXT_DOOR = np.array([15.0, 0, 0])


@pytest.fixture(scope="module")
def walk(recording):
    return Recording(Scenario("room", seed=0, seconds=2.0, camera=recording.camera, scan_spacing=3.0))


@pytest.fixture(scope="module")
def localizer(walk):
    return celloc.Localizer(walk.point_map, walk.camera)


@pytest.fixture(scope="module")
def two_rooms(walk):
    return celloc.Localizer(celloc.PointMap(np.vstack([walk.points, walk.points + NEXT_DOOR])), walk.camera)


def followed(localizer, guess, recording, windows=20, **options):
    """The causal estimates, up to the first that is trusted."""
    times_us = recording.query_times_us[:windows].tolist()
    tracker = celloc.Tracker(localizer, guess, times_us[0], **options)
    estimates = []
    for t_us in times_us:
        estimates += tracker.push(recording.events.window(t_us)) + tracker.advance(t_us)
        if estimates[-1].trusted:
            break
    return estimates


def is_right(estimate, recording):
    truth = recording.truth
    # A file's steps count from its first event, so the last is some microseconds past the truth.
    metres, radians = pose_distance(estimate.T_map_camera, truth.at(min(estimate.t_us, truth.t_us[-1])))
    return estimate.trusted and not is_wrong(metres, np.degrees(radians), WRONG_METRES_INDOORS)


def files(folder, out, **flags):
    names = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml"}
    return {flag: folder / name for flag, name in names.items()} | {"out": out} | flags


def test_a_recording_without_a_start_is_found_and_then_tracked_backwards(recording, recording_files, tmp_path):
    frames = []
    outcome = celloc.track_files(celloc.TrackSettings(**files(recording_files, tmp_path)), frames.append)
    causal = [frame.estimate for frame in frames]
    assert [(each.status, each.T_map_camera) for each in causal[:5]] == [("lost", None)] * 5
    assert is_right(causal[-1], recording)
    assert all(is_right(each, recording) for each in outcome.estimates)
    assert "A search of the map found the camera" in str(outcome)


def test_a_lost_track_is_found_again_and_what_it_missed_is_filled_in(walk, localizer):
    times_us = walk.query_times_us.tolist()
    far_off = moved(walk.truth.at(times_us[0]), np.array([1.0, 1, 0, 0, 0, 2]))
    tracker = celloc.Tracker(localizer, far_off, times_us[0], smoothing=True)
    causal = [each for t_us in times_us for each in tracker.push(walk.events.window(t_us)) + tracker.advance(t_us)]
    assert is_right(causal[-1], walk)
    assert all(is_right(each, walk) for each in causal if each.trusted)
    smoothed = tracker.smoothed()
    assert not smoothed[2].trusted
    filled = Rewind(localizer, walk.events.window).filled(smoothed)
    assert all(is_right(each, walk) for each in filled)
    assert filled[2].velocity[:3] @ causal[-1].velocity[:3] > 0


def test_two_rooms_alike_are_both_named_and_a_position_chooses(walk, two_rooms):
    last = followed(two_rooms, None, walk, windows=12)[-1]
    assert not last.trusted
    named = [float(part.split(",")[0]) for part in last.reason.split("(")[1:]]
    assert np.ptp(named) == pytest.approx(NEXT_DOOR[0], abs=0.3)
    position = walk.truth.poses[0, :2, 3] + [-1.5, 2]
    assert is_right(followed(two_rooms, tuple(position), walk)[-1], walk)


def test_events_from_another_place_start_nothing(localizer, walk):
    elsewhere = Recording(Scenario("room", seed=5, seconds=0.9, camera=walk.camera))
    assert not followed(localizer, None, elsewhere)[-1].trusted


def test_a_live_search_runs_beside_the_stream_and_catches_up(walk, localizer):
    times_us = walk.query_times_us.tolist()
    now_us = times_us[0]
    tracker = celloc.Tracker(
        localizer, walk.truth.poses[0, :2, 3], now_us, (1, 180), live=True, clock_us=lambda: now_us
    )
    for now_us in times_us:
        tracker.push(walk.events.window(now_us))
        tracker.advance(now_us)
        if now_us == times_us[0]:
            assert tracker.pose_at(now_us).reason == "searching the map for the camera"
        # The stream goes on by three windows while the search works, and then waits for it.
        if now_us // WINDOW_US % 3 == 0:
            tracker._recovery._worker.submit(int).result()
    tracker.close()
    assert is_right(tracker.pose_at(now_us), walk)


def test_a_still_camera_waits_and_a_position_outside_the_map_is_named(localizer, walk):
    assert "no motion" in celloc.Tracker(localizer, None, 0).advance(300_000)[-1].reason
    assert "no ground or floor" in followed(localizer, (900, 900), walk, windows=2)[-1].reason


def test_the_bar_for_trust_rises_with_the_search():
    assert evidence_needed(10) < evidence_needed(1000) < evidence_needed(100_000)


@pytest.mark.parametrize("init", ["1 2", "1 2 1.5 90"])
def test_a_start_that_takes_z_as_up_is_refused_in_another_map(init, recording, recording_files, tmp_path, capsys):
    write_ply(tmp_path / "map.ply", recording.point_map.points(0.1) @ Up(1, -1).level)
    flags = files(recording_files, tmp_path / "run", map=tmp_path / "map.ply", init=init)
    assert main(["track", *(f"--{flag}={value}" for flag, value in flags.items())]) == 2
    assert "its -y seems to be" in capsys.readouterr().err


def test_only_a_fast_model_searches_and_a_bad_position_is_refused(localizer):
    with pytest.raises(celloc.InputError, match="fast model"):
        celloc.Tracker(celloc.Localizer(celloc.PointMap(POINTS), CAMERA, Oracle()), None, 0)
    with pytest.raises(celloc.InputError, match="finite"):
        celloc.Tracker(localizer, (0, np.nan), 0)


def test_typed_starts():
    pose = level_camera([1, -2, 3], np.radians(40))
    seven = " ".join(map(str, [1, -2, 3, *matrix_quaternion(pose[:3, :3]).round(4)]))
    mount = make_pose(np.eye(3), [0.5, 0, 0]) @ T_BODY_FORWARD_CAMERA
    assert typed_start(seven) == pytest.approx(pose, abs=1e-3)
    assert typed_start(seven, mount) == pytest.approx(pose @ mount, abs=1e-3)
    assert typed_start("1 -2 3 40") == pytest.approx(pose)
    assert typed_start("(1.5, \N{MINUS SIGN}2)").tolist() == [1.5, -2]
    with pytest.raises(celloc.InputError, match="quaternion"):
        typed_start("1 2 3 0 0 90 0")
