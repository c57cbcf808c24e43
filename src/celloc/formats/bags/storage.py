"""Raw messages by topic and time, from a bag in one file or in a folder of them."""

import bisect
import shutil
import sqlite3
import struct
import weakref
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from rosbags.rosbag1 import Reader as Ros1Reader
from rosbags.rosbag2.storage_mcap import McapReader

from celloc.errors import InputError
from celloc.formats.calibration.documents import load_document
from celloc.formats.containers.zstandard import ZSTD_SIGNATURE, zstd
from celloc.formats.parts import COPY_AGAIN, decoding, reading

Message = tuple[int, bytes]
"""When the recorder received it, in nanoseconds, and its bytes."""
FOREVER_NS = (1 << 63) - 1
_SUFFIXES = (".bag", ".db3", ".mcap")
_MCAP_MESSAGE = 5
_MAX_OVERLAP_NS = 10**9


class _File(Protocol):
    format: str
    topics: dict[str, str]
    span_ns: tuple[int, int]

    def messages(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Message]: ...


class Bag:
    """`topics` gives the type of each topic that has messages."""

    def __init__(self, path: Path) -> None:
        self.path, self._files = path, list[_File]()
        for file_path in _file_paths(path):
            with reading(file_path):
                self._files.append(self._open(file_path))
        self._files.sort(key=lambda file: file.span_ns)
        self.format, self.is_ros1 = self._files[0].format, isinstance(self._files[0], _Ros1File)
        if any(isinstance(file, _Ros1File) != self.is_ros1 for file in self._files):
            raise InputError("The folder holds both ROS 1 and ROS 2 bags. Name one of them.")
        self.topics = dict(sorted(item for file in self._files for item in file.topics.items()))

    def span_ns(self, topic: str) -> tuple[int, int]:
        """Times between which all the topic's messages were received."""
        spans = [file.span_ns for file in self._files if topic in file.topics]
        if any(later[0] < earlier[1] - _MAX_OVERLAP_NS for earlier, later in pairwise(spans)):
            raise InputError(f"Several bags in the folder hold {topic} for the same time. Name one of them.")
        return spans[0][0], max(end for _, end in spans)

    def messages(
        self, topic: str, start_ns: int = 0, end_ns: int = FOREVER_NS, most: int | None = None
    ) -> list[Message]:
        return list(islice(self.stream(topic, start_ns, end_ns), most))

    def stream(self, topic: str, start_ns: int = 0, end_ns: int = FOREVER_NS) -> Iterator[Message]:
        files = [
            file
            for file in self._files
            if topic in file.topics and file.span_ns[0] < end_ns and start_ns < file.span_ns[1]
        ]
        with decoding("bag"):
            for time, data in (message for file in files for message in file.messages(topic, start_ns, end_ns)):
                # ROS 2 can compress message by message; a plain message never starts with this signature.
                yield time, zstd.decompress(data) if not self.is_ros1 and data[:4] == ZSTD_SIGNATURE else bytes(data)

    def _open(self, path: Path) -> _File:
        with path.open("rb") as file:
            signature = file.read(4)
        if signature == ZSTD_SIGNATURE:
            folder = TemporaryDirectory(prefix="celloc-")
            weakref.finalize(self, folder.cleanup)
            packed, path = path, Path(folder.name, "unpacked")
            with decoding("bag"), zstd.open(packed) as source, path.open("w+b") as target:
                shutil.copyfileobj(source, target)
                target.seek(0)
                signature = target.read(4)
        kinds: dict[bytes, tuple[type, str]] = {
            b"#ROS": (_Ros1File, "Copy it again or, if the recorder was killed, run 'rosbag reindex'."),
            b"\x89MCA": (_McapFile, "Copy it again or, if the recorder was killed, run 'mcap recover'."),
        }
        kind, remedy = kinds.get(signature, (_SqliteFile, COPY_AGAIN))
        with decoding("bag", remedy):
            return kind(path)


