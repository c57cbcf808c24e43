"""The messages that the node publishes."""

from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from celloc.arrays import Array
from celloc.geometry.quaternions import matrix_quaternion
from celloc.localizer import Estimate

_UNKNOWN_VARIANCE = 1e6


def odometry(body: Estimate, map_frame: str, body_frame: str) -> Odometry:
    """From an estimate that `of_body` has made."""
    assert body.T_map_camera is not None and body.covariance is not None
    message = Odometry(header=_header(body.t_us, map_frame), child_frame_id=body_frame)
    _set_pose(message.pose.pose.position, message.pose.pose.orientation, body.T_map_camera)
    message.pose.covariance = body.covariance.ravel()
    if body.velocity is not None:
        _set_vector(message.twist.twist.linear, body.velocity[:3])
        _set_vector(message.twist.twist.angular, body.velocity[3:])
    # A filter would take zeros to mean that the twist is exact.
    unknown = _UNKNOWN_VARIANCE * np.eye(6)
    message.twist.covariance = (unknown if body.velocity_covariance is None else body.velocity_covariance).ravel()
    return message


def transform(t_us: int, parent: str, child: str, T_parent_child: Array) -> TFMessage:
    link = TransformStamped(header=_header(t_us, parent), child_frame_id=child)
    _set_pose(link.transform.translation, link.transform.rotation, T_parent_child)
    return TFMessage(transforms=[link])


def image(t_us: int, frame: str, picture: Array) -> Image:
    height, width, channels = picture.shape
    message = Image(header=_header(t_us, frame), height=height, width=width, encoding="bgr8", step=width * channels)
    message.data.frombytes(picture.tobytes())
    return message


def point_cloud(t_us: int, frame: str, points: Array) -> PointCloud2:
    rows = points.astype("<f4")
    fields = [
        PointField(name=axis, offset=index * rows.itemsize, datatype=PointField.FLOAT32, count=1)
        for index, axis in enumerate("xyz")
    ]
    message = PointCloud2(header=_header(t_us, frame), height=1, width=len(rows), fields=fields, is_dense=True)
    message.point_step = len(fields) * rows.itemsize
    message.row_step = rows.nbytes
    message.data.frombytes(rows.tobytes())
    return message


def _header(t_us: int, frame: str) -> Header:
    seconds, microseconds = divmod(int(t_us), 10**6)
    return Header(stamp=Time(sec=seconds, nanosec=1000 * microseconds), frame_id=frame)


def _set_pose(position: Any, orientation: Any, pose: Array) -> None:
    _set_vector(position, pose[:3, 3])
    orientation.x, orientation.y, orientation.z, orientation.w = matrix_quaternion(pose[:3, :3]).tolist()


def _set_vector(target: Any, values: Array) -> None:
    target.x, target.y, target.z = values.tolist()
