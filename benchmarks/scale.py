"""Time and memory with a very long recording and very large maps. Linux only; it needs about 6 GB of free disk.

    python benchmarks/scale.py [--events 1e9] [--points 1e8] [--model fast] [--folder DIR]

The recording is one simulated second, played over and over. The "wide" map is the simulated street and copies of it
out of sight; the "dense" map is the same street, scanned over and over. Each figure comes from a fresh process.
"""

import argparse
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import celloc
from celloc.formats.clouds.ply import write_ply
from celloc.formats.events.dsec import write_events
from celloc.simulator.recording import Recording, Scenario

LOOP_US = 1_000_000
COPY_SPACING_METRES = 1000.0
SPREAD_QUERIES = 20


def peak_gb():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def query_recording(path, map_path, camera, guess, query_us, model):
    localizer = celloc.Localizer(celloc.read_map(map_path), camera, model)
    before, start = bytes_read(), time.perf_counter()
    source = celloc.read_events(path)
    loops = (source.span_us[1] - source.span_us[0]) // LOOP_US + 1
    source.window(query_us + loops // 2 * LOOP_US)
    first = f"{time.perf_counter() - start:.2f} s, {(bytes_read() - before) / 1e6:.0f} MB"
    print(f"  opening it and reading a window in the middle: {first} of {path.stat().st_size / 1e6:.0f} MB")
    times = query_us + np.linspace(0, loops - 1, SPREAD_QUERIES).astype(np.int64) * LOOP_US
    trusted = sum(localizer.localize(source.window(end_us), guess).trusted for end_us in times)
    print(f"  {SPREAD_QUERIES} queries from end to end, {trusted} trusted: peak memory {peak_gb():.2f} GB")
    start = time.perf_counter()
    count = sum(map(len, source.packets()))
    speed = count / (time.perf_counter() - start) / 1e6
    print(f"  then all {count:,} events as a tracker reads them: {speed:.0f} million/s, peak {peak_gb():.2f} GB")


def query_map(path, small_path, camera, queries, model):
    small, start = celloc.read_map(small_path), time.perf_counter()
    large = celloc.read_map(path)
    print(f"  {len(large):,} points load in {time.perf_counter() - start:.1f} s, peak memory {peak_gb():.2f} GB")
    localizers, seconds = [celloc.Localizer(point_map, camera, model) for point_map in (small, large)], []
    for events, guess in queries:
        for localizer in localizers:
            start = time.perf_counter()
            localizer.localize(events, guess)
            seconds.append(time.perf_counter() - start)
    in_small, in_large = np.median(np.reshape(seconds, (-1, 2))[1:], axis=0)
    print(f"  a query: {in_large:.3f} s, {in_large / in_small:.2f} times one in {len(small):,} points")


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def write_large_map(path, points, count, dense):
    copies, rng = -(-count // len(points)), np.random.default_rng(0)
    large, side = np.empty((copies, len(points), 3), np.float32), int(np.sqrt(copies)) + 1
    for copy in range(copies):
        noise = 0.04 * (rng.random(points.shape, np.float32) - 0.5) if dense else 0
        large[copy] = points + (noise if dense else COPY_SPACING_METRES * np.array([*divmod(copy, side), 0]))
    write_ply(path, large.reshape(-1, 3)[:count])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=float, default=1e9)
    parser.add_argument("--points", type=float, default=1e8)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--folder", help="where the temporary files go")
    options = parser.parse_args()

    recording = Recording(Scenario("street", seed=1, seconds=LOOP_US / 1e6))
    guesses, start_us = recording.guesses(0.5, 5), recording.events.span_us[0]
    loop = recording.events.between(start_us, start_us + LOOP_US)
    queries = [(recording.events.window(t_us), pose) for t_us, pose in zip(guesses.t_us, guesses.poses, strict=True)]
    with TemporaryDirectory(dir=options.folder) as name:
        small, large, events = (Path(name, file) for file in ("small.ply", "large.ply", "events.h5"))
        write_ply(small, recording.points)
        if options.events:
            shifts = range(0, int(np.ceil(options.events / len(loop))) * LOOP_US, LOOP_US)
            print(f"A recording of {len(shifts) * len(loop):,} events in {len(shifts)} s, as DSEC's HDF5", flush=True)
            write_events(events, (celloc.Events(loop.t_us + shift, loop.x, loop.y, loop.on) for shift in shifts))
            arguments = (recording.camera, guesses.poses[4], guesses.t_us[4], options.model)
            in_fresh_process(query_recording, events, small, *arguments)
            events.unlink()
        for layout in ("wide", "dense") if options.points else ():
            print(f"A {layout} map, as binary PLY", flush=True)
            write_large_map(large, recording.points, int(options.points), layout == "dense")
            in_fresh_process(query_map, large, small, recording.camera, queries, options.model)


if __name__ == "__main__":
    main()
