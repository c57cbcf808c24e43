"""One file of a bag: ROS 1's own format, or ROS 2's SQLite. MCAP has a module to itself."""

import bisect
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

Message = tuple[int, bytes]
"""When the recorder received it, in nanoseconds, and its bytes."""
FOREVER_NS = (1 << 63) - 1


class BagFile(Protocol):
    """`topics` gives the type of each topic that has messages."""

    format: str
    topics: dict[str, str]
    span_ns: tuple[int, int]

    def messages(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Message]: ...

    def close(self) -> None: ...


class Ros1File:
    format = "ROS 1 bag"

    def __init__(self, path: Path) -> None:
        from rosbags.rosbag1 import Reader

        self._reader = Reader(path)
        self._reader.open()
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
        for _, received_ns, data in self._reader.messages(connections):
            yield received_ns, data

    def close(self) -> None:
        self._reader.close()


class SqliteFile:
    format = "ROS 2 bag (SQLite)"

    def __init__(self, path: Path) -> None:
        # Unless a write-ahead log holds some of the messages, "immutable" keeps SQLite from writing beside the bag.
        mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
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

    def close(self) -> None:
        self._database.close()
