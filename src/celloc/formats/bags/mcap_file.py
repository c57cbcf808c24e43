"""One MCAP file of a bag, whichever of rosbag2's options wrote it.

The library parses the records. Its own reader would unpack a chunk anew for every call, and go through the whole of a
file that has no index, so the chunks are listed and kept here.
"""

import heapq
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Schema
from mcap.records import Message as MessageRecord
from mcap.stream_reader import MAGIC_SIZE, breakup_chunk

from celloc.formats.bags.files import FOREVER_NS, Message

_RECORD_HEADER_BYTES = 9
_MESSAGE_HEADER_BYTES = 22
_RUN_BYTES = 1 << 20


@dataclass
class _Run:
    """A chunk, or neighbouring records that are in none. `channels` is empty where the index does not list them."""

    place: int
    size: int
    is_chunk: bool
    channels: set[int]
    first_ns: int = FOREVER_NS
    last_ns: int = 0


class McapFile:
    format = "ROS 2 bag (MCAP)"

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._size = path.stat().st_size
        self._schemas: dict[int, Schema] = {}
        self._channels: dict[int, Channel] = {}
        self._messages_in = lru_cache(maxsize=4)(self._read_messages)
        try:
            used = self._read_index()
        except BaseException:
            self.close()
            raise
        self.topics = {
            channel.topic: self._type_of(channel) for channel in self._channels.values() if channel.id in used
        }
        self._runs.sort(key=lambda run: run.first_ns)
        first_ns = min((run.first_ns for run in self._runs), default=0)
        last_ns = max((run.last_ns for run in self._runs), default=0)
        self.span_ns = first_ns, last_ns + 1

    def messages(self, topic: str, start_ns: int, end_ns: int) -> Iterator[Message]:
        wanted = {channel.id for channel in self._channels.values() if channel.topic == topic}
        # Runs may overlap in time, so a message waits until no run that is still to come can hold an earlier one.
        waiting: list[tuple[int, int, int, bytes]] = []
        for number, run in enumerate(self._runs):
            if run.first_ns >= end_ns:
                break
            if run.last_ns < start_ns or (run.channels and wanted.isdisjoint(run.channels)):
                continue
            while waiting and waiting[0][0] <= run.first_ns:
                received_ns, _, _, data = heapq.heappop(waiting)
                yield received_ns, data
            for order, message in enumerate(self._messages_in(number)):
                if message.channel_id in wanted and start_ns <= message.log_time < end_ns:
                    heapq.heappush(waiting, (message.log_time, run.place, order, message.data))
        for received_ns, _, _, data in sorted(waiting):
            yield received_ns, data

    def close(self) -> None:
        self._messages_in.cache_clear()
        self._file.close()

    def _type_of(self, channel: Channel) -> str:
        name = self._schemas[channel.schema_id].name if channel.schema_id in self._schemas else "no type"
        # Schemas written from IDL join their names with "::".
        return name.replace("::", "/") if channel.message_encoding == "cdr" else f"{name} ({channel.message_encoding})"

    def _read_index(self) -> set[int]:
        """Gives the channels that have messages."""
        summary = SeekingReader(self._file, record_size_limit=self._size).get_summary()
        if not (summary and summary.chunk_indexes and summary.channels and summary.schemas and summary.statistics):
            self._runs = [run for run in self._scan() if run.channels]
            return {channel for run in self._runs for channel in run.channels}
        self._schemas = summary.schemas
        self._channels = summary.channels
        self._runs = [
            _Run(
                index.chunk_start_offset,
                index.chunk_length,
                True,
                set(index.message_index_offsets),
                index.message_start_time,
                index.message_end_time,
            )
            for index in summary.chunk_indexes
            if index.message_end_time or index.message_index_offsets
        ]
        counts = summary.statistics.channel_message_counts
        return {channel for channel in self._channels if counts.get(channel) or not counts}

    def _scan(self) -> list[_Run]:
        runs: list[_Run] = []
        place = MAGIC_SIZE
        while True:
            self._file.seek(place)
            stream = ReadDataStream(self._file)
            opcode = stream.read1()
            size = _RECORD_HEADER_BYTES + stream.read8()
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                return runs
            is_chunk = opcode == Opcode.CHUNK
            if is_chunk or not runs or runs[-1].is_chunk or runs[-1].size >= _RUN_BYTES:
                runs.append(_Run(place, 0, is_chunk, set()))
            runs[-1].size += size
            if opcode == Opcode.MESSAGE:
                self._note(MessageRecord.read(stream, _MESSAGE_HEADER_BYTES), runs[-1])
            elif opcode in (Opcode.CHUNK, Opcode.SCHEMA, Opcode.CHANNEL):
                for record in self._records(place, size, is_chunk):
                    self._note(record, runs[-1])
            place += size

    def _note(self, record: McapRecord, run: _Run) -> None:
        if isinstance(record, Schema):
            self._schemas[record.id] = record
        elif isinstance(record, Channel):
            self._channels[record.id] = record
        elif isinstance(record, MessageRecord):
            run.channels.add(record.channel_id)
            run.first_ns = min(run.first_ns, record.log_time)
            run.last_ns = max(run.last_ns, record.log_time)

    def _read_messages(self, number: int) -> list[MessageRecord]:
        run = self._runs[number]
        return [each for each in self._records(run.place, run.size, run.is_chunk) if isinstance(each, MessageRecord)]

    def _records(self, place: int, size: int, is_chunk: bool) -> list[McapRecord]:
        if place + size > self._size:
            raise ValueError("a record ends after the file does")
        self._file.seek(place)
        data = self._file.read(size)
        if not is_chunk:
            return breakup_chunk(Chunk("", data, 0, 0, uncompressed_crc=0, uncompressed_size=size))
        stream = io.BytesIO(data)
        stream.seek(_RECORD_HEADER_BYTES)
        return breakup_chunk(Chunk.read(ReadDataStream(stream)), validate_crc=True)
