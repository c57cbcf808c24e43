"""iniVation's AEDAT 4: compressed FlatBuffers packets of several streams, followed by a table of them."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import lz4.frame
import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.events.source import EventSource
from celloc.formats.containers.flat_buffers import POINTER_BYTES, Tables, vector_in
from celloc.formats.containers.zstandard import zstd
from celloc.formats.imu.checked import imu_from
from celloc.formats.parts import Address, Kind, Part, cut_short, decoding
from celloc.formats.recording import BlockRecording, EventRecording, span_of
from celloc.geometry.imu import GRAVITY, Imu

_SIGNATURE = b"#!AER-DAT4.0\r\n"
_EVENT = np.dtype({"names": ["t", "x", "y", "on"], "formats": ["<i8", "<u2", "<u2", "u1"], "itemsize": 16})
_PACKET_HEADER = struct.Struct("<iI")
_MAX_PACKET_BYTES = 1 << 30
_PIECE_BYTES = 1 << 20
_LZ4_COMPRESSIONS = (1, 2)
# The fields' numbers, from the schemas in dv-processing.
_ELEMENTS = 0
_COMPRESSION = 0
_TABLE_PLACE = 1
_STREAMS_XML = 2
_ENTRY_STREAM = 1
_ENTRY_FIRST_US = 3
_ENTRY_LAST_US = 4
_IMU_TIME = 0
_IMU_ACCELERATIONS = (2, 3, 4)
_IMU_RATES = (5, 6, 7)


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._size = path.stat().st_size
        if self._read(0, len(_SIGNATURE)) != _SIGNATURE:
            raise InputError("Of AEDAT, only version 4 is supported. Convert it with iniVation's DV.")
        header_place = len(_SIGNATURE) + POINTER_BYTES
        data = self._read(header_place, int.from_bytes(self._read(len(_SIGNATURE), POINTER_BYTES), "little"))
        header = Tables(data, np.zeros(1, np.int64))
        self._first_packet = header_place + len(data)
        self._compression = int(header.numbers(_COMPRESSION, "<i4")[0])
        self._table_place = int(header.numbers(_TABLE_PLACE, "<i8")[0])
        start, length = vector_in(data, 0, _STREAMS_XML)
        self.streams = ElementTree.fromstring(data[start : start + length]).findall("node[@name='outInfo']/node")

    def packets(self, stream: int) -> Iterator[tuple[int, ...]]:
        """Each packet's place and size, and the times of its first and last event."""
        places = list(self.places(stream))
        listed = self._listed_times(stream) if self._table_place > 0 else []
        # Writers disagree on what the table's offsets point at, and a recorder that was stopped leaves no table.
        if len(listed) != len(places) or any(first == last == 0 for first, last in listed[1:]):
            listed = [span_of(self.events(*place).t_us) for place in places]
        return ((*place, *times) for place, times in zip(places, listed, strict=True))

    def events(self, place: int, size: int) -> Events:
        data = self.unpacked(place, size)
        start, count = _elements(data)
        records = np.frombuffer(data, _EVENT, count, start)
        return Events(records["t"], records["x"], records["y"], records["on"])

    def places(self, stream: int) -> Iterator[tuple[int, int]]:
        if self._table_place >= self._size:
            raise cut_short(self._table_place + 1, self._size, "bytes")
        place = self._first_packet
        end = self._table_place if self._table_place > 0 else self._size
        with self.path.open("rb", buffering=0) as file:
            while place < end:
                file.seek(place)
                owner, size = _PACKET_HEADER.unpack(file.read(_PACKET_HEADER.size))
                place += _PACKET_HEADER.size + size
                if not size or place > end:
                    raise cut_short(place, end, "bytes of packets")
                if owner == stream:
                    yield place - size, size

    def unpacked(self, place: int, size: int) -> bytes:
        data = self._read(place, size)
        if not self._compression:
            return data
        is_lz4 = self._compression in _LZ4_COMPRESSIONS
        unpacker = lz4.frame.LZ4FrameDecompressor() if is_lz4 else zstd.ZstdDecompressor()
        pieces = [unpacker.decompress(data, _PIECE_BYTES)]
        while not unpacker.eof and pieces[-1] and len(pieces) * _PIECE_BYTES < _MAX_PACKET_BYTES:
            pieces.append(unpacker.decompress(b"", _PIECE_BYTES))
        if not unpacker.eof:
            raise ValueError("a packet is incomplete, or over 1 GB")
        return b"".join(pieces)

    def _listed_times(self, stream: int) -> list[tuple[int, int]]:
        data = self.unpacked(self._table_place, self._size - self._table_place)
        entries = Tables(data, _element_pointers(data))
        own = entries.numbers(_ENTRY_STREAM, "<i4") == stream
        first, last = (entries.numbers(field, "<i8")[own].tolist() for field in (_ENTRY_FIRST_US, _ENTRY_LAST_US))
        return list(zip(first, last, strict=True))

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
            stream = int(node.attrib["name"])
            name = "/".join(filter(None, [node.attrib["name"], facts.get("source")]))
            if facts.get("typeIdentifier") == "EVTS":
                size = (int(facts["sizeX"]), int(facts["sizeY"])) if "sizeX" in facts else None
                found.append(Part("events", "AEDAT 4", partial(_recording, file, stream, size), name))
            elif facts.get("typeIdentifier") == "IMUS":
                found.append(Part("imu", "AEDAT 4", partial(_imu, file, stream), name))
    return found


def _recording(file: _File, stream: int, size: tuple[int, int] | None) -> EventRecording:
    def decode(block: int) -> Events:
        with decoding("AEDAT"):
            return file.events(*packets[block, :2].tolist())

    with decoding("AEDAT"):
        packets = np.array(list(file.packets(stream)), np.int64).reshape(-1, 4)
    recording = BlockRecording(file.path, packets[:, 2:], decode, size)
    recording.check_order()
    return recording


def _imu(file: _File, stream: int, events: EventSource | None = None) -> Imu:
    data = bytearray()
    pointers = []
    with decoding("AEDAT"):
        for place, size in file.places(stream):
            packet = file.unpacked(place, size)
            pointers.append(len(data) + _element_pointers(packet))
            data += packet
        if not pointers:
            raise InputError("Its IMU stream is empty. Switch the IMU on when you record.")
        samples = Tables(bytes(data), np.concatenate(pointers))
        t_us = samples.numbers(_IMU_TIME, "<i8")
        in_g = np.column_stack([samples.numbers(field, "<f4") for field in _IMU_ACCELERATIONS])
        in_degrees = np.column_stack([samples.numbers(field, "<f4") for field in _IMU_RATES])
    return imu_from(t_us, np.radians(in_degrees, dtype=np.float64), GRAVITY * in_g.astype(np.float64))


def _elements(packet: bytes) -> tuple[int, int]:
    """A packet begins with its size, and its one table holds one vector."""
    return vector_in(packet, POINTER_BYTES, _ELEMENTS)


def _element_pointers(packet: bytes) -> Array:
    start, count = _elements(packet)
    if start + POINTER_BYTES * count > len(packet):
        raise ValueError("a packet is shorter than its list")
    return start + POINTER_BYTES * np.arange(count)
