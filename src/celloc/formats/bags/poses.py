"""Topics of poses: one to a message, or a `Path` of many."""

from collections import deque

import numpy as np

from celloc.errors import InputError
from celloc.formats.bags import messages
from celloc.formats.bags.storage import Bag
from celloc.formats.poses.checked import trajectory_from
from celloc.formats.times import microseconds
from celloc.geometry.trajectory import Trajectory

_Timed = dict[int, tuple[float, ...]]


def read_poses(bag: Bag, topic: str) -> Trajectory:
    stamps = []
    arrivals = []
    rows = []
    for received_ns, data in bag.stream(topic):
        message = messages.parsed(bag, topic, data)
        stamps.append(messages.stamp_ns(message))
        arrivals.append(received_ns)
        rows.append(messages.pose_numbers(message))
    is_timed, t_us = messages.true_times(stamps, arrivals)
    return trajectory_from(t_us, messages.poses_from(np.array(rows)[is_timed]))


def moving_frame(bag: Bag, topic: str) -> str:
    """The frame whose poses these are, where the messages name it."""
    return messages.plain_frame(getattr(messages.first_message(bag, topic), "child_frame_id", ""))


def read_path(bag: Bag, topic: str) -> Trajectory:
    """Each time as the latest message has it, so after any loop closure."""
    first = _timed(bag, topic, bag.messages(topic, most=1)[0][1])
    poses = _timed(bag, topic, deque(bag.stream(topic), maxlen=1)[0][1])
    # Most publishers repeat the whole way in each message. Some send only the last stretch.
    if not (first and poses and min(poses) <= min(first)):
        poses = {}
        for _, data in bag.stream(topic):
            stretch = _timed(bag, topic, data)
            while stretch and poses and next(reversed(poses)) >= next(iter(stretch)):
                poses.popitem()
            poses |= stretch
    t_us = microseconds(np.array(list(poses), np.int64), "ns")
    return trajectory_from(t_us, messages.poses_from(list(poses.values())))


def _timed(bag: Bag, topic: str, data: bytes) -> _Timed:
    """In order of time."""
    stamped = messages.parsed(bag, topic, data).poses
    poses = {messages.stamp_ns(pose): messages.pose_numbers(pose) for pose in stamped}
    if len(stamped) > 2 * len(poses) or (len(stamped) > 1 and len(poses) == 1):
        raise InputError(
            f"The poses of {topic} have no times of their own, as in a planned path. Choose a topic of odometry, "
            "or two frames of /tf, as in '#map:base_link'."
        )
    return dict(sorted(poses.items()))
