"""Bags, serialized by rosbags from the messages' definitions."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
from formats.writers import CAMERA, SIZE, evt3_words, packed_words, rows_of, word_bytes
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from celloc import Events

EPOCH_US = 1_700_000_000_000_000
_IMAGE = "std_msgs/Header header\nuint32 height\nuint32 width\n"
_DEFINITIONS = {
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity",
    "dvs_msgs/msg/EventArray": _IMAGE + "dvs_msgs/Event[] events",
    "event_camera_msgs/msg/EventPacket": _IMAGE
    + "uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events",
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
}


@cache
def _types(is_ros1):
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name, definition in _DEFINITIONS.items():
        if name not in types.types:
            types.register(get_types_from_msg(definition, name))
    return types


class BagWriter:
    """Collects messages; `write` saves them as "ros1", "sqlite" or "mcap"."""

    def __init__(self, storage):
        self.storage, self.is_ros1, self.messages = storage, storage == "ros1", []
        self.types = _types(self.is_ros1)

    def new(self, name, *values, **fields):
        return self.types.types[name.replace("/", "/msg/")](*values, **fields)

    def time(self, t_us):
        return self.new("builtin_interfaces/Time", int(t_us) // 10**6, int(t_us) % 10**6 * 1000)

    def header(self, t_us, frame="camera"):
        return self.new("std_msgs/Header", *[0] * self.is_ros1, self.time(t_us), frame)

    def add_events(self, events, encoding, topic="/cam/events", ros_time=lambda t: t + EPOCH_US, step_us=10_000):
        """`ros_time` gives a packet's stamp from the sensor's time of its first event."""
        words, received_us = evt3_words(events) if encoding == "evt3" else None, 0
        cuts = np.searchsorted(events.t_us, np.arange(events.t_us[0], events.t_us[-1] + step_us + 1, step_us))
        for first, end in zip(cuts[:-1], cuts[1:], strict=True):
            if not len(part := events[first:end]):
                continue
            start, stamp = int(part.t_us[0]), ros_time(int(part.t_us[0]))
            image = (self.header(stamp), SIZE[1], SIZE[0])
            if encoding == "array":
                rows = [self.new("dvs_msgs/Event", x, y, self.time(t), bool(on)) for t, x, y, on in rows_of(part)]
                message = self.new("dvs_msgs/EventArray", *image, rows)
            else:
                base_ns, data = (0, word_bytes(words[first:end])) if words else _payload(part, encoding)
                fields = (0, base_ns, encoding, False, np.frombuffer(data, np.uint8))
                message = self.new("event_camera_msgs/EventPacket", *image, *fields)
            received_us = max(stamp + int(part.t_us[-1]) - start + 200, received_us + 1)
            self.messages.append((received_us, topic, message))
        return self

    def add_poses(self, trajectory, topic="/odom", kind="nav_msgs/Odometry"):
        for t_us, matrix in zip(trajectory.t_us.tolist(), trajectory.poses, strict=True):
            pose = self._pose(matrix)
            uncertain = self.new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
            still = self.new("geometry_msgs/Twist", *[self.new("geometry_msgs/Vector3", 0, 0, 0)] * 2)
            fields = {
                "nav_msgs/Odometry": [
                    "lidar",
                    uncertain,
                    self.new("geometry_msgs/TwistWithCovariance", still, np.zeros(36)),
                ],
                "geometry_msgs/PoseStamped": [pose],
                "geometry_msgs/PoseWithCovarianceStamped": [uncertain],
            }[kind]
            self.messages.append((t_us + 70_000, topic, self.new(kind, self.header(t_us, "map"), *fields)))
        return self

    def add_camera(self, topic="/cam/camera_info", camera=CAMERA):
        matrix = np.array([camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1], float)
        lens = ("plumb_bob", np.array(camera.distortion), matrix, np.eye(3).ravel(), np.zeros(12), 0, 0)
        region = self.new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        message = self.new("sensor_msgs/CameraInfo", self.header(EPOCH_US), camera.height, camera.width, *lens, region)
        self.messages.append((EPOCH_US, topic, message))
        return self

    def add_image(self, topic):
        message = self.new("sensor_msgs/CompressedImage", self.header(EPOCH_US), "png", np.zeros(1, np.uint8))
        self.messages.append((EPOCH_US, topic, message))
        return self

    def add_link(self, parent, child, matrix, t_us=None):
        """On /tf if it has a time, and else on /tf_static."""
        transform = self.new(
            "geometry_msgs/Transform", self.new("geometry_msgs/Vector3", *matrix[:3, 3]), self._turn(matrix)
        )
        link = self.new("geometry_msgs/TransformStamped", self.header(t_us or 0, parent), child, transform)
        received_us, topic = (t_us + 30_000, "/tf") if t_us else (EPOCH_US, "/tf_static")
        self.messages.append((received_us, topic, self.new("tf2_msgs/TFMessage", [link])))
        return self

    def add_path(self, t_us, matrices, topic="/path"):
        poses = [
            self.new("geometry_msgs/PoseStamped", self.header(time, "map"), self._pose(matrix))
            for time, matrix in zip(t_us, matrices, strict=True)
        ]
        self.messages.append((int(t_us[-1]), topic, self.new("nav_msgs/Path", self.header(t_us[-1], "map"), poses)))
        return self

    def add_imu(self, imu, topic, frame="imu", late_us=900):
        unknown = np.zeros(9)
        for t_us, *vectors in zip(imu.t_us.tolist(), imu.gyro, imu.accel, strict=True):
            gyro, accel = (self.new("geometry_msgs/Vector3", *vector) for vector in vectors)
            fields = (self._turn(np.eye(4)), unknown, gyro, unknown, accel, unknown)
            self.messages.append(
                (t_us + late_us, topic, self.new("sensor_msgs/Imu", self.header(t_us, frame), *fields))
            )
        return self

    def write(self, path, part=slice(None), compression=None):
        if self.is_ros1:
            writer = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin.MCAP if self.storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
            writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        serialize, connections = self.types.serialize_ros1 if self.is_ros1 else self.types.serialize_cdr, {}
        with writer:
            for received_us, topic, message in sorted(self.messages, key=lambda entry: entry[0])[part]:
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=self.types)
                writer.write(connections[topic], received_us * 1000, serialize(message, message.__msgtype__))
        for database in path.glob("*.db3"):
            # ROS 2 Humble stores no definitions.
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("DROP TABLE message_definitions")
        return path

    def _pose(self, matrix):
        return self.new("geometry_msgs/Pose", self.new("geometry_msgs/Point", *matrix[:3, 3]), self._turn(matrix))

    def _turn(self, matrix):
        return self.new("geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat())


def shifted(events, offset_us=EPOCH_US):
    return Events(events.t_us + offset_us, events.x, events.y, events.on)


def _payload(events, encoding):
    start = int(events.t_us[0])
    t, x, y, on = (column.astype(np.uint64) for column in (events.t_us, events.x, events.y, events.on))
    if encoding == "libcaer_cmp":
        return start * 1000, word_bytes(packed_words(shifted(events, -start), range(6), vector_along_x=False))
    if encoding == "libcaer":
        return (start >> 31 << 31) * 1000, ((t & 0x7FFFFFFF) << 32 | x << 17 | y << 2 | on << 1 | 1).tobytes()
    return start * 1000, (on << 63 | y << 48 | x << 32 | (t - start) * 1000).tobytes()
