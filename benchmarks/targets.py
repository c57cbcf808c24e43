"""The project's targets for size and speed, beside what this machine does. Linux only; keep the machine quiet.

    python benchmarks/targets.py --cache /tmp/celloc [--drives drive_a/ drive_b/] [--wheels] [--only live first]

Each figure comes from a fresh process, held to one or two cores. The simulated recordings are kept in the cache. Drives
are folders like those that `celloc simulate` writes.
"""

import os
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import target_jobs as jobs
import tyro

import celloc
from celloc.evaluation.bench import LARGE_CAMERA
from celloc.simulator.export import write_recording
from celloc.simulator.recording import Recording, Scenario

SCENARIO = Scenario("street", seed=1007, seconds=4.0)
LARGE_SCENARIO = replace(SCENARIO, camera=LARGE_CAMERA, seconds=2.0)
PLATFORMS = {
    "Linux x86-64": [f"manylinux{glibc}_x86_64" for glibc in ("2014", "_2_24", "_2_27", "_2_28")],
    "Linux aarch64": [f"manylinux{glibc}_aarch64" for glibc in ("2014", "_2_24", "_2_27", "_2_28")],
    "macOS": ["macosx_14_0_arm64"],
}
Row = tuple[str, str, str]
Group = Literal["query", "tracking", "large", "drives", "live", "busy", "wide", "first", "memory"]


@dataclass(frozen=True)
class Options:
    cache: Path
    model: str = "fast"
    drives: tuple[Path, ...] = ()
    only: tuple[Group, ...] = ()
    wheels: bool = False
    """Also download the base install for three platforms."""
    live_seconds: float = 20.0
    """How long the live run lasts in which memory is watched."""

    def recording(self, scenario: Scenario = SCENARIO) -> Path:
        folder = self.cache / f"targets-{scenario.camera.width}"
        if not (folder / "truth.tum").exists():
            write_recording(Recording(scenario), folder)
        return folder


@contextmanager
def held_to(cores: int, **environment: str) -> Iterator[None]:
    """For the processes that are started inside."""
    allowed = os.sched_getaffinity(0)
    before = dict(os.environ)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    # An installed package has its bytecode. One that runs from a checkout must be allowed to write it.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    os.environ.update(environment)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
        os.environ.clear()
        os.environ.update(before)


def fresh(cores: int, job: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    with held_to(cores, **environment), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


@dataclass(frozen=True)
class Command:
    first_pose_s: float
    whole_s: float
    peak_gb: float


def track_command(folder: Path, model: str, *flags: str) -> Command:
    files = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml", "init": "init.tum"}
    with TemporaryDirectory() as out, held_to(2):
        arguments = [f"--{flag}={folder / name}" for flag, name in files.items()]
        command = [sys.executable, "-m", "celloc", "track", f"--model={model}", f"--out={out}", *arguments, *flags]
        started = time.perf_counter()
        frames = Path(out, "frames.csv")
        first_pose_s = 0.0
        peak_gb = 0.0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                if not first_pose_s and frames.exists() and frames.read_text().count("\n") > 1:
                    first_pose_s = time.perf_counter() - started
                peak_gb = max(peak_gb, jobs.memory_gb("VmHWM", process.pid))
                time.sleep(0.01)
        return Command(first_pose_s, time.perf_counter() - started, peak_gb)


def wheels() -> Iterator[Row]:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for name, tags in PLATFORMS.items():
        with TemporaryDirectory() as folder:
            flags = ["--quiet", "--only-binary=:all:", f"--dest={folder}", *(f"--platform={tag}" for tag in tags)]
            subprocess.run([sys.executable, "-m", "pip", "download", *flags, *project["dependencies"]], check=True)
            megabytes = sum(wheel.stat().st_size for wheel in Path(folder).iterdir()) / 1e6
        yield f"Wheels of the base install, {name}", f"{megabytes:.0f} MB", "≤ 350 MB"


def query(options: Options) -> Iterator[Row]:
    floor_s = fresh(2, jobs.floor_seconds)
    query_s = fresh(2, jobs.query_seconds, options.recording(), options.model)
    yield "Cold query", f"{1000 * query_s:.0f} ms, {floor_s / query_s:.0f} times under {floor_s:.1f} s", "≥ 60 times"


def tracking(options: Options) -> Iterator[Row]:
    speed, trusted = fresh(1, jobs.tracking_speed, options.recording(), options.model)
    yield "Tracking on one core", f"{speed:.2f} times real time, {trusted:.0%} trusted", "≥ 1"


def large(options: Options) -> Iterator[Row]:
    speed, trusted = fresh(2, jobs.tracking_speed, options.recording(LARGE_SCENARIO), options.model, 30e6)
    yield "Tracking at 1280×720, 30 M events/s", f"{speed:.2f} times real time, {trusted:.0%} trusted", "≥ 1"


def drives(options: Options) -> Iterator[Row]:
    for folder in options.drives:
        run = track_command(folder, options.model)
        length_s = (celloc.read_events(folder / "events.h5").span_us[1] - jobs.start_of(folder)[1]) / 1e6
        share = (run.whole_s - run.first_pose_s) / length_s
        yield f"`track` on {folder.name}, after start-up", f"{share:.2f} of its length, {run.peak_gb:.2f} GB", "≤ 1"


def live(options: Options) -> Iterator[Row]:
    for state, is_lost in (("tracking", False), ("lost", True)):
        run = fresh(2, jobs.live_run, options.recording(), options.model, SCENARIO.seconds - 0.2, is_lost)
        measured = f"{run.longest_push_ms:.0f} ms; {run.event_age_ms:.0f} ms; {run.trusted:.0%} trusted"
        yield f"Live at 100 Hz, {state}: longest push; age of events", measured, "≤ 50 ms; ≤ 100 ms"


def busy(options: Options) -> Iterator[Row]:
    job = (jobs.query_seconds, options.recording(), options.model)
    with held_to(2):
        hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        default_s, single_s = fresh(2, *job), fresh(2, *job, OMP_NUM_THREADS="1")
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    yield "A query beside two busy processes", f"{default_s / single_s:.2f} times one thread's", "≤ 1.3"


def wide(options: Options) -> Iterator[Row]:
    job = (jobs.query_seconds, options.recording(), options.model)
    ratio = fresh(2, *job, 20_000_000) / fresh(2, *job)
    yield "A query with 20 M more points elsewhere", f"{ratio:.2f} times the small map's", "≤ 1.2"


def first(options: Options) -> Iterator[Row]:
    runs = [track_command(options.recording(), options.model) for _ in range(3)][1:]
    yield "First pose of `track`", f"{min(run.first_pose_s for run in runs):.2f} s", "≤ 1 s"
    yield "Peak memory of `track`", f"{max(run.peak_gb for run in runs):.2f} GB", "≤ 0.4 GB"


def memory(options: Options) -> Iterator[Row]:
    run = fresh(2, jobs.live_run, options.recording(), options.model, options.live_seconds, False)
    growth = f"{1000 * (run.final_gb - run.halfway_gb):+.0f} MB in its second half"
    yield f"Memory of a live run of {options.live_seconds:g} s", growth, "flat"


def main(options: Options) -> None:
    groups = (query, tracking, large, drives, live, busy, wide, first, memory)
    chosen = [group(options) for group in groups if group.__name__ in options.only or not options.only]
    print("| | Measured | Target |\n|---|---|---|")
    for rows in [wheels(), *chosen] if options.wheels else chosen:
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(tyro.cli(Options, description=__doc__))
