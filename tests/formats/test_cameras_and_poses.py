"""The same camera, poses and extrinsic read back from every format."""

import cv2
import numpy as np
import pytest
import yaml
from formats import writers
from formats.writers import CAMERA, CAMERA_TEXTS, EVENT_WRITERS, POSE_WRITERS, SIZE, T_LIDAR_CAMERA
from hypothesis import given
from hypothesis import strategies as st

from celloc import Camera, InputError, Trajectory, read_camera, read_events, read_extrinsic, read_poses
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.description import describe
from celloc.formats.poses.tum import write_tum

POINTS = np.random.default_rng(0).uniform([-1, -1, 2], [1, 1, 3], (20, 3))
TRAJECTORY = writers.make_trajectory(start_us=1_403_715_524_907_143)


def recording(path):
    path.parent.mkdir(exist_ok=True)
    EVENT_WRITERS["plain.h5"](path, writers.make_events(2000))
    return read_events(path)


@pytest.mark.parametrize("name", CAMERA_TEXTS)
def test_every_format_gives_the_same_camera(name, tmp_path):
    (tmp_path / name).write_text(CAMERA_TEXTS[name])
    camera = read_camera(tmp_path / name, recording(tmp_path / "events.h5"))
    assert (camera.width, camera.height) == SIZE
    assert np.allclose(camera.project(POINTS), CAMERA.project(POINTS), atol=1e-9)


@pytest.mark.parametrize(("lens", "count"), [("pinhole", 0), ("radtan", 4), ("radtan", 8), ("equidistant", 4)])
def test_a_written_camera_reads_back(lens, count, tmp_path):
    camera = Camera(64, 48, 50.1, 50.2, 31.5, 23.5, lens, tuple(1e-5 * np.arange(1, count + 1)))
    write_camera(tmp_path / "camera.yaml", camera)
    assert read_camera(tmp_path / "camera.yaml") == camera


def test_a_file_that_opencv_wrote(tmp_path):
    storage = cv2.FileStorage(str(path := tmp_path / "out.yaml"), cv2.FILE_STORAGE_WRITE)
    storage.write("cameraMatrix", np.array([[226.5, 0, 171.5], [0, 225.25, 131], [0, 0, 1]]))
    storage.write("distCoeffs", np.array([[-0.05, 0.01, -0.05, 0.02]]))
    storage.release()
    with pytest.raises(InputError, match="either of OpenCV's models"):
        read_camera(f"{path}#346x260")
    path.write_text(path.read_text() + "fisheye_model: 1\n")
    expected = Camera(*SIZE, *CAMERA.intrinsics, "equidistant", (-0.05, 0.01, -0.05, 0.02))
    assert read_camera(f"{path}#346x260") == expected


def test_opencvs_stereo_pair(tmp_path):
    matrices = {"M1": np.diag([50, 50, 1]), "M2": np.diag([60, 60, 1]), "D1": np.zeros(14), "D2": np.zeros(14)}
    (path := tmp_path / "intrinsics.yml").write_text(
        yaml.dump({key: value.tolist() for key, value in matrices.items()})
    )
    assert read_camera(f"{path}#2,64x48").fx == 60
    with pytest.raises(InputError, match="choices of camera: 1, 2"):
        read_camera(path)


def test_a_size_that_cannot_be_told_is_asked_for(tmp_path):
    (path := tmp_path / "calib.txt").write_text("900 900 1000 500 0 0 0 0 0")
    with pytest.raises(InputError, match="calib.txt#"):
        read_camera(path)
    assert read_camera(f"{path}#2000x1000").width == 2000 and "width" not in describe(path)


def test_events_pick_their_camera_of_a_pair(tmp_path):
    entry = yaml.safe_load(CAMERA_TEXTS["kalibr.yaml"])["cam0"]
    right = entry | {"intrinsics": [200, 200, 170, 130], "rostopic": "/davis/right/image_raw"}
    (path := tmp_path / "chain.yaml").write_text(
        yaml.dump({"cam0": entry | {"rostopic": "/davis/left/image"}, "cam1": right})
    )
    assert read_camera(path, recording(tmp_path / "right" / "events.h5")).fx == 200
    assert read_camera(path, recording(tmp_path / "run_left.h5")) == CAMERA == read_camera(path)
    with pytest.raises(InputError, match="cam0, cam1.*chain.yaml#cam0"):
        read_camera(path, unnamed := recording(tmp_path / "events.h5"))
    assert read_camera(f"{path}#cam1", unnamed).fx == 200
    with pytest.raises(InputError, match="events.h5.*not a calibration"):
        read_camera(None, unnamed)


@pytest.mark.parametrize("name", POSE_WRITERS)
def test_every_format_gives_the_same_poses(name, tmp_path):
    POSE_WRITERS[name](tmp_path / name, TRAJECTORY)
    found = read_poses(tmp_path / name)
    assert np.array_equal(found.t_us, TRAJECTORY.t_us) and np.allclose(found.poses, TRAJECTORY.poses, atol=1e-9)
    assert describe(tmp_path / name)["count"] == len(TRAJECTORY)


