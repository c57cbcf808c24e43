"""ROS's standard messages, as objects."""

from functools import cache
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.formats.bags.storage import Bag
from celloc.formats.parts import decoding
from celloc.formats.poses.checked import from_quaternions
from celloc.formats.times import microseconds

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
PATH = "nav_msgs/msg/Path"
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
POSE_TYPES = (
    ODOMETRY,
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
)
_NEAR_ZERO_NS = 60 * 10**9


def parsed(bag: Bag, topic: str, data: bytes) -> Any:
    types = _types(bag.is_ros1)
    with decoding("bag"):
        return (types.deserialize_ros1 if bag.is_ros1 else types.deserialize_cdr)(data, bag.topics[topic])


def first_message(bag: Bag, topic: str) -> Any:
    with decoding("bag"):
        return parsed(bag, topic, bag.messages(topic, most=1)[0][1])


def stamp_ns(message: Any) -> int:
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def true_times(stamps_ns: list[int], received_ns: list[int]) -> tuple[Array, Array]:
    """Which messages have a time, and those times in microseconds.

    A header says when its message was true. Only a publisher that never sets it leaves the times of arrival.
    """
    times = np.array(stamps_ns, np.int64)
    if len(times) > 1 and (times == times[0]).all():
        times = np.array(received_ns, np.int64)
    # A stamp of zero is one that was not set, unless the clock starts there.
    is_set = times != 0
    if not is_set.any() or times[is_set].min() < _NEAR_ZERO_NS:
        is_set[:] = True
    return is_set, microseconds(times[is_set], "ns")


def pose_numbers(message: Any) -> tuple[float, ...]:
    while hasattr(message, "pose"):
        message = message.pose
    if hasattr(message, "transform"):
        position = message.transform.translation
        turn = message.transform.rotation
    else:
        position = message.position
        turn = message.orientation
    return position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w


def poses_from(rows: Array | list[tuple[float, ...]]) -> Array:
    values = np.array(rows).reshape(-1, 7)
    return from_quaternions(values[:, :3], values[:, 3:])


def plain_frame(frame: str) -> str:
    """ROS 1 allowed a slash before a frame's name."""
    return frame.strip().lstrip("/")


def namespace(topic: str) -> str:
    return topic.rpartition("/")[0] + "/"


@cache
def _types(is_ros1: bool) -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name in TRANSFORMS:
        if name not in types.types:
            types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return types
