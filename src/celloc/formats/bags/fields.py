"""A serialized ROS message, field by field, for those that are too large or too many to turn into objects."""

import struct
from typing import Any

_LITTLE_ENDIAN_CDR = b"\0\1"
# Before the fields, ROS 1 has the header's sequence number and ROS 2 says how it is encoded.
_PREAMBLE_BYTES = 4
_WIDEST_ALIGNMENT = 8


class Fields:
    """For a message that begins with a header. ROS 1 packs its fields; ROS 2's CDR aligns them."""

    def __init__(self, data: bytes, is_ros1: bool) -> None:
        if not is_ros1 and data[:2] != _LITTLE_ENDIAN_CDR:
            raise ValueError("a message is not little-endian CDR")
        self._data = memoryview(data)
        self._aligned = not is_ros1
        self._place = _PREAMBLE_BYTES

    def header(self) -> tuple[int, str]:
        """The stamp in nanoseconds, and the frame."""
        seconds = self.number("I")
        nanoseconds = self.number("I")
        return seconds * 10**9 + nanoseconds, self.text()

    def number(self, code: str) -> Any:
        """`code` is one of `struct`'s."""
        return self.numbers(code, 1)[0]

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        size = struct.calcsize(code)
        if self._aligned:
            self._place += -(self._place - _PREAMBLE_BYTES) % size
        values = struct.unpack_from(f"<{count}{code}", self._data, self._place)
        self._place += count * size
        return values

    def text(self) -> str:
        return bytes(self.take(self.number("I"))).rstrip(b"\0").decode(errors="replace")

    def take(self, size: int) -> memoryview:
        self._place += size
        if self._place > len(self._data):
            raise ValueError("a message is shorter than its fields")
        return self._data[self._place - size : self._place]

    def finished(self) -> bool:
        left = len(self._data) - self._place
        return left < _WIDEST_ALIGNMENT if self._aligned else not left
