"""Maps of a street, from sweeps that were skewed by motion and that hold a moving van."""

import tracemalloc

import numpy as np
import pytest
from formats.bag_writers import BagWriter
from formats.scan_writers import add_cloud
from mapping import street

from celloc import Trajectory, read_poses
from celloc.cli.main import main
from celloc.formats.poses.tum import write_tum
from celloc.formats.read import read_points
from celloc.formats.scans.read import read_scans
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, offset_pose, pose_distance
from celloc.mapping.build import build_map
from celloc.mapping.drive import PlacedScan
from celloc.mapping.trails import without_trails
from celloc.maps import voxel_grid

T_BASE_LIDAR = offset_pose(np.array([1.0, 0.2, 1.2, 0, 0.05, 0.6]))
T_BASE_CAMERA = offset_pose(np.array([1.5, 0, 0.8, 0, 0, 0])) @ T_BODY_FORWARD_CAMERA
LIDAR = street.lidar_poses()
BASE = Trajectory(LIDAR.t_us, LIDAR.poses @ invert(T_BASE_LIDAR))


def scan_bag(bare=False):
    bag = BagWriter("mcap")
    for index, t_us in enumerate(street.T_US.tolist()):
        add_cloud(bag, t_us, street.sweep(index, bare=bare), "ouster")
    return bag


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("street")
    bag = scan_bag().add_poses(BASE).add_link("base", "lidar", T_BASE_LIDAR).add_link("base", "optical", T_BASE_CAMERA)
    for _, topic, message in bag.messages:
        if topic == "/odom":
            message.child_frame_id = "base"
    bag.write(folder / "drive")
    write_tum(folder / "lidar.tum", LIDAR)
    write_tum(folder / "base.tum", BASE)
    write_tum(folder / "camera.tum", Trajectory(LIDAR.t_us, LIDAR.poses @ T_BODY_FORWARD_CAMERA))
    write_tum(folder / "askew.tum", Trajectory(LIDAR.t_us, LIDAR.poses @ offset_pose(np.array([0, 0, 0, 0, 0.2, 1]))))
    write_tum(folder / "still.tum", Trajectory(LIDAR.t_us, LIDAR.poses[:1].repeat(len(LIDAR), axis=0)))
    for name, matrix in {"mount": T_BASE_LIDAR, "inverse": invert(T_BASE_LIDAR), "optical": T_BASE_CAMERA}.items():
        np.savetxt(folder / f"{name}.txt", matrix)
    (folder / "mount.yaml").write_text(f"T_lidar_body: {invert(T_BASE_LIDAR).tolist()}")
    (folder / "kalibr.yaml").write_text(f"cam0:\n  T_cam_imu: {invert(T_BASE_CAMERA).tolist()}")
    return folder


@pytest.fixture
def run(files, tmp_path, monkeypatch):
    """`celloc map` among the files. Gives the map's points, or None if the input was refused."""
    monkeypatch.chdir(files)

    def run(flags, scans="drive"):
        status = main(["map", "--scans", str(scans), "--out", str(tmp_path / "map.ply"), *flags.split()])
        assert status == (0 if (tmp_path / "map.ply").exists() else 2)
        return None if status else np.concatenate(list(read_points(tmp_path / "map.ply")))

    return run


def test_the_van_is_gone_and_what_stood_still_stays(run):
    everything, kept = run("--poses lidar.tum --keep-moving"), run("--poses lidar.tum")
    trail = (11, 0, 4, 1.2)
    assert street.count_near(everything, *trail) > 1000
    assert street.count_near(kept, *trail) < 0.02 * street.count_near(everything, *trail)
    for thing in [(*street.PARKED, 2.1, 1.0), *((x, y, 0.2, 0.2) for x, y in street.POSTS)]:
        assert street.count_near(kept, *thing) > 0.9 * street.count_near(everything, *thing)
    assert np.count_nonzero(kept[:, 2] < 0.05) > 0.98 * np.count_nonzero(everything[:, 2] < 0.05)
    assert np.percentile(np.abs(kept[:, 3] - 10 * kept[:, 2]), 99) < 0.1


@pytest.mark.parametrize(
    "flags",
    [
        "--poses lidar.tum",
        "--poses drive",
        "--poses drive --extrinsic drive",
        "--poses base.tum --extrinsic drive#base:lidar",
        "--poses base.tum --extrinsic mount.txt",
        "--poses base.tum --extrinsic mount.yaml",
    ],
)
def test_walls_are_sharp_wherever_the_mount_comes_from(run, flags):
    assert street.end_wall_error(run(f"{flags} --keep-moving")) < 0.02


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--poses base.tum --extrinsic forward", "a camera's mount"),
        ("--poses base.tum --extrinsic kalibr.yaml", "a camera's mount"),
        ("--poses base.tum --extrinsic drive#base:optical", "a camera's mount"),
        ("--poses base.tum --extrinsic drive", "drive#base_link:lidar"),
        ("--poses base.tum --extrinsic inverse.txt", "the inverse of --extrinsic"),
        ("--poses base.tum --extrinsic optical.txt", "contradict each other"),
        ("--poses lidar.tum --extrinsic optical.txt", "agree without --extrinsic"),
        ("--poses camera.tum", "seem to be a camera's"),
        ("--poses askew.tum", "contradict each other"),
        ("--extrinsic mount.txt", "Give --poses too"),
    ],
)
def test_a_wrong_mount_gives_no_map(run, capsys, flags, cause):
    assert run(flags) is None
    assert cause in capsys.readouterr().err


