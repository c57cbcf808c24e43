"""iniVation's AEDAT 4: compressed FlatBuffers packets of several streams, followed by a table of them."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import lz4.frame
import numpy as np

from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.containers.zstandard import zstd
from celloc.formats.parts import Address, Kind, Part, cut_short, decoding
from celloc.formats.recording import BlockRecording, EventRecording, span_of

_SIGNATURE = b"#!AER-DAT4.0\r\n"
_EVENT = np.dtype({"names": ["t", "x", "y", "on"], "formats": ["<i8", "<i2", "<i2", "u1"], "itemsize": 16})
_MAX_PACKET_BYTES = 1 << 30


class _FlatBuffersTable:
    """A FlatBuffers table, whose fields are numbered as in its schema."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = pointer + self._at("<I", pointer)
        self._slots = self._start - self._at("<i", self._start)

    def number(self, field: int, code: str, default: int = 0, skip: int = 0) -> int:
        return self._at(code, place + skip) if (place := self._place(field)) else default

    def vector(self, field: int) -> tuple[int, int]:
        """Where its elements begin, and how many there are."""
        if not (place := self._place(field)):
            return 0, 0
        start = place + self._at("<I", place)
        return start + 4, self._at("<I", start)

    def _place(self, field: int) -> int:
        slot = 4 + 2 * field
        offset = self._at("<H", self._slots + slot) if slot < self._at("<H", self._slots) else 0
        return offset and self._start + offset

    def _at(self, code: str, place: int) -> int:
        return struct.unpack_from(code, self._data, place)[0]


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self._size = path, path.stat().st_size
        if self._read(0, len(_SIGNATURE)) != _SIGNATURE:
            raise InputError("Of AEDAT, only version 4 is supported. Convert it with iniVation's DV.")
        data = self._read(len(_SIGNATURE) + 4, *struct.unpack("<I", self._read(len(_SIGNATURE), 4)))
        header = _FlatBuffersTable(data, 0)
        self._first_packet = len(_SIGNATURE) + 4 + len(data)
        self._compression, self._table_at = header.number(0, "<i"), header.number(1, "<q", -1)
        start, length = header.vector(2)
        self.streams = ElementTree.fromstring(data[start : start + length]).findall("node[@name='outInfo']/node")

    def packets(self, stream: int) -> Iterator[tuple[int, int, int, int]]:
        """Each packet's place and size, and the times of its first and last event."""
        if self._table_at >= self._size:
            raise cut_short(self._table_at + 1, self._size, "bytes")
        listed = self._listed_times(stream) if self._table_at > 0 else []
        places = list(self._places(stream))
        # Writers disagree on what the table's offsets point at, and a recorder that was stopped leaves no table.
        if len(listed) != len(places) or any(first == last == 0 for first, last in listed[1:]):
            listed = [span_of(self.events(*place).t_us) for place in places]
        return ((*place, *times) for place, times in zip(places, listed, strict=True))

    def events(self, place: int, size: int) -> Events:
        data = self._unpacked(place, size)
        start, count = _FlatBuffersTable(data, 4).vector(0)
        records = np.frombuffer(data, _EVENT, count, start)
        return Events(records["t"], records["x"], records["y"], records["on"]).in_order()

    def _places(self, stream: int) -> Iterator[tuple[int, int]]:
        place, end = self._first_packet, self._table_at if self._table_at > 0 else self._size
        with self.path.open("rb", buffering=0) as file:
            while place < end:
                file.seek(place)
                owner, size = struct.unpack("<iI", file.read(8))
                if not size or (place := place + 8 + size) > end:
                    raise cut_short(place, end, "bytes of packets")
                if owner == stream:
                    yield place - size, size

    def _listed_times(self, stream: int) -> list[tuple[int, int]]:
        data = self._unpacked(self._table_at, self._size - self._table_at)
        start, count = _FlatBuffersTable(data, 4).vector(0)
        entries = (_FlatBuffersTable(data, start + 4 * index) for index in range(count))
        return [(entry.number(3, "<q"), entry.number(4, "<q")) for entry in entries if entry.number(1, "<i") == stream]

    def _unpacked(self, place: int, size: int) -> bytes:
        data = self._read(place, size)
        if not self._compression:
            return data
        unpacker = lz4.frame.LZ4FrameDecompressor() if self._compression <= 2 else zstd.ZstdDecompressor()
        pieces = [unpacker.decompress(data, 1 << 20)]
        while not unpacker.eof and pieces[-1] and len(pieces) << 20 < _MAX_PACKET_BYTES:
            pieces.append(unpacker.decompress(b"", 1 << 20))
        if not unpacker.eof:
            raise ValueError("a packet is incomplete, or over 1 GB")
        return b"".join(pieces)

    def _read(self, place: int, size: int) -> bytes:
        if place + size > self._size:
            raise cut_short(place + size, self._size, "bytes")
        with self.path.open("rb") as file:
            file.seek(place)
            return file.read(size)


def parts(address: Address, kind: Kind | None) -> list[Part]:
    found = []
    with decoding("AEDAT"):
        file = _File(address.path)
        for node in file.streams:
            facts = {attribute.get("key"): attribute.text or "" for attribute in node.iter("attr")}
            if facts.get("typeIdentifier") == "EVTS":
                size = (int(facts["sizeX"]), int(facts["sizeY"])) if "sizeX" in facts else None
                name = "/".join(filter(None, [node.attrib["name"], facts.get("source")]))
                found.append(Part("events", "AEDAT 4", partial(_recording, file, int(node.attrib["name"]), size), name))
    return found


def _recording(file: _File, stream: int, size: tuple[int, int] | None) -> EventRecording:
    def decode(block: int) -> Events:
        with decoding("AEDAT"):
            return file.events(*packets[block, :2].tolist())

    with decoding("AEDAT"):
        packets = np.array(list(file.packets(stream)), np.int64).reshape(-1, 4)
    return BlockRecording(file.path, packets[:, 2:], decode, size)
