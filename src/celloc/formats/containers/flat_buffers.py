"""Reading FlatBuffers tables, whose fields are numbered as in their schema.

The library reads one field of one table at a time, which is too slow for an hour of IMU samples.
"""

import numpy as np

from celloc.arrays import Array

POINTER_BYTES = 4
_SLOT_BYTES = 2
# A table's list of slots begins with its own size and the table's.
_FIRST_SLOT = 2 * _SLOT_BYTES


class Tables:
    """Those that the pointers at the given places lead to."""

    def __init__(self, data: bytes, pointers: Array) -> None:
        self._bytes = np.frombuffer(data, np.uint8)
        self._starts = pointers + self._at(pointers, "<u4")
        self._slots = self._starts - self._at(self._starts, "<i4")

    def numbers(self, field: int, dtype: str) -> Array:
        """A field that is left out is zero."""
        places = self._places(field)
        values = np.zeros(len(places), dtype)
        values[places > 0] = self._at(places[places > 0], dtype)
        return values

    def vectors(self, field: int) -> tuple[Array, Array]:
        """Where each one's elements begin, and how many there are."""
        places = self._places(field)
        starts = places + self.numbers(field, "<u4")
        return starts + POINTER_BYTES, np.where(places > 0, self._at(starts, "<u4"), 0)

    def _places(self, field: int) -> Array:
        slot = _FIRST_SLOT + _SLOT_BYTES * field
        listed = slot < self._at(self._slots, "<u2")
        offsets = np.where(listed, self._at(np.where(listed, self._slots + slot, 0), "<u2"), 0)
        return np.where(offsets > 0, self._starts + offsets, 0)

    def _at(self, places: Array, dtype: str) -> Array:
        size = np.dtype(dtype).itemsize
        return np.ndarray(len(self._bytes) - size + 1, dtype, self._bytes, strides=1)[places]


def vector_in(data: bytes, pointer: int, field: int) -> tuple[int, int]:
    """Of one table."""
    starts, counts = Tables(data, np.array([pointer])).vectors(field)
    return int(starts[0]), int(counts[0])
