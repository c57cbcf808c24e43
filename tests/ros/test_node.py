"""`celloc ros` on real rclpy, fed by a second process, in a network namespace that has only loopback."""

import os
import pickle
import re
import shlex
import struct
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from formats.bag_writers import BagWriter

import celloc
from celloc.formats.bags.messages import pose_numbers, poses_from, stamp_ns
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.clouds.ply import write_ply
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, moved, offset_pose, pose_distance
from celloc.geometry.quaternions import matrix_quaternion
from celloc.simulator.imu import simulate_imu
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario

ROS = Path(os.environ.get("CELLOC_ROS") or Path(__file__).parents[2] / ".venv-ros")
SHARE = Path(celloc.__file__).with_name("ros")
pytestmark = pytest.mark.skipif(not (ROS.exists() or "CELLOC_ROS" in os.environ), reason="needs `make ros`")

START_US, SECONDS = 1_700_000_000_000_000, 2.5
PACKET_US = 5000
END_US = START_US + round(SECONDS * 1e6)
T_BASE_MOUNT = offset_pose(np.array([1.2, 0.3, 1.0, 0.0, 0.05, 0.2]))
T_BASE_CAMERA = T_BASE_MOUNT @ T_BODY_FORWARD_CAMERA
T_BASE_IMU = offset_pose(np.array([0.2, 0.0, 0.3, np.pi, 0.0, 1.0]))
T_MAP_ODOM = offset_pose(np.array([30.0, -12.0, 0.5, 0.0, 0.0, 1.0]))


@pytest.fixture(scope="module")
def drive():
    camera = DEFAULT_CAMERA.resized(400, 300)
    return Recording(Scenario("street", seed=3, seconds=SECONDS, camera=camera, start_us=START_US))


