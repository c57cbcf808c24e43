"""The processor time of every reader, through Python and as `celloc inspect`, on a small and a large file.

    PYTHONPATH=tests python benchmarks/readers.py

The files are made by the tests' writers. Their events lie at random places, which is the worst case for compression.
"""

import contextlib
import io
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from formats.bag_writers import BagWriter
from formats.writers import EVENT_WRITERS, MAP_WRITERS, POSE_WRITERS, make_events, make_points, make_trajectory
from tabulate import tabulate

import celloc
from celloc.cli.main import main as command_line

EVENTS_PER_SECOND = 1e6


def bag_writer(storage: str, encoding: str) -> Callable:
    return lambda path, events: BagWriter(storage).add_events(events, encoding).write(path)


BAG_WRITERS = {
    f"{storage}-{encoding}.bag": bag_writer(storage, encoding)
    for storage, encoding in (("ros1", "array"), ("sqlite", "evt3"), ("mcap", "evt3"), ("mcap", "libcaer_cmp"))
}
KINDS = {
    "events": (
        EVENT_WRITERS | BAG_WRITERS,
        lambda count: make_events(count, count / EVENTS_PER_SECOND),
        lambda path: sum(map(len, celloc.read_events(path).packets())),
    ),
    "points": (MAP_WRITERS, make_points, celloc.read_map),
    "poses": (POSE_WRITERS, make_trajectory, celloc.read_poses),
}


def seconds_of(work: Callable, argument: object) -> float:
    started = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        work(argument)
    return time.process_time() - started


def main(events: int = 2_000_000, points: int = 1_000_000, poses: int = 100_000, only: str = "") -> None:
    """The small files hold a tenth as much. `only` is a part of the names of the files to time."""
    rows = []
    for (kind, (writers, make, read)), large in zip(KINDS.items(), (events, points, poses), strict=True):
        contents = [make(large // 10), make(large)]
        for name in (name for name in writers if only in name):
            row = {"File": name, "Holds": f"{large:,} {kind}"}
            for size, content in zip(("small", "large"), contents, strict=True):
                with TemporaryDirectory() as folder:
                    path = writers[name](Path(folder, name), content) if name in BAG_WRITERS else None
                    if path is None:
                        writers[name](path := Path(folder, name), content)
                    if size == "small":
                        read(path)  # The first use imports and compiles.
                    row[f"Read {size}, s"] = seconds_of(read, path)
                    row[f"inspect {size}, s"] = seconds_of(command_line, ["inspect", str(path)])
            rows.append(row)
    print(tabulate(rows, "keys", "github", floatfmt=".3f"))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
