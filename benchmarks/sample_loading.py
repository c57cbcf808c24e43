"""The time to load one training sample of M3ED's size, on one core. Exits with 1 if it is 100 ms or more.

    OPENBLAS_NUM_THREADS=1 python benchmarks/sample_loading.py

The command line sets that variable too. The events are 15 million a second at 1280x720, stored as M3ED stores them.
They lie at random places, which is the worst case for the compression. The map is a street of 25 million points.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import h5py
import numpy as np
import torch
import tyro

from celloc import Camera, PointMap, Trajectory
from celloc.cli.process import keep_freed_memory
from celloc.datasets.frames import EventFile, Frames
from celloc.datasets.stream import RecordedStream
from celloc.geometry.poses import level_camera
from celloc.training.models import starting_model

CAMERA = Camera(1280, 720, 1034.0, 1034.0, 636.0, 364.0, "radtan", (-0.3, 0.1, 0.0, 0.0))
EVENTS_PER_WINDOW = 1_500_000
STREET_METRES = 500
TARGET_MS = 100


def write_events(path, windows, rng):
    count = windows * EVENTS_PER_WINDOW
    columns = {"x": (CAMERA.width, "u2"), "y": (CAMERA.height, "u2"), "p": (2, "i1")}
    with h5py.File(path, "w") as file:
        left, storage = file.create_group("prophesee/left"), {"chunks": (40_000,), "compression": "lzf"}
        for name, (limit, dtype) in columns.items():
            left.create_dataset(name, data=rng.integers(limit, size=count, dtype=dtype), **storage)
        left.create_dataset("t", data=np.arange(count) // 15, **storage)
        left["ms_map_idx"] = np.arange(0, count, 15_000, np.uint64)


def street(points, rng):
    """The ground and two walls, a million points at a time."""
    for _ in range(0, points, 1_000_000):
        x, around = rng.uniform(0, STREET_METRES, 1_000_000), rng.uniform(-25, 25, 1_000_000)
        yield np.column_stack([x, np.clip(around, -10, 10), np.maximum(np.abs(around) - 10, 0)])


def median_ms(work, count):
    work(0)
    times = []
    for index in range(count):
        started = time.process_time()
        work(index)
        times.append(time.process_time() - started)
    return 1000 * np.median(times)


def main(windows: int = 20, map_points: int = 25_000_000, samples: int = 20) -> int:
    keep_freed_memory()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    positions = np.linspace([50, 0, 1.5], [STREET_METRES - 150, 0, 1.5], windows)
    truth = Trajectory(100_000 * np.arange(1, windows + 1), level_camera(positions, np.zeros(windows)))
    with TemporaryDirectory() as folder:
        path = Path(folder, "street_data.h5")
        write_events(path, windows, rng)
        stream = RecordedStream([Frames("street", EventFile(path), CAMERA, truth, PointMap(street(map_points, rng)))])
        slowest_ms = median_ms(lambda index: stream(index, rng), samples)
        print(f"Reading a sample: {slowest_ms:.0f} ms of processor time")
        for name in ("fast", "cell"):
            model = starting_model(name, None, (), "m3ed-day", seed=0)
            total_ms = median_ms(lambda index, model=model: model.prepare(stream(index, rng), rng), samples)
            print(f"Reading it and making the inputs and targets of {name}: {total_ms:.0f} ms")
            slowest_ms = max(slowest_ms, total_ms)
    return int(slowest_ms >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
