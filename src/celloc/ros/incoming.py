"""What the node's smaller inputs mean."""

from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.bags.messages import plain_frame, pose_numbers, poses_from, stamp_ns
from celloc.formats.times import from_nanoseconds
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.ros.live_track import Start

# A click on a map is rarely better, whatever RViz's fixed covariance says.
_LEAST_CLICK_METRES = 3.0
_NOT_MEASURED = -1


def time_of(message: Any, received_us: int) -> int:
    return int(from_nanoseconds(stamp_ns(message))) or received_us


def pose_of(message: Any) -> Array:
    try:
        return poses_from([pose_numbers(message)])[0]
    except InputError as error:
        raise InputError("Its pose has a NaN, or a quaternion whose length is not 1. Check its publisher.") from error


def imu_readings(message: Any) -> tuple[list[float], list[float]]:
    if _NOT_MEASURED in (message.angular_velocity_covariance[0], message.linear_acceleration_covariance[0]):
        raise InputError("It lacks the rates or the accelerations. Give a topic with both.")
    gyro = message.angular_velocity
    accel = message.linear_acceleration
    return [gyro.x, gyro.y, gyro.z], [accel.x, accel.y, accel.z]


def start_from(message: Any, map_frame: str, T_body_camera: Array) -> Start:
    """From the body's pose. RViz's 2D pose has no height, so there the search finds the rest."""
    if plain_frame(message.header.frame_id) not in (map_frame, ""):
        raise InputError(f"It is in the frame {message.header.frame_id!r}. Set RViz's fixed frame to {map_frame!r}.")
    T_map_body = pose_of(message)
    is_level = np.allclose(T_map_body[:3, 2], [0, 0, 1])
    if is_level and np.allclose(T_body_camera[:3, :3], np.eye(3)):
        # Only the camera's own frame is known, and a level pose means one that looks ahead.
        T_body_camera = T_BODY_FORWARD_CAMERA
    T_map_camera = T_map_body @ T_body_camera

    variances = np.nan_to_num(np.diag(np.reshape(message.pose.covariance, (6, 6)))).clip(0, 1e12)
    uniform_bounds = np.sqrt(3 * variances)
    metres = max(DEFAULT_INIT_ERROR[0], float(uniform_bounds[:3].max()))
    degrees = float(np.clip(np.degrees(uniform_bounds[3:].max()), DEFAULT_INIT_ERROR[1], 180))
    if is_level and T_map_body[2, 3] == 0:
        return Start(T_map_camera[:2, 3], (max(metres, _LEAST_CLICK_METRES), degrees))
    return Start(T_map_camera, (metres, degrees))
