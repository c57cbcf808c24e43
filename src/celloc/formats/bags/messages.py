"""ROS's standard messages: poses and camera calibrations."""

from functools import cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.bags.storage import Bag
from celloc.formats.calibration.intrinsics import Intrinsics
from celloc.formats.parts import decoding
from celloc.formats.poses.checked import from_quaternions, trajectory_from
from celloc.formats.times import microseconds
from celloc.geometry.trajectory import Trajectory

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
ODOMETRY = "nav_msgs/msg/Odometry"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
POSE_TYPES = (
    ODOMETRY,
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
)


def parsed(bag: Bag, topic: str, data: bytes) -> Any:
    types = _types(bag.is_ros1)
    with decoding("bag"):
        return (types.deserialize_ros1 if bag.is_ros1 else types.deserialize_cdr)(data, bag.topics[topic])


def first_message(bag: Bag, topic: str) -> Any:
    with decoding("bag"):
        return parsed(bag, topic, bag.messages(topic, most=1)[0][1])


def read_poses(bag: Bag, topic: str) -> Trajectory:
    """At the times in their headers, which say when they were true; the bag's own say when they arrived."""
    times, rows = [], []
    for received_ns, data in bag.messages(topic, *bag.span_ns(topic)):
        message = parsed(bag, topic, data)
        times.append(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)
        rows.append((received_ns, pose_numbers(message)))
    # A publisher that never fills in its headers leaves only the times of arrival.
    t_ns = np.array(times if any(times) or len(times) == 1 else [received for received, _ in rows], np.int64)
    return trajectory_from(microseconds(t_ns, "ns"), poses_from([numbers for _, numbers in rows]))


def moving_frame(bag: Bag, topic: str) -> str:
    """Empty for the types of pose that do not name it."""
    return getattr(first_message(bag, topic), "child_frame_id", "").strip().lstrip("/")


def pose_numbers(message: Any) -> tuple[float, ...]:
    while hasattr(message, "pose"):
        message = message.pose
    if hasattr(message, "transform"):
        position, turn = message.transform.translation, message.transform.rotation
    else:
        position, turn = message.position, message.orientation
    return position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w


def poses_from(rows: list[tuple[float, ...]]) -> Array:
    values = np.array(rows).reshape(-1, 7)
    return from_quaternions(values[:, :3], values[:, 3:])


def read_calibration(bag: Bag, topic: str) -> Intrinsics:
    info = first_message(bag, topic)
    matrix, distortion = (info.K, info.D) if bag.is_ros1 else (info.k, info.d)
    if not matrix[0]:
        raise InputError(f"{topic} is that of a camera that was never calibrated. Give a calibration file (--camera).")
    return Intrinsics.of(matrix, info.distortion_model, distortion, (info.width, info.height))


@cache
def _types(is_ros1: bool) -> Typestore:
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if TRANSFORMS not in types.types:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    return types