@given(st.lists(st.integers(-(10**15), 2 * 10**15), min_size=1, max_size=5))
def test_tum_keeps_every_microsecond_in_eight_plain_columns(tmp_path_factory, times):
    trajectory = Trajectory(np.sort(times), TRAJECTORY.poses[: len(times)])
    write_tum(path := tmp_path_factory.getbasetemp() / "poses.tum", trajectory)
    found, lines = read_poses(path), path.read_text().splitlines()
    assert np.array_equal(found.t_us, trajectory.t_us) and np.allclose(found.poses, trajectory.poses, atol=1e-8)
    assert "T_map_camera" in lines[0] and "qx qy qz qw" in lines[1]
    assert all(np.isfinite(np.array(line.split(" "), float)).sum() == 8 for line in lines[2:])


def test_times_in_another_unit_are_never_guessed(tmp_path):
    rows = writers.pose_rows(TRAJECTORY)
    rows[:, 0] = TRAJECTORY.t_us
    (path := tmp_path / "poses.tum").write_bytes(writers.table_bytes(rows[::-1]))
    with pytest.raises(InputError, match="#us"):
        read_poses(path)
    assert np.array_equal(read_poses(f"{path}#us").t_us, TRAJECTORY.t_us)


def test_kitti_times_can_be_named(tmp_path):
    writers.kitti(path := tmp_path / "00.txt", TRAJECTORY)
    (tmp_path / "times.txt").rename(tmp_path / "clock.txt")
    with pytest.raises(InputError, match="times.txt beside"):
        read_poses(path)
    assert describe(path)["count"] == len(TRAJECTORY)
    assert np.array_equal(read_poses(f"{path}#clock.txt").t_us, TRAJECTORY.t_us)
    (tmp_path / "clock.txt").write_text("0\n1\n")
    with pytest.raises(InputError, match="12 poses but 2 times"):
        read_poses(f"{path}#clock.txt")


def test_m3ed_poses_need_their_data_file_and_the_evo_file_is_refused(tmp_path):
    writers.m3ed_poses(tmp_path / "flight_pose_gt.h5", TRAJECTORY)
    assert np.allclose(read_extrinsic(tmp_path / "flight_data.h5"), T_LIDAR_CAMERA)
    (tmp_path / "flight_data.h5").unlink()
    with pytest.raises(InputError, match="flight_data.h5"):
        read_poses(tmp_path / "flight_pose_gt.h5")
    write_tum(tmp_path / "flight_pose_evo_gt.txt", TRAJECTORY)
    with pytest.raises(InputError, match="inverse rotation.*_pose_gt.h5"):
        read_poses(tmp_path / "flight_pose_evo_gt.txt")


EXTRINSICS = {
    "4x4.txt": writers.table_bytes(T_LIDAR_CAMERA).decode(),
    "3x4.csv": writers.table_bytes(T_LIDAR_CAMERA[:3], ",").decode(),
    "row.txt": writers.table_bytes(T_LIDAR_CAMERA.reshape(1, 16)).decode(),
    "kitti.txt": writers.table_bytes(T_LIDAR_CAMERA[:3].reshape(1, 12)).decode(),
    "printed.txt": str(T_LIDAR_CAMERA),
    "quaternion.txt": writers.table_bytes(
        writers.pose_rows(Trajectory(np.zeros(1), T_LIDAR_CAMERA[None]))[:, 1:]
    ).decode(),
    "kalibr.yaml": yaml.dump({"cam0": {"T_cam_imu": np.linalg.inv(T_LIDAR_CAMERA).tolist()}}),
    "mvsec.yaml": yaml.dump({"T_cam0_lidar": np.linalg.inv(T_LIDAR_CAMERA).tolist()}),
    "named.yaml": yaml.dump({"T_body_camera": T_LIDAR_CAMERA.tolist()}),
    "bare.json": str(T_LIDAR_CAMERA.tolist()),
}


@pytest.mark.parametrize("name", EXTRINSICS)
def test_every_format_gives_the_same_extrinsic(name, tmp_path):
    (tmp_path / name).write_text(EXTRINSICS[name])
    assert np.allclose(read_extrinsic(tmp_path / name), T_LIDAR_CAMERA, atol=1e-6)


def test_forward_looks_along_the_bodys_x():
    assert np.array_equal(read_extrinsic("forward") @ [0, 0, 1, 0], [1, 0, 0, 0])


def test_eurocs_nanoseconds_may_start_near_zero(tmp_path):
    simulated = writers.make_trajectory(start_us=5_000)
    writers.euroc(tmp_path / "data.csv", simulated)
    assert np.array_equal(read_poses(tmp_path / "data.csv").t_us, simulated.t_us)
