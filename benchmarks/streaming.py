"""How many events a second each format streams on one core, from a 1280x720 sensor at 30 million events a second.

    PYTHONPATH=tests python benchmarks/streaming.py

The events lie at random places, which is the worst case for compression and for EVT 3.
"""

import struct
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tyro
from formats import writers
from formats.bag_writers import EPOCH_US, BagWriter
from tabulate import tabulate

import celloc
from celloc.formats.events.dsec import write_events

SIZE = (1280, 720)
EVENTS_PER_SECOND = 30_000_000
MESSAGE_US = 1000


def make_events(seconds: float) -> celloc.Events:
    rng = np.random.default_rng(0)
    count = int(seconds * EVENTS_PER_SECOND)
    t_us = 10**6 + np.arange(count) * 10**6 // EVENTS_PER_SECOND
    x, y = (rng.integers(0, side, count, np.uint16) for side in SIZE)
    return celloc.Events(t_us, x, y, rng.random(count) < 0.5)


def evt3(events: celloc.Events) -> bytes:
    t_us = events.t_us
    words = np.column_stack([0x8000 | t_us >> 12 & 0xFFF, 0x6000 | t_us & 0xFFF, events.y, 0x2000 | events.x])
    words[:, 3] |= events.on << 11
    needed = np.ones(words.shape, bool)
    needed[1:, :3] = words[1:, :3] != words[:-1, :3]
    return words[needed].astype("<u2").tobytes()


def raw(name: str, encode: Callable[[celloc.Events], bytes], path: Path, events: celloc.Events) -> None:
    path.write_bytes(f"% format {name};height={SIZE[1]};width={SIZE[0]}\n% end\n".encode() + encode(events))


def bag(storage: str, path: Path, events: celloc.Events) -> None:
    writer = BagWriter(storage)
    for start in range(events.t_us[0], events.t_us[-1] + 1, MESSAGE_US):
        data = np.frombuffer(evt3(events.between(start, start + MESSAGE_US)), np.uint8)
        fields = (writer.header(EPOCH_US + start), SIZE[1], SIZE[0], 0, 0, "evt3", False, data)
        message = writer.new("event_camera_msgs/EventPacket", *fields)
        writer.messages.append((EPOCH_US + start + MESSAGE_US, "/events", message))
    writer.write(path)


def array_bag(path: Path, events: celloc.Events) -> None:
    from rosbags.rosbag1 import Writer

    with Writer(path) as writer:
        topic = writer.add_connection("/events", "dvs_msgs/msg/EventArray", typestore=BagWriter("ros1").types)
        for start in range(events.t_us[0], events.t_us[-1] + 1, 10 * MESSAGE_US):
            part = events.between(start, start + 10 * MESSAGE_US)
            seconds, microseconds = np.divmod(part.t_us + EPOCH_US, 10**6)
            records = np.rec.fromarrays([part.x, part.y, seconds, 1000 * microseconds, part.on], "<u2,<u2,<u4,<u4,u1")
            header = struct.pack("<7I", 0, seconds[-1], 1000 * microseconds[-1], 0, SIZE[1], SIZE[0], len(part))
            writer.write(topic, 1000 * (EPOCH_US + start + 10 * MESSAGE_US), header + records.tobytes())


WRITERS: dict[str, Callable[[Path, celloc.Events], None]] = {
    "dsec.h5": lambda path, events: write_events(path, [events], SIZE),
    "m3ed_data.h5": writers.m3ed,
    "evt3.raw": partial(raw, "EVT3", evt3),
    "evt2.raw": partial(raw, "EVT2", lambda events: writers.evt2_words(events).astype("<u4").tobytes()),
    "events_td.dat": writers.dat,
    "lz4.aedat4": lambda path, events: writers.aedat4(path, [events], packet_events=100_000),
    "evt3-ros1.bag": partial(bag, "ros1"),
    "evt3-sqlite": partial(bag, "sqlite"),
    "evt3-mcap": partial(bag, "mcap"),
    "array-ros1.bag": array_bag,
}


def main(seconds: float = 1.0, only: str = "") -> None:
    """`only` is a part of the names of the files to time."""
    events = make_events(seconds)
    rows = []
    for name in (name for name in WRITERS if only in name):
        with TemporaryDirectory() as folder:
            WRITERS[name](warm_up := Path(folder, f"first-{name}"), events[:50_000])
            WRITERS[name](path := Path(folder, name), events)
            next(celloc.read_events(warm_up).packets())
            started = time.process_time()
            with celloc.read_events(path) as recording:
                first_us, _ = recording.span_us
                opened = time.process_time()
                assert sum(map(len, recording.packets(first_us))) == len(events)
            rate = len(events) / (time.process_time() - started) / 1e6
            rows.append(
                {"File": name, "Opening, s": opened - started, "Million events a second, opening included": rate}
            )
    print(tabulate(rows, "keys", "github", floatfmt=".2f"))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
