"""`celloc ros`."""

import sys
from importlib.util import find_spec
from typing import Annotated

import tyro

from celloc.errors import InputError
from celloc.ros.settings import RosSettings

_ROS_PACKAGES = ("rclpy", "diagnostic_msgs", "nav_msgs", "sensor_msgs", "tf2_msgs")


def run(
    settings: Annotated[RosSettings, tyro.conf.arg(name="")], ros_args: tyro.conf.Positional[tuple[str, ...]] = ()
) -> None:
    """Track the camera live, as a ROS 2 node, until Ctrl-C.

    It reads events, camera_info, imu, odom and initialpose. It publishes trusted poses to ~/odometry and /tf, and its
    state to /diagnostics.

    Example: celloc ros --map map.pcd --init "2 0.5 1.2 90" --ros-args -r events:=/event_camera/events

    Args:
        ros_args: From --ros-args on, everything goes to ROS.
    """
    if missing := [name for name in _ROS_PACKAGES if not find_spec(name)]:
        raise InputError(
            f"{', '.join(missing)} cannot be imported by {sys.executable}. Source ROS 2's setup.bash, and install "
            "celloc with the Python that ROS uses."
        )
    from celloc.ros.inputs import read_inputs
    from celloc.ros.node import spin

    spin(read_inputs(settings), ros_args)
