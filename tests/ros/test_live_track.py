"""The parts of the node that need no ROS."""

from types import SimpleNamespace

import numpy as np
import pytest
from formats.bag_writers import BagWriter
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracle import CAMERA, POINTS, Oracle, at, drive, edges

import celloc
from celloc.cli.main import BAD_INPUT, main
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, change_between, invert, level_camera, moved, offset_pose
from celloc.ros.incoming import start_from
from celloc.ros.live_track import LiveTrack, Start
from celloc.ros.rig import Rig, of_body

poses = arrays(np.float64, 6, elements=st.floats(-1.5, 1.5)).map(offset_pose)
T_BASE_CAMERA = offset_pose(np.array([1.0, 0.2, 0.5, 0, 0.1, 0.3])) @ T_BODY_FORWARD_CAMERA


@given(poses, poses)
def test_a_bodys_twist_and_covariances_agree_with_finite_differences(T_map_camera, T_body_camera):
    small = 1e-7
    error, velocity = np.random.default_rng(0).normal(size=(2, 6))
    estimate = celloc.Estimate(0, "ok", "", T_map_camera, np.outer(error, error), velocity=velocity)
    body = of_body(estimate, T_body_camera)
    T_camera_body = invert(T_body_camera)
    body_error = change_between(body.T_map_camera, moved(T_map_camera, small * error) @ T_camera_body) / small
    np.testing.assert_allclose(body.covariance, np.outer(body_error, body_error), atol=1e-4)
    T_body_later = T_body_camera @ offset_pose(small * velocity) @ T_camera_body
    np.testing.assert_allclose(body.velocity, change_between(np.eye(4), T_body_later) / small, atol=1e-4)


def rig_of(*links):
    rig, writer = Rig("map"), BagWriter("sqlite")
    for link in links:
        rig.add_static(writer.add_link(*link).messages[-1][2].transforms)
    return rig


def test_the_body_is_the_odometrys_or_else_the_top_of_the_robot():
    lift = offset_pose(np.array([0, 0, 0.3, 0, 0, 0]))
    rig = rig_of(("map", "footprint", lift), ("footprint", "base", lift), ("base", "optical", T_BASE_CAMERA))
    rig.name_sensor("optical", is_calibrations=True)
    rig.name_sensor("0042", is_calibrations=False)
    assert rig.body()[0] == "footprint"
    np.testing.assert_allclose(rig.body()[1], lift @ T_BASE_CAMERA, atol=1e-12)
    rig.odometry_body = "base"
    assert rig.body()[0] == "base"
    rig.odometry_body = "trailer"
    assert (rig.body()[0], rig.T_odometry_body_camera(), rig.imu_mount("trailer")) == ("footprint", None, None)


def initial_pose(T_map_body, frame="map", variances=(0.25, 0.25, 0, 0, 0, 0.068)):
    writer = BagWriter("sqlite")
    pose = SimpleNamespace(pose=writer._pose(T_map_body), covariance=np.diag(variances).ravel())
    return SimpleNamespace(header=writer.header(0, frame), pose=pose)


def test_an_initial_pose_is_the_bodys_and_one_from_rviz_has_no_height():
    level = offset_pose(np.array([5, 7, 1.2, 0, 0, 2.0]))
    start = start_from(initial_pose(level), "map", T_BASE_CAMERA)
    np.testing.assert_allclose(start.guess, level @ T_BASE_CAMERA, atol=1e-12)
    np.testing.assert_allclose(start.init_error, (0.866, 25.9), rtol=0.01)
    bare = start_from(initial_pose(level), "map", np.eye(4))
    np.testing.assert_allclose(bare.guess, level_camera([5, 7, 1.2], 2.0), atol=1e-12)
    level[2, 3] = 0
    np.testing.assert_allclose(
        start_from(initial_pose(level), "map", T_BASE_CAMERA).guess, (level @ T_BASE_CAMERA)[:2, 3]
    )
    with pytest.raises(celloc.InputError, match="fixed frame"):
        start_from(initial_pose(level, "odom"), "map", T_BASE_CAMERA)


@pytest.fixture
def track():
    def slow(seconds):
        return drive(seconds, speed=1.0)

    localizer = celloc.Localizer(celloc.PointMap(POINTS), CAMERA, Oracle(slow))
    clock = SimpleNamespace(now_us=0)
    track = LiveTrack(localizer, Start(slow(0.1)), rate=20, clock_us=lambda: clock.now_us)
    yield track, slow, clock
    track.close()


def play(track, clock, first, last):
    estimates = []
    for start in np.arange(first, last - 0.01, 0.05):
        clock.now_us += 50_000
        estimates += track.push(edges(start, start + 0.05))
        track.tracker._matcher.submit(int).result()
    return estimates


@pytest.mark.parametrize("goes_on_at", [0.0, 3.0], ids=["a bag that loops", "a bag that was paused"])
def test_the_track_outlasts_a_silence_after_which_the_events_are_not_at_the_present(track, goes_on_at):
    track, truth, clock = track
    assert play(track, clock, 0, 3)[-1].trusted
    for _ in range(50):
        clock.now_us += 200_000
        track.wait()
    assert track.latest.t_us > at(12)
    assert not track.latest.trusted
    last = play(track, clock, goes_on_at, goes_on_at + 0.8)[-1]
    assert last.trusted
    assert at(goes_on_at + 0.7) <= last.t_us <= at(goes_on_at + 0.8)
    assert np.linalg.norm(last.T_map_camera - truth((last.t_us - at(0)) / 1e6)) < 0.15


def test_a_clock_that_jumps_is_not_taken_for_silence(track):
    track, _, clock = track
    play(track, clock, 0, 1)
    clock.now_us += 10**15
    assert all(estimate.t_us < at(1.2) for estimate in track.wait())
    assert play(track, clock, 1, 2)[-1].trusted


def test_without_ros_the_command_says_what_to_source(capsys):
    assert main(["ros", "--map", "map.ply", "--ros-args", "-r", "events:=left"]) == BAD_INPUT
    assert "setup.bash" in capsys.readouterr().err
