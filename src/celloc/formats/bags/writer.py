"""Writing a ROS 2 bag, with the messages that a robot's drivers would publish."""

from typing import Any

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.formats.scans.scan import Scan
from celloc.geometry.camera import Camera

_EVENT_PACKET = """std_msgs/Header header
uint32 height
uint32 width
uint64 seq
uint64 time_base
string encoding
bool is_bigendian
uint8[] events"""
_POINT_FIELDS = ("x", "y", "z", "intensity", "time")
_FLOAT32 = 7
_PLUMB_BOB_COEFFICIENTS = 5
_RATIONAL_COEFFICIENTS = 8


class Publisher:
    """Each method writes one message. A topic's messages must come in order of time."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[str, Any] = {}
        self._types = get_typestore(Stores.ROS2_HUMBLE)
        self._types.register(get_types_from_msg(_EVENT_PACKET, "event_camera_msgs/msg/EventPacket"))

    def events(self, topic: str, frame: str, events: Events, camera: Camera) -> None:
        """In the encoding "mono": for each event, its polarity, y, x and nanoseconds from the first, in 64 bits."""
        first_us = int(events.t_us[0])
        ns, x, y, on = (each.astype("<u8") for each in (1000 * (events.t_us - first_us), events.x, events.y, events.on))
        message = self._new(
            "event_camera_msgs/EventPacket",
            header=self._header(first_us, frame),
            height=camera.height,
            width=camera.width,
            seq=0,
            time_base=1000 * first_us,
            encoding="mono",
            is_bigendian=False,
            events=(on << 63 | y << 48 | x << 32 | ns).view(np.uint8),
        )
        self._write(topic, int(events.t_us[-1]), message)

    def camera_info(self, topic: str, frame: str, t_us: int, camera: Camera) -> None:
        model = "plumb_bob"
        count = _PLUMB_BOB_COEFFICIENTS
        if camera.lens == "equidistant":
            model = "equidistant"
            count = len(camera.distortion)
        elif len(camera.distortion) > _PLUMB_BOB_COEFFICIENTS:
            model = "rational_polynomial"
            count = max(len(camera.distortion), _RATIONAL_COEFFICIENTS)
        matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
        message = self._new(
            "sensor_msgs/CameraInfo",
            header=self._header(t_us, frame),
            height=camera.height,
            width=camera.width,
            distortion_model=model,
            d=np.pad(np.array(camera.distortion, np.float64), (0, count - len(camera.distortion))),
            k=matrix.ravel(),
            r=np.eye(3).ravel(),
            p=(matrix @ np.eye(3, 4)).ravel(),
            binning_x=0,
            binning_y=0,
            roi=self._new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
        )
        self._write(topic, t_us, message)

    def imu(self, topic: str, frame: str, t_us: int, gyro: Array, accel: Array) -> None:
        message = self._new(
            "sensor_msgs/Imu",
            header=self._header(t_us, frame),
            orientation=self._new("geometry_msgs/Quaternion", 0, 0, 0, 1),
            # A first entry of -1 says that there is no orientation; zeros, that a covariance is not known.
            orientation_covariance=-np.eye(1, 9)[0],
            angular_velocity=self._new("geometry_msgs/Vector3", *gyro),
            angular_velocity_covariance=np.zeros(9),
            linear_acceleration=self._new("geometry_msgs/Vector3", *accel),
            linear_acceleration_covariance=np.zeros(9),
        )
        self._write(topic, t_us, message)

    def scan(self, topic: str, frame: str, stamp_us: int, scan: Scan, received_us: int) -> None:
        """With Velodyne's fields for the intensity and the points' times."""
        rows = np.column_stack([scan.points, np.asarray(scan.intensity), np.asarray(scan.offsets_s)]).astype("<f4")
        fields = [
            self._new("sensor_msgs/PointField", name, rows.itemsize * column, _FLOAT32, 1)
            for column, name in enumerate(_POINT_FIELDS)
        ]
        message = self._new(
            "sensor_msgs/PointCloud2",
            header=self._header(stamp_us, frame),
            height=1,
            width=len(rows),
            fields=fields,
            is_bigendian=False,
            point_step=rows.itemsize * len(_POINT_FIELDS),
            row_step=rows.nbytes,
            data=rows.ravel().view(np.uint8),
            is_dense=True,
        )
        self._write(topic, received_us, message)

    def transforms(self, topic: str, stamp_us: int, links: dict[tuple[str, str], Array], received_us: int) -> None:
        """`links` gives `T_parent_child` for each pair of frames."""
        stamped = []
        for (parent, child), pose in links.items():
            translation = self._new("geometry_msgs/Vector3", *pose[:3, 3])
            rotation = self._new("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())
            transform = self._new("geometry_msgs/Transform", translation, rotation)
            stamped.append(
                self._new("geometry_msgs/TransformStamped", self._header(stamp_us, parent), child, transform)
            )
        self._write(topic, received_us, self._new("tf2_msgs/TFMessage", stamped))

    def _new(self, name: str, *values: Any, **fields: Any) -> Any:
        return self._types.types[name.replace("/", "/msg/")](*values, **fields)

    def _header(self, t_us: int, frame: str) -> Any:
        seconds, microseconds = divmod(int(t_us), 1_000_000)
        return self._new("std_msgs/Header", self._new("builtin_interfaces/Time", seconds, 1000 * microseconds), frame)

    def _write(self, topic: str, received_us: int, message: Any) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, message.__msgtype__, typestore=self._types)
        data = self._types.serialize_cdr(message, message.__msgtype__)
        self._writer.write(self._connections[topic], 1000 * int(received_us), data)