def test_a_slow_walker_goes_whole_and_a_wall_with_a_window_stays():
    rays = np.array([(1, y, z) for y in np.arange(-0.6, 0.6, 0.004) for z in np.arange(-0.3, 0.3, 0.004)])
    window = (np.abs(rays[:, 1] - 0.4) < 0.05) & (np.abs(rays[:, 2]) < 0.05)
    scans = []
    for index in range(8):
        walker = (np.abs(2 * rays[:, 1] - 0.04 * index) < 0.2) & (np.abs(rays[:, 2]) < 0.2)
        depths = np.where(walker, 2, np.where(window & (index > 0), 12, 6))
        scans.append(PlacedScan(200_000 * index, rays * depths[:, None], None, np.eye(4)))
    points = np.unique(np.concatenate([scan.points[::7] for scan in scans]), axis=0)
    kept = without_trails(points.copy(), scans)
    assert np.count_nonzero(points[:, 0] == 2) > 1000
    assert not np.any(kept[:, 0] == 2)
    assert np.count_nonzero(kept[:, 0] == 6) > 0.97 * np.count_nonzero(points[:, 0] == 6)


def test_scans_that_were_corrected_and_kept_their_times_are_not_corrected_twice(run, tmp_path):
    bag = BagWriter("mcap")
    for index, t_us in enumerate(street.T_US.tolist()):
        points, seconds, intensity = street.sweep(index, skewed=False)
        add_cloud(bag, t_us, (points, seconds + 0.05, intensity), "ouster")
    assert street.end_wall_error(run("--poses lidar.tum --keep-moving", bag.write(tmp_path / "corrected"))) < 0.02


@pytest.mark.parametrize("skewed", [False, True])
def test_numbered_scans_without_times_are_corrected_only_if_they_need_it(run, tmp_path, skewed):
    for index in range(street.SCANS):
        points, _, intensity = street.sweep(index, skewed)
        np.column_stack([points, intensity]).tofile(tmp_path / f"{index}.bin")
    np.savetxt(tmp_path / "kitti.txt", street.lidar_pose(street.T_US)[:, :3].reshape(-1, 12))
    assert street.end_wall_error(run(f"--poses {tmp_path / 'kitti.txt'} --keep-moving", tmp_path)) < 0.05


def test_without_poses_the_trajectory_is_found_from_a_start_at_speed(run, tmp_path, capsys):
    assert run("").shape[1] == 4
    assert "closes no loops" in capsys.readouterr().out
    found = read_poses(tmp_path / "map.tum")
    truth = street.lidar_pose(found.t_us)
    metres, radians = pose_distance(found.poses, invert(truth[0]) @ truth)
    assert len(found) == street.SCANS
    assert metres.max() < 0.005 * street.SPEED * 0.1 * (street.SCANS - 1)
    assert np.degrees(radians.max()) < 0.2


def test_scans_that_slam_has_already_placed_are_refused(run, tmp_path, capsys):
    bag = scan_bag()
    for _, _, cloud in bag.messages:
        cloud.header.frame_id = "camera_init"
    assert run("", bag.write(tmp_path / "registered")) is None
    assert "already placed" in capsys.readouterr().err


def test_poses_that_stand_still_while_the_scans_move_are_named(run, capsys):
    run("--poses still.tum")
    assert "contradict each other" in capsys.readouterr().out


def test_odometry_refuses_a_bare_corridor(run, tmp_path, capsys):
    assert run("", scan_bag(bare=True).write(tmp_path / "corridor")) is None
    assert "nothing fixes the position" in capsys.readouterr().err


def test_a_users_trajectory_is_not_replaced(run, tmp_path, capsys):
    (tmp_path / "map.tum").write_text("mine")
    assert run("") is None
    assert "map.tum" in capsys.readouterr().err
    assert (tmp_path / "map.tum").read_text() == "mine"


def test_memory_does_not_grow_with_the_drive(tmp_path, monkeypatch):
    monkeypatch.setattr(voxel_grid, "_MIN_PENDING", 50_000)
    t_us = street.START_US + 100_000 * np.arange(80)
    write_tum(tmp_path / "still.tum", Trajectory(t_us, np.tile(np.eye(4), (80, 1, 1))))
    peaks = []
    for count in (4, 10, 80):
        bag = BagWriter("sqlite")
        for stamp_us in t_us[:count].tolist():
            add_cloud(bag, stamp_us, street.sweep(0))
        path = bag.write(tmp_path / str(count))
        tracemalloc.start()
        build_map(read_scans(path), tmp_path / "still.tum")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]
