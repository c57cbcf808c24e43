"""Bags as they are recorded."""

import struct

import numpy as np
import pytest
import yaml
from formats.bag_writers import EPOCH_US, BagWriter, shifted
from formats.writers import CAMERA, SIZE, START_US, T_LIDAR_CAMERA, make_events, make_trajectory, same_events

from celloc import Events, InputError, read_camera, read_events, read_extrinsic, read_poses
from celloc.formats.description import describe

EVENTS = make_events(4000, seconds=2.5)
ON_ROS_CLOCK = shifted(EVENTS)
STORAGES = ["ros1", "sqlite", "mcap"]


def assert_holds(path, expected=ON_ROS_CLOCK, tolerance_us=0):
    source = read_events(path)
    assert source.size == SIZE
    assert np.abs(np.subtract(source.span_us, expected.t_us[[0, -1]])).max() <= tolerance_us
    found = Events.concatenate(list(source.packets()))
    assert same_events(found, expected, tolerance_us)
    for end_us in found.t_us[[-1, len(found) // 2, 0]] + 7:
        assert same_events(read_events(path).window(end_us), found.between(end_us - 100_000, end_us))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("encoding", ["evt3", "libcaer_cmp", "libcaer", "mono"])
def test_every_encoding_gives_the_same_events(storage, encoding, tmp_path):
    assert_holds(BagWriter(storage).add_events(EVENTS, encoding).write(tmp_path / "a.bag"))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("stamp", [lambda t: t + 9000, lambda t: t - 300_000], ids=["late", "early"])
def test_arrays_keep_their_own_ros_times(storage, stamp, tmp_path):
    assert_holds(BagWriter(storage).add_events(ON_ROS_CLOCK, "array", ros_time=stamp).write(tmp_path / "a.bag"))


def test_arrays_on_the_sensors_clock_are_moved(tmp_path):
    assert_holds(BagWriter("ros1").add_events(EVENTS, "array").write(tmp_path / "a.bag"))


@pytest.mark.parametrize("encoding", ["evt3", "libcaer"])
def test_drift_is_followed_through_delays_and_wraps(encoding, tmp_path):
    events, rng = make_events(8000, seconds=40, start_us=(1 << 31) - 20_000_000), np.random.default_rng(1)

    def true_time(t_us):
        return EPOCH_US + t_us + (t_us - events.t_us[0]) // 2000

    arrivals = [0]

    def arrival(t_us):
        delay_us = int(rng.exponential(1500)) + 80_000 * (rng.random() < 0.02)
        arrivals.append(max(int(true_time(t_us)) + delay_us, arrivals[-1] + 20))
        return arrivals[-1]

    path = BagWriter("ros1").add_events(events, encoding, ros_time=arrival, step_us=20_000).write(tmp_path / "a.bag")
    found = Events.concatenate(list(read_events(path).packets()))
    # The clocks part by 20 ms over this recording.
    assert len(found) == len(events) and np.abs(found.t_us - true_time(events.t_us)).max() < 1000


def test_a_libcaer_stamp_comes_after_the_packets_events(tmp_path):
    bag = BagWriter("sqlite").add_events(EVENTS, "libcaer_cmp", ros_time=lambda t: t + EPOCH_US + 10_000)
    bag.messages = [
        (m.header.stamp.sec * 10**6 + m.header.stamp.nanosec // 1000 + 150, t, m) for _, t, m in bag.messages
    ]
    assert_holds(bag.write(tmp_path / "a"), tolerance_us=1500)


def test_a_recorded_replay_with_a_pause(tmp_path):
    events = Events.concatenate([EVENTS[:2000], shifted(EVENTS[2000:], 3_000_000)])
    bag = BagWriter("sqlite").add_events(events, "evt3")
    bag.messages = [(EPOCH_US + 10**13 + (time - EPOCH_US) // 3, *rest) for time, *rest in bag.messages]
    assert_holds(bag.write(tmp_path / "a"), shifted(events))


@pytest.mark.parametrize("storage", STORAGES)
def test_a_split_bag_is_one_recording(storage, tmp_path):
    bag, folder = BagWriter(storage).add_events(EVENTS, "evt3"), tmp_path / "drive? 100%"
    folder.mkdir()
    for index, part in ((9, slice(0, 77)), (10, slice(77, 150)), (11, slice(150, None))):
        written = bag.write(tmp_path / f"drive_{index}.bag", part)
        file = written if written.is_file() else next(written.glob("drive*"))
        file.rename(folder / file.name)
    assert_holds(folder)
    names = sorted(file.name for file in folder.iterdir())
    (folder / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": {"relative_file_paths": names}}))
    assert_holds(folder / "metadata.yaml")
    (folder / names[0]).unlink()
    with pytest.raises(InputError, match="drive_10.*is missing"):
        read_events(folder)


def test_two_copies_in_a_folder_are_refused(tmp_path):
    for name in ("a.bag", "b.bag"):
        BagWriter("ros1").add_events(EVENTS, "mono").write(tmp_path / name)
    with pytest.raises(InputError, match="Several bags"):
        read_events(tmp_path)


@pytest.mark.parametrize(("storage", "compression"), [("sqlite", "FILE"), ("sqlite", "MESSAGE"), ("mcap", "STORAGE")])
def test_compressed_bags(storage, compression, tmp_path):
    assert_holds(BagWriter(storage).add_events(EVENTS, "mono").write(tmp_path / "a", compression=compression))


def test_mcap_without_chunks_or_index(tmp_path):
    data = (BagWriter("mcap").add_events(EVENTS, "evt3").write(tmp_path / "a") / "a.mcap").read_bytes()
    chunk = 8 + 9 + struct.unpack_from("<Q", data, 9)[0]
    records = data[chunk + 9 + 40 : chunk + 9 + struct.unpack_from("<Q", data, chunk + 1)[0]]
    ending = struct.pack("<BQI", 15, 4, 0) + struct.pack("<BQQQI", 2, 20, 0, 0, 0) + data[:8]
    (tmp_path / "fastwrite.mcap").write_bytes(data[:chunk] + records + ending)
    assert_holds(tmp_path / "fastwrite.mcap")


@pytest.mark.parametrize("storage", STORAGES)
def test_a_robots_bag(storage, tmp_path):
    trajectory, right = make_trajectory(start_us=EPOCH_US + START_US), CAMERA.cropped(2, 2, *SIZE)
    T_base_lidar, T_base_mount = trajectory.poses[:2]
    bag = BagWriter(storage).add_events(EVENTS[:300], "evt3", "/left/events").add_camera("/left/camera_info")
    bag.add_events(EVENTS[:500], "mono", "/right/events").add_camera("/right/camera_info", right)
    bag.add_poses(trajectory).add_poses(trajectory, "/pose", "geometry_msgs/PoseStamped")
    bag.add_poses(trajectory, "/amcl", "geometry_msgs/PoseWithCovarianceStamped")
    bag.add_link("/base", "lidar", T_base_lidar).add_link("base", "camera", T_base_mount)
    bag.add_link("camera", "camera_optical", np.linalg.inv(T_base_mount) @ T_base_lidar @ T_LIDAR_CAMERA)
    path = bag.write(tmp_path / "a.bag")

    with pytest.raises(InputError, match="/left/events, /right/events"):
        read_events(path)
    assert read_camera(events=read_events(f"{path}#/right/events")) == right
    assert read_camera(events=read_events(f"{path}#left")) == CAMERA
    with pytest.raises(InputError, match="/amcl, /odom, /pose"):
        read_poses(path)
    for topic in ("/odom", "pose", "amcl"):
        found = read_poses(f"{path}#{topic}")
        assert np.array_equal(found.t_us, trajectory.t_us) and np.allclose(found.poses, trajectory.poses)
    assert np.allclose(read_extrinsic(path), T_LIDAR_CAMERA)
    assert np.allclose(read_extrinsic(f"{path}#base:camera"), T_base_mount)
    with pytest.raises(InputError, match="no frame 'imu'.*base, camera, camera_optical, lidar"):
        read_extrinsic(f"{path}#imu:camera")
    facts = describe(f"{path}#/right/events")
    assert (facts["count"], facts["cx"]) == (500, right.cx)
    assert {"/odom", "/left/events", "lidar:camera_optical"} <= {part["name"] for part in facts["parts"]}


def test_a_frame_cameras_calibration_is_not_taken_for_the_event_cameras(tmp_path):
    bag = BagWriter("ros1").add_events(EVENTS[:300], "evt3").add_camera("/rgb/camera_info").add_image("/rgb/image")
    with pytest.raises(InputError, match="frame camera"):
        read_camera(events=read_events(bag.write(tmp_path / "a.bag")))


def test_an_unknown_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="'trigger'.*evt3"):
        read_events(BagWriter("ros1").add_events(EVENTS[:300], "trigger").write(tmp_path / "a.bag"))
