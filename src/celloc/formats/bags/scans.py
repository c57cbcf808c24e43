"""A bag's topic of scans: `sensor_msgs/PointCloud2`, or Livox's `CustomMsg`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.bags import messages
from celloc.formats.bags.fields import Fields
from celloc.formats.bags.storage import Bag
from celloc.formats.parts import decoding, reading
from celloc.formats.points import Records
from celloc.formats.scans.scan import Scan, Scans
from celloc.formats.times import microseconds
from celloc.progress import progress

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))
_LIVOX_POINT = np.dtype(
    [("offset_time", "<u4"), *((axis, "<f4") for axis in "xyz"), ("reflectivity", "u1"), ("tag", "u1"), ("line", "u1")]
)
_CDR_LIVOX_STRIDE = 20
_LIVOX_ID_BYTES = 4


def holds_scans(type_name: str) -> bool:
    return type_name == POINT_CLOUD or (type_name.startswith("livox") and type_name.endswith("/CustomMsg"))


class ScanTopic(Scans):
    """Of messages whose stamps repeat or go back, only the first is taken."""

    def __init__(self, bag: Bag, topic: str) -> None:
        self.path = bag.path
        self._bag = bag
        self._topic = topic
        received = []
        stamps = []
        with decoding("bag"):
            for received_ns, data in progress(bag.stream(topic), "Listing scans", unit="scan"):
                stamp_ns, frame = Fields(data, bag.is_ros1).header()
                received.append(received_ns)
                stamps.append(stamp_ns)
        self.frame = frame.strip().lstrip("/")
        # A publisher that never fills in its headers leaves only the times of arrival.
        t_us = microseconds(np.array(stamps if any(stamps) else received, np.int64), "ns")
        self._is_new = np.append(True, t_us[1:] > np.maximum.accumulate(t_us)[:-1])
        if self._is_new.mean() < 0.5:
            raise InputError(f"Most stamps of {topic} repeat or go back. Give one LiDAR's topic from one recording.")
        self._received_ns = np.array(received)
        self._messages = np.flatnonzero(self._is_new)
        self.t_us: Array = t_us[self._is_new]

    def __len__(self) -> int:
        return len(self._messages)

    def __getitem__(self, index: int) -> Scan:
        number = self._messages[index]
        received_ns = int(self._received_ns[number])
        received_at_once = np.count_nonzero(self._received_ns[:number] == received_ns)
        with reading(self.path):
            _, data = self._bag.messages(self._topic, received_ns, received_ns + 1)[received_at_once]
            return self._scan(data, index)

    def __iter__(self) -> Iterator[Scan]:
        with reading(self.path):
            new = (
                data for (_, data), is_new in zip(self._bag.stream(self._topic), self._is_new, strict=True) if is_new
            )
            yield from (self._scan(data, index) for index, data in enumerate(new))

    def _scan(self, data: bytes, index: int) -> Scan:
        with decoding("bag"):
            if self._bag.topics[self._topic] == POINT_CLOUD:
                records = _cloud_records(messages.parsed(self._bag, self._topic, data))
            else:
                records = _livox_records(data, self._bag.is_ros1)
        return Scan.measured(records, int(self.t_us[index]))


def _cloud_records(cloud: Any) -> Records:
    count = cloud.width * cloud.height
    if not count:
        return {axis: np.empty(0) for axis in "xyz"}
    if not 0 < count * cloud.point_step <= len(cloud.data):
        raise ValueError("a point cloud is shorter than its size says")
    # Some publishers leave row_step at 0.
    strides = (max(cloud.row_step, cloud.width * cloud.point_step), cloud.point_step)
    order = ">" if cloud.is_bigendian else "<"
    return {
        field.name.lower(): np.ndarray(
            (cloud.height, cloud.width), order + _FIELD_TYPES[field.datatype], cloud.data, field.offset, strides
        ).reshape(-1)
        for field in cloud.fields
        if field.datatype in _FIELD_TYPES
    }


def _livox_records(data: bytes, is_ros1: bool) -> Records:
    """Read by hand: rosbags would make an object of every point."""
    fields = Fields(data, is_ros1)
    fields.header()
    fields.number("Q")  # The time base, which the header's stamp repeats.
    fields.number("I")  # The number of points, which the array's length repeats.
    fields.take(_LIVOX_ID_BYTES)
    count = fields.number("I")
    stride = _LIVOX_POINT.itemsize if is_ros1 else _CDR_LIVOX_STRIDE
    size = (count - 1) * stride + _LIVOX_POINT.itemsize if count else 0
    records = np.ndarray(count, _LIVOX_POINT, fields.take(size), 0, stride)
    return {name: records[name] for name in _LIVOX_POINT.names or ()}
