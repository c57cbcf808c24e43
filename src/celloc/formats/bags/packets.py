"""Messages of events: `EventArray` from dvs_msgs and its copies, and `EventPacket` in its four encodings."""

from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.bags.fields import Fields
from celloc.formats.events import evt
from celloc.formats.events.evt import EVT3, Decoder
from celloc.formats.parts import decoding
from celloc.formats.times import from_nanoseconds

ROS1_ARRAY = "ROS 1 array"
ROS2_ARRAY = "ROS 2 array"
PACKET_ENCODINGS = ("evt3", "libcaer_cmp", "libcaer", "mono")
_PACKET_PACKAGES = ("event_camera_msgs/", "event_array_msgs/")
_ARRAY_RECORDS = {
    ROS1_ARRAY: np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("on", "u1")]),
    ROS2_ARRAY: np.dtype(
        [("x", "<u2"), ("y", "<u2"), ("gap", "V2"), ("s", "<i4"), ("ns", "<u4"), ("on", "u1"), ("end", "V1")]
    ),
}
# libcaer_cmp is EVT 3 with rows and columns swapped and other codes: these are EVT 3's, for each of its own.
_AS_EVT3 = np.full(16, evt.UNUSED << 12, np.uint16)
_AS_EVT3[:6] = np.array([evt.TIME_HIGH, evt.TIME_LOW, evt.ADDR_Y, evt.ADDR_X, evt.VECT_BASE_X, evt.VECT_8]) << 12
_LIBCAER_PERIOD_US = 1 << 31


@dataclass(frozen=True)
class EventMessage:
    """Still encoded. `stamp_us` is its header's time and `received_us` that of its arrival; 0 stands for unknown."""

    encoding: str
    data: bytes | memoryview
    size: tuple[int, int] | None = None
    time_base_ns: int = 0
    stamp_us: int = 0
    received_us: int = 0
    frame_id: str = ""

    def __post_init__(self) -> None:
        if self.encoding not in (*PACKET_ENCODINGS, *_ARRAY_RECORDS):
            raise InputError(
                f"The events are encoded as {self.encoding[:40]!r}. Choose a topic in one of: "
                f"{', '.join(PACKET_ENCODINGS)}."
            )

    @classmethod
    def parse(cls, serialized: bytes, type_name: str, received_us: int = 0, is_ros1: bool = False) -> "EventMessage":
        """From the bytes that a bag stores, or that rclpy hands to a subscription with `raw=True`."""
        data: bytes | memoryview
        with decoding("bag"):
            fields = Fields(serialized, is_ros1)
            stamp_ns, frame_id = fields.header()
            height, width = fields.numbers("I", 2)
            if type_name.startswith(_PACKET_PACKAGES):
                _, time_base_ns = fields.numbers("Q", 2)
                encoding = fields.text()
                if fields.number("B"):
                    encoding = f"big-endian {encoding}"
                data = fields.take(fields.number("I"))
            else:
                time_base_ns = 0
                encoding = ROS1_ARRAY if is_ros1 else ROS2_ARRAY
                data = _array_records(fields, encoding)
        if not fields.finished():
            raise InputError(f"{type_name} is not laid out as dvs_msgs or event_camera_msgs are. Convert it to those.")
        size = (width, height) if width and height else None
        return cls(encoding, data, size, time_base_ns, from_nanoseconds(stamp_ns), received_us, frame_id)

    @property
    def is_array(self) -> bool:
        return self.encoding in _ARRAY_RECORDS


class EventDecoder:
    """Decodes one camera's messages, in their order. The times are the sensor's own, or whatever an array holds."""

    def __init__(self) -> None:
        self._evt3: Decoder | None = None

    def decode(self, message: EventMessage) -> Events:
        with decoding("bag"):
            if message.encoding == "evt3":
                return self._evt3_stream(message).decode(message.data)
            if message.is_array:
                return _decode_array(message)
            if message.encoding == "libcaer_cmp":
                return _decode_libcaer_cmp(message)
            low, high = np.frombuffer(message.data, "<u4").reshape(-1, 2).T
            return (_decode_mono if message.encoding == "mono" else _decode_libcaer)(low, high, message.time_base_ns)

    def skip(self, message: EventMessage) -> None:
        """An EVT 3 stream runs on across messages, so to start in the middle of one, skip a few."""
        if message.encoding == "evt3":
            self._evt3_stream(message).skip(message.data)

    def _evt3_stream(self, message: EventMessage) -> Decoder:
        self._evt3 = self._evt3 or Decoder(EVT3, message.size)
        return self._evt3


def holds_events(type_name: str) -> bool:
    return type_name.endswith(("/EventArray", "/EventPacket"))


def _array_records(fields: Fields, encoding: str) -> bytes | memoryview:
    size = fields.number("I") * _ARRAY_RECORDS[encoding].itemsize
    if encoding == ROS1_ARRAY or not size:
        return fields.take(size)
    # CDR aligns each field, not each record. So the first event has no gap after its pixel, and the last no end.
    pixel = fields.take(4)
    gap = bytes(2)
    end = bytes(1)
    return b"".join([pixel, gap, fields.take(size - len(pixel) - len(gap) - len(end)), end])


def _decode_array(message: EventMessage) -> Events:
    records = np.frombuffer(message.data, _ARRAY_RECORDS[message.encoding])
    t_us = records["s"].astype(np.int64)
    t_us *= 10**6
    t_us += from_nanoseconds(np.ascontiguousarray(records["ns"]))
    return Events(t_us, records["x"], records["y"], records["on"])


def _decode_libcaer_cmp(message: EventMessage) -> Events:
    words = np.frombuffer(message.data, "<u2")
    decoder = Decoder(EVT3, message.size and message.size[::-1])
    decoder.start_libcaer_packet()
    swapped = decoder.decode((_AS_EVT3.take(words >> 12) | words & 0xFFF).tobytes())
    return Events(swapped.t_us + from_nanoseconds(message.time_base_ns), swapped.y, swapped.x, swapped.on)


def _decode_mono(nanoseconds: Array, pixels: Array, time_base_ns: int) -> Events:
    t_us = from_nanoseconds(nanoseconds.astype(np.int64) + time_base_ns)
    return Events(t_us, pixels.astype(np.uint16), (pixels >> 16).astype(np.uint16) & 0x7FFF, pixels >= 1 << 31)


def _decode_libcaer(pixels: Array, microseconds: Array, time_base_ns: int) -> Events:
    t_us = microseconds.astype(np.int64)
    if len(t_us) and t_us[-1] < t_us[0]:
        t_us[t_us < t_us[0] - _LIBCAER_PERIOD_US // 2] += _LIBCAER_PERIOD_US
    t_us += from_nanoseconds(time_base_ns)
    return Events(t_us, (pixels >> 17).astype(np.uint16), (pixels >> 2).astype(np.uint16) & 0x7FFF, pixels & 2)