@pytest.fixture(scope="module")
def folder(drive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ros")
    write_ply(folder / "map.ply", drive.cloud)
    write_camera(folder / "camera.yaml", drive.camera)
    return folder


class Playlist(BagWriter):
    def __init__(self):
        super().__init__("sqlite")
        self.serialized = []

    def add_packets(self, drive, topic, as_array):
        """Serialized here, with NumPy: the bag writer makes an object of each event."""
        for end_us in range(START_US + PACKET_US, END_US + 1, PACKET_US):
            if not len(events := drive.events.between(end_us - PACKET_US, end_us)):
                continue
            first_us = int(events.t_us[0])
            image = (self.header(first_us, "camera"), drive.camera.height, drive.camera.width)
            if as_array:
                empty = self.new("dvs_msgs/EventArray", *image, [])
                rows = np.zeros(len(events), "<u2, <u2, <u2, <i4, <u4, <u2")
                rows["f0"], rows["f1"], rows["f5"] = events.x, events.y, events.on
                rows["f3"], rows["f4"] = np.divmod(events.t_us * 1000, 10**9)
                body = rows.tobytes()
                data = self.cdr(empty)[:-4] + struct.pack("<I", len(events)) + body[:4] + body[6:-1]
                self.serialized.append((end_us, topic, empty.__msgtype__, data))
            else:
                pixels = events.x.astype(np.uint32) | (events.y | events.on << np.uint32(15)).astype(np.uint32) << 16
                words = np.column_stack([1000 * (events.t_us - first_us), pixels]).astype("<u4")
                fields = (0, 1000 * (first_us - START_US), "mono", False, words.view(np.uint8).ravel())
                self.messages.append((end_us, topic, self.new("event_camera_msgs/EventPacket", *image, *fields)))

    def add_pose(self, t_us, topic, frame, pose, child=None):
        uncertain = self.new("geometry_msgs/PoseWithCovariance", self._pose(np.eye(4)), np.zeros(36))
        uncertain.pose.position = self.new("geometry_msgs/Point", *pose[:3, 3])
        uncertain.pose.orientation = self._turn(pose)
        if child is None:
            message = self.new("geometry_msgs/PoseWithCovarianceStamped", self.header(t_us, frame), uncertain)
        else:
            still = self.new("geometry_msgs/Twist", *[self.new("geometry_msgs/Vector3", 0, 0, 0)] * 2)
            twist = self.new("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
            message = self.new("nav_msgs/Odometry", self.header(t_us, frame), child, uncertain, twist)
        self.messages.append((t_us, topic, message))

    def at_start(self, topic=None):
        """Move the last message to before the events."""
        _, usual_topic, message = self.messages.pop()
        self.messages.append((START_US - 200_000, topic or usual_topic, message))

    def cdr(self, message):
        return bytes(self.types.serialize_cdr(message, message.__msgtype__))

    def play(self, folder, node_arguments):
        """What the node published on each topic, as (simulated time of arrival, message)."""
        rows = self.serialized + [(t, topic, each.__msgtype__, self.cdr(each)) for t, topic, each in self.messages]
        (folder / "play.pickle").write_bytes(pickle.dumps(sorted(rows, key=lambda row: row[0])))
        python = ROS / "bin" / "python"
        isolated = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c"]
        prepare = 'ip link set lo up && mount -t tmpfs tmpfs /dev/shm && exec "$@"'
        replay = [python, Path(__file__).with_name("replay.py"), "play.pickle", "heard.pickle"]
        celloc_paths = [str(SHARE.parents[1]), *(path for path in sys.path if path.endswith("site-packages"))]
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(celloc_paths),
            "AMENT_PREFIX_PATH": str(ROS),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_STATIC_PEERS": "",
            "ROS_HOME": str(folder),
        }
        command = [*isolated, prepare, "sh", *replay, python, "-m", "celloc", *node_arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True)
        heard = defaultdict(list)
        for t_us, topic, type_name, data in pickle.loads((folder / "heard.pickle").read_bytes()):
            heard[topic].append((t_us, self.types.deserialize_cdr(data, type_name)))
        return heard


def launched(**arguments):
    """The arguments that the launch file gives to `celloc`."""
    launch = ElementTree.parse(SHARE / "celloc.launch.xml").getroot()
    values = {each.get("name"): each.get("default") for each in launch.iter("arg")} | arguments
    command = re.sub(
        r"\$\(var (\w+)\)", lambda name: shlex.quote(values[name[1]]), launch.find("executable").get("cmd")
    )
    return shlex.split(command)[1:]


def typed(pose):
    return " ".join(map(str, [*pose[:3, 3], *matrix_quaternion(pose[:3, :3])]))


def times_and_poses(messages):
    return np.array([stamp_ns(each) // 1000 for each in messages]), poses_from(list(map(pose_numbers, messages)))


def states(heard):
    return [(t_us, each.status[0].level, each.status[0].message) for t_us, each in heard["/diagnostics"]]


@pytest.fixture(scope="module")
def on_a_robot(drive, folder):
    """Through the launch file: packets on the sensor's clock, a calibration, a rig, an IMU and wheels. Then silence."""
    playlist, truth = Playlist(), drive.truth
    links = [("base_link", "camera", T_BASE_MOUNT), ("camera", "camera_optical", T_BODY_FORWARD_CAMERA)]
    for link in [*links, ("base_link", "imu", T_BASE_IMU)]:
        playlist.add_link(*link).at_start()
    playlist.add_camera("/left/camera_info", drive.camera).at_start()
    playlist.add_packets(drive, "/left/events", as_array=False)
    imu = simulate_imu(truth, np.random.default_rng(0), T_imu_camera=invert(T_BASE_IMU) @ T_BASE_CAMERA)
    playlist.add_imu(imu, "/imu")
    for t_us in range(START_US, END_US, 20_000):
        playlist.add_pose(
            t_us, "/odom", "odom", invert(T_MAP_ODOM) @ truth.at(t_us) @ invert(T_BASE_CAMERA), "base_link"
        )
    broken = np.eye(4)
    broken[0, 3] = np.nan
    playlist.add_pose(END_US + 1, "/odom", "odom", broken, "base_link")
    for t_us in range(END_US, END_US + 8_000_000, 250_000):
        playlist.add_camera("/left/camera_info", drive.camera)
        playlist.messages[-1] = (t_us, *playlist.messages[-1][1:])
    guess = moved(truth.at(START_US + 100_000), np.array([0.2, -0.2, 0.1, 0.02, 0.0, -0.03]))
    topics = {"events": "/left/events", "camera_info": "/left/camera_info"}
    return playlist.play(folder, launched(map="map.ply", init=typed(guess), use_sim_time="true", **topics))


def test_it_tracks_the_robots_base_with_its_twist_and_covariances(on_a_robot, drive):
    messages = [each for _, each in on_a_robot["/celloc/odometry"] if stamp_ns(each) // 1000 < END_US - 10_000]
    assert {(each.header.frame_id, each.child_frame_id) for each in messages} == {("map", "base_link")}
    t_us, poses = times_and_poses(messages)
    assert len(t_us) > 0.5 * 50 * SECONDS
    true, later = (drive.truth.at(t) @ invert(T_BASE_CAMERA) for t in (t_us, t_us + 10_000))
    metres, radians = pose_distance(true, poses)
    assert metres.max() < 0.3
    assert np.degrees(radians).max() < 1

    sigmas = np.sqrt([np.trace(each.pose.covariance.reshape(6, 6)[:3, :3]) for each in messages])
    assert (metres < 3 * sigmas).all()
    assert sigmas.max() < 0.3
    true_velocities = (invert(true) @ later)[:, :3, 3] / 0.01
    velocities = [
        [each.twist.twist.linear.x, each.twist.twist.linear.y, each.twist.twist.linear.z] for each in messages
    ]
    assert np.median(np.linalg.norm(velocities - true_velocities, axis=1)) < 0.3
    assert all(0 < each.twist.covariance[0] < 4 for each in messages)


def test_it_corrects_the_odometry_frame(on_a_robot, drive):
    links = [link for _, each in on_a_robot["/tf"] for link in each.transforms]
    assert {(each.header.frame_id, each.child_frame_id) for each in links} == {("map", "odom")}
    t_us, T_map_odom = times_and_poses(links)
    assert (np.diff(t_us) > 0).all()
    true = drive.truth.at(np.minimum(t_us, END_US))
    assert pose_distance(T_map_odom @ invert(T_MAP_ODOM) @ true, true)[0].max() < 0.3


def test_diagnostics_say_what_is_awaited_what_is_broken_and_when_the_pose_is_lost(on_a_robot):
    said = states(on_a_robot)
    assert "no calibration on /left/camera_info" in said[0][2]
    assert (0, "ok") in [(level, text) for _, level, text in said]
    assert any("/odom: " in text and "NaN" in text for *_, text in said)
    _, last_level, last_text = said[-1]
    assert (last_level, last_text.partition(":")[0]) == (2, "lost")
    for topic in ("/celloc/odometry", "/tf"):
        assert on_a_robot[topic][-1][0] < END_US + 3_000_000


def test_rviz_gets_the_topics_of_its_layout(on_a_robot, drive):
    layout = yaml.safe_load((SHARE / "celloc.rviz").read_text())["Visualization Manager"]
    assert all(on_a_robot[each["Topic"]["Value"]] for each in layout["Displays"] if "Topic" in each)
    cloud, overlay = on_a_robot["/celloc/map"][0][1], on_a_robot["/celloc/overlay"][1][1]
    assert cloud.header.frame_id == layout["Global Options"]["Fixed Frame"]
    points = cloud.data.view("<f4").reshape(cloud.width, 3)
    np.testing.assert_allclose([points.min(axis=0), points.max(axis=0)], drive.point_map.bounds, atol=1)
    assert overlay.header.frame_id == "camera_optical"
    assert overlay.data.reshape(overlay.height, overlay.width, 3).std() > 20


def test_a_bare_camera_publishes_nothing_from_a_wrong_start_until_it_is_given_its_pose(drive, folder):
    playlist, given_us = Playlist(), START_US + 700_000
    playlist.add_packets(drive, "/events", as_array=True)
    playlist.add_pose(given_us, "/initialpose", "map", drive.truth.at(given_us))
    wrong = drive.truth.at(START_US + 100_000) @ offset_pose(np.array([0, 0, 25, 0, 2.0, 0]))
    flags = ["--map", "map.ply", "--camera", "camera.yaml", "--init", typed(wrong), "--rate", "100"]
    heard = playlist.play(folder, ["ros", *flags, "--ros-args", "-p", "use_sim_time:=true"])

    links = [link for _, each in heard["/tf"] for link in each.transforms]
    for messages in ([each for _, each in heard["/celloc/odometry"]], links):
        assert {(each.header.frame_id, each.child_frame_id) for each in messages} == {("map", "camera")}
        t_us, poses = times_and_poses(messages)
        assert t_us[0] >= given_us
        assert len(t_us) > 50
        assert pose_distance(drive.truth.at(t_us), poses)[0].max() < 0.3
    assert all(level > 0 and ": " in text for t_us, level, text in states(heard) if t_us < given_us)
