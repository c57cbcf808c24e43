from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

import celloc
from celloc.cli.main import main
from celloc.formats.scans.read import read_scans
from celloc.geometry.poses import invert, pose_distance, transform
from celloc.mapping.drive import Drive
from celloc.simulator.bag_export import write_bag
from celloc.simulator.lidar import Lidar
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario
from celloc.simulator.rig import Rig, site_visit

EXACT_LIDAR = Lidar(16, azimuth_step_degrees=1, noise=0, swell=0, wander_degrees=0)
SCENARIO = Scenario("plaza", 70, 0.3, DEFAULT_CAMERA.resized(80, 60), lidar=EXACT_LIDAR)


@pytest.fixture(scope="module")
def rig():
    return Rig(Recording(site_visit(SCENARIO)), mount_error=(0.3, 10), time_offset_s=0.02)


@pytest.fixture(scope="module")
def bag(rig, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_bag(rig, folder)
    return folder


def test_the_bag_holds_the_events_the_lens_and_a_mount_that_is_as_far_off_as_asked(rig, bag):
    recording = celloc.read_events(bag)
    end_us = int(rig.recording.query_times_us[1])
    read, made = recording.window(end_us), rig.recording.events.window(end_us)
    assert all(np.array_equal(getattr(read, name), getattr(made, name)) for name in ("t_us", "x", "y", "on"))
    assert celloc.read_camera(None, recording).intrinsics == pytest.approx(SCENARIO.camera.intrinsics)
    stated, true = celloc.read_extrinsic(f"{bag}#lidar:camera_optical"), celloc.read_extrinsic(bag / "true_mount.yaml")
    assert pose_distance(stated, true) == pytest.approx((0.3, np.radians(10)))


def test_the_scans_are_skewed_and_on_the_lidars_clock(rig, bag):
    truth = celloc.read_poses(bag / "truth.tum")
    lidar = celloc.Trajectory(truth.t_us - 20_000, truth.poses @ invert(rig.T_lidar_camera))
    scans = read_scans(bag)
    assert np.allclose(lidar.at(scans.t_us[0]), np.eye(4), atol=1e-6)
    T_world_map = rig.recording.truth.poses[0] @ invert(truth.poses[0])
    placed = Drive(scans, scans.t_us, lidar, (0.5, 100)).placed(1, scans[1])
    unplaced = transform(lidar.at(scans.t_us[1]), scans[1].points)
    heights, skewed_heights = (np.abs(transform(T_world_map, points)[:, 2]) for points in (placed.points, unplaced))
    assert np.mean(heights < 0.001) > max(0.3, 1.5 * np.mean(skewed_heights < 0.001))


def test_another_visit_sees_the_same_place_among_other_traffic(rig):
    second = Rig(Recording(site_visit(replace(SCENARIO, seconds=2), visit=1)))
    places = [each.recording.tracer_at(each.recording.scenario.start_us).solids["centre"] for each in (rig, second)]
    shared = KDTree(places[0]).query(places[1])[0] == 0
    assert 0.8 < shared.mean() < 1
    to_world = [each.recording.truth.poses[0] @ invert(each.truth.poses[0]) for each in (rig, second)]
    assert np.allclose(*to_world)
    assert not np.allclose(rig.truth.poses[0], second.truth.poses[0], atol=0.01)


def test_a_users_bag_is_not_replaced(tmp_path, capsys):
    (tmp_path / "metadata.yaml").write_text("mine")
    assert main(["simulate", "--bag", "--scene", "corridor", "--out", str(tmp_path)]) == 2
    assert "not simulated" in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
