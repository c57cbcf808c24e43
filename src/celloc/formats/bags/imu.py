"""A topic of `sensor_msgs/Imu`."""

from dataclasses import replace
from typing import cast

import numpy as np

from celloc.arrays import Array
from celloc.events.source import EventSource
from celloc.formats.bags import messages
from celloc.formats.bags.events import BagRecording
from celloc.formats.bags.fields import Fields
from celloc.formats.bags.frames import event_cameras, frame_tree
from celloc.formats.bags.packets import holds_events
from celloc.formats.bags.storage import Bag
from celloc.formats.imu.checked import imu_from
from celloc.formats.parts import decoding
from celloc.formats.times import from_nanoseconds
from celloc.geometry.imu import Imu

# After the header come an orientation, the rates and the accelerations, each with a 3x3 covariance.
_DOUBLES = 4 + 9 + 3 + 9 + 3 + 9
_GYRO = slice(13, 16)
_ACCEL = slice(25, 28)


def read_imu(bag: Bag, topic: str, events: EventSource | None = None) -> Imu:
    stamps = []
    arrivals = []
    rows = []
    frame = ""
    with decoding("bag"):
        for received_ns, data in bag.stream(topic):
            fields = Fields(data, bag.is_ros1)
            stamp_ns, frame = fields.header()
            values = fields.numbers("d", _DOUBLES)
            stamps.append(stamp_ns)
            arrivals.append(received_ns)
            rows.append(values[_GYRO] + values[_ACCEL])
    is_timed, t_us = messages.true_times(stamps, arrivals)
    samples = np.array(rows).reshape(-1, 6)[is_timed]
    event_topic = _event_topic(bag, topic, events)
    if event_topic and messages.namespace(event_topic) == messages.namespace(topic):
        received_us = from_nanoseconds(np.array(arrivals, np.int64)[is_timed])
        is_open = isinstance(events, BagRecording) and (events.path, events.name) == (bag.path, event_topic)
        recording = cast(BagRecording, events) if is_open else BagRecording(bag, event_topic)
        t_us = recording.imu_times(t_us, received_us)
    imu = imu_from(t_us, samples[:, :3], samples[:, 3:])
    return replace(imu, T_imu_camera=_extrinsic(bag, messages.plain_frame(frame), event_topic)) if event_topic else imu


def _event_topic(bag: Bag, imu_topic: str, events: EventSource | None) -> str | None:
    topics = [topic for topic, type_name in bag.topics.items() if holds_events(type_name)]
    if isinstance(events, BagRecording) and events.name in topics:
        return events.name
    beside = [topic for topic in topics if messages.namespace(topic) == messages.namespace(imu_topic)]
    return next((choices[0] for choices in (topics, beside) if len(choices) == 1), None)


def _extrinsic(bag: Bag, imu_frame: str, event_topic: str) -> Array | None:
    for static_only in (True, False):
        tree = frame_tree(bag, static_only)
        cameras = event_cameras(bag, event_topic, tree)
        if len(cameras) == 1 and cameras[0] in tree.fixed_to(imu_frame):
            return tree.fixed_transform(imu_frame, cameras[0])
    return None
