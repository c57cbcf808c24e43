"""Messages of events: `EventArray` from dvs_msgs and its copies, and `EventPacket` in its four encodings."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.bags.storage import Bag, Message
from celloc.formats.events.evt import EVT3, Decoder
from celloc.formats.parts import decoding

ARRAY = "array"
ENCODINGS = ("evt3", "libcaer_cmp", "libcaer", "mono")
_PACKET_PACKAGES = ("event_camera_msgs/", "event_array_msgs/")
_ROS1_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("on", "u1")])
# CDR aligns each field, not each record. From the second event on, x and y fall two bytes earlier than in the first.
_CDR_EVENT = np.dtype(
    [("x", "<u2"), ("y", "<u2"), ("gap", "V2"), ("s", "<i4"), ("ns", "<u4"), ("on", "u1"), ("end", "V1")]
)
# libcaer_cmp is EVT 3 with rows and columns swapped and other codes: these are EVT 3's, for each of its own.
_AS_EVT3 = np.array([8, 6, 0, 2, 3, 5, *[9] * 10], np.uint16) << 12


@dataclass(frozen=True)
class Packet:
    received_us: int
    stamp_us: int
    frame_id: str
    size: tuple[int, int] | None
    encoding: str
    base_ns: int
    data: bytes


class Fields:
    """Reads a message field by field. ROS 1 packs them; ROS 2's CDR aligns them, after four bytes of preamble."""

    def __init__(self, data: bytes, is_ros1: bool) -> None:
        if not is_ros1 and data[:2] != b"\0\1":
            raise ValueError("a message is not little-endian CDR")
        self._data, self._aligned, self._place = data, not is_ros1, 4

    def number(self, code: str) -> Any:
        size = struct.calcsize(code)
        self._place += size + (-(self._place - 4) % size if self._aligned else 0)
        return struct.unpack_from(f"<{code}", self._data, self._place - size)[0]

    def text(self) -> str:
        return self.take(self.number("I")).rstrip(b"\0").decode(errors="replace")

    def header(self) -> tuple[int, str]:
        """A `std_msgs/Header`'s stamp in nanoseconds, and its frame."""
        return self.number("I") * 10**9 + self.number("I"), self.text()

    def take(self, size: int) -> bytes:
        self._place += size
        if self._place > len(self._data):
            raise ValueError("a message is shorter than its fields")
        return self._data[self._place - size : self._place]

    def finished(self) -> bool:
        return len(self._data) - self._place < (8 if self._aligned else 1)


def holds_events(type_name: str) -> bool:
    return type_name.endswith(("/EventArray", "/EventPacket"))


def frame_id(bag: Bag, topic: str) -> str:
    with decoding("bag"):
        return parse(bag, topic, bag.messages(topic, most=1)[0]).frame_id


def parse(bag: Bag, topic: str, message: Message) -> Packet:
    received_ns, data = message
    fields = Fields(data, bag.is_ros1)
    stamp_ns, frame = fields.header()
    height, width = fields.number("I"), fields.number("I")
    if bag.topics[topic].startswith(_PACKET_PACKAGES):
        _, base_ns, encoding, big_endian = fields.number("Q"), fields.number("Q"), fields.text(), fields.number("B")
        payload = fields.take(fields.number("I"))
        if encoding not in ENCODINGS or big_endian:
            raise InputError(
                f"{topic} is encoded as {'big-endian ' * bool(big_endian)}{encoding[:40]!r}. "
                f"Choose a topic in one of: {', '.join(ENCODINGS)}."
            )
    else:
        base_ns, encoding, payload = 0, ARRAY, _records(fields, bag.is_ros1)
    if not fields.finished():
        raise InputError(f"{topic} is not laid out as dvs_msgs or event_camera_msgs are. Convert it to one of those.")
    size = (width, height) if width and height else None
    return Packet(_us(received_ns), _us(stamp_ns), frame, size, encoding, base_ns, payload)


def decode(packets: list[Packet], earlier: list[Packet], is_ros1: bool) -> list[Events]:
    """On the sensor's clock. An EVT 3 stream runs on across packets, so it needs a few `earlier` ones."""
    stream = Decoder(EVT3, packets[0].size)
    for packet in earlier:
        stream.skip(packet.data)
    return [stream.decode(each.data) if each.encoding == "evt3" else _decode_alone(each, is_ros1) for each in packets]


def _records(fields: Fields, is_ros1: bool) -> bytes:
    count = fields.number("I")
    if is_ros1 or not count:
        return fields.take(count * _ROS1_EVENT.itemsize)
    first_pixel = fields.take(4)
    return first_pixel + bytes(2) + fields.take(count * _CDR_EVENT.itemsize - 7) + bytes(1)


def _decode_alone(packet: Packet, is_ros1: bool) -> Events:
    if packet.encoding == ARRAY:
        records = np.frombuffer(packet.data, _ROS1_EVENT if is_ros1 else _CDR_EVENT)
        return Events(
            _us(records["s"].astype(np.int64) * 10**9 + records["ns"]), records["x"], records["y"], records["on"]
        )
    if packet.encoding == "libcaer_cmp":
        words, decoder = np.frombuffer(packet.data, "<u2"), Decoder(EVT3, packet.size and packet.size[::-1])
        decoder.assume_zero(high_too=True)
        swapped = decoder.decode((_AS_EVT3[words >> 12] | words & 0xFFF).tobytes())
        return Events(swapped.t_us + _us(packet.base_ns), swapped.y, swapped.x, swapped.on)
    low, high = np.frombuffer(packet.data, "<u4").reshape(-1, 2).T.astype(np.int64)
    if packet.encoding == "mono":
        return Events(_us(low + packet.base_ns), high & 0xFFFF, high >> 16 & 0x7FFF, high >> 31)
    wraps = np.cumsum(np.diff(high, prepend=0) < -(1 << 30))
    return Events(_us(packet.base_ns) + high + (wraps << 31), low >> 17, low >> 2 & 0x7FFF, low >> 1 & 1)


def _us(nanoseconds: Any) -> Any:
    return (nanoseconds + 500) // 1000