def _file_paths(path: Path) -> list[Path]:
    if path.is_file() and path.suffix.lower() != ".yaml":
        return [path]
    folder, metadata = (path, path / "metadata.yaml") if path.is_dir() else (path.parent, path)
    if metadata.is_file():
        with decoding("bag's metadata.yaml"):
            names = load_document(metadata, any_size=True)["rosbag2_bagfile_information"]["relative_file_paths"]
            paths = [folder / Path(name).name for name in names]
        if missing := [file.name for file in paths if not file.exists()]:
            raise InputError(f"{missing[0]}, a part of this bag, is missing. Copy the whole folder again.")
    else:
        paths = sorted(file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES and file.name[0] != ".")
    if not paths:
        raise InputError("It is a folder with no bags in it. Name a file.")
    return paths


class _Ros1File:
    format = "ROS 1 bag"

    def __init__(self, path: Path) -> None:
        self._reader = Ros1Reader(path)
        self._reader.open()
        weakref.finalize(self, self._reader.close)
        self._indexes = dict(self._reader.indexes)
        self.topics = {each.topic: each.msgtype for each in self._reader.connections if each.msgcount}
        self.span_ns = self._reader.start_time, self._reader.end_time

    def messages(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Message]:
        connections = [each for each in self._reader.connections if each.topic == topic]
        # The library walks its index from the start on every call, so it is given only the part that is wanted.
        for connection in connections:
            index = self._indexes[connection.id]
            first, last = (bisect.bisect_left(index, time, key=lambda entry: entry.time) for time in (start_ns, end_ns))
            self._reader.indexes[connection.id] = index[first:last]
        return ((time, data) for _, time, data in self._reader.messages(connections))


class _SqliteFile:
    format = "ROS 2 bag (SQLite)"

    def __init__(self, path: Path) -> None:
        # Unless a write-ahead log holds some of the messages, "immutable" keeps SQLite from writing beside the bag.
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        used = "SELECT name, type FROM topics WHERE id IN (SELECT DISTINCT topic_id FROM messages)"
        self.topics = dict(self._database.execute(used))
        ends = "SELECT (SELECT MIN(timestamp) FROM messages), (SELECT MAX(timestamp) FROM messages)"
        first, last = self._database.execute(ends).fetchone()
        self.span_ns = first or 0, (last or 0) + 1

    def messages(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Message]:
        return self._database.execute(
            "SELECT timestamp, data FROM messages WHERE topic_id IN (SELECT id FROM topics WHERE name = ?) "
            "AND timestamp >= ? AND timestamp < ? ORDER BY timestamp, id",
            (topic, start_ns, min(end_ns, FOREVER_NS)),
        )


class _McapFile:
    format = "ROS 2 bag (MCAP)"

    def __init__(self, path: Path) -> None:
        self._path, self._reader = path, McapReader(path)
        self._reader.open()
        weakref.finalize(self, self._reader.close)
        self.topics = {each.topic: each.msgtype for each in self._reader.connections if each.msgcount}
        self.span_ns = self._reader.metadata.start_time, self._reader.metadata.end_time
        self._loose = {} if self._reader.chunks else self._loose_messages()

    def messages(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Message]:
        if topic not in self._loose:
            connections = [each for each in self._reader.connections if each.topic == topic]
            yield from ((time, data) for _, time, data in self._reader.messages(connections, start_ns, end_ns))
            return
        index = self._loose[topic]
        with self._path.open("rb") as file:
            for time, place, size in index[
                bisect.bisect_left(index, (start_ns,)) : bisect.bisect_left(index, (end_ns,))
            ]:
                file.seek(place)
                yield time, file.read(size)

    def _loose_messages(self) -> dict[str, list[tuple[int, int, int]]]:
        """An index for the "fastwrite" preset, which writes none; the library would scan the file on every call."""
        topics, found = {each.id: each.topic for each in self._reader.connections}, defaultdict(list)
        with self._path.open("rb", buffering=0) as file:
            place = self._reader.data_start
            while place < self._reader.data_end:
                file.seek(place)
                code, size, channel, _, time = struct.unpack("<BQHIQ", file.read(23))
                if code == _MCAP_MESSAGE:
                    found[topics[channel]].append((time, place + 31, size - 22))
                place += 9 + size
        return {topic: sorted(index) for topic, index in found.items()}
