"""The time and peak memory of each command, on a short simulated street and on one ten times as long. Linux only.

    python benchmarks/commands.py

"In Python" is the short job again, in a process that has done it once: nothing is left to import.
"""

import contextlib
import io
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tyro
from tabulate import tabulate

from celloc import Trajectory
from celloc.cli.main import main as command_line
from celloc.formats.clouds.ply import write_ply
from celloc.formats.poses.tum import write_tum
from celloc.progress import progress
from celloc.simulator.recording import Recording, Scenario

SEED = 11
RUN = "--map data/map.ply --events data/events.h5 --camera data/camera.yaml --init data/init.tum --out out"
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def commands(seconds: float) -> list[list[str]]:
    lines = [
        f"simulate --scene street --seed {SEED} --seconds {seconds} --out data",
        "inspect data/events.h5",
        "map --scans scans --poses lidar.tum --out out.ply",
        f"localize {RUN}",
        f"track {RUN}",
        f"train --from fast --data data --steps {round(5 * seconds)} --validations 1 --held-out 8 "
        "--trust-frames 8 --out out",
        "evaluate --data data --out out",
    ]
    return [line.split() for line in lines]


def write_scans(seconds: float) -> None:
    Path("scans").mkdir()
    poses = []
    for pose, points in Recording(Scenario("street", SEED, seconds, scan_spacing=0.5)).sweeps():
        write_ply(Path("scans", f"{len(poses)}.ply"), points[:, :3])
        poses.append(pose)
    write_tum(Path("lidar.tum"), Trajectory(100_000 * np.arange(len(poses)), np.array(poses)))


def in_fresh_process(arguments: list[str]) -> str:
    shutil.rmtree("out", ignore_errors=True)
    # A child's peak memory starts at that of the process that it was forked from, so a small one stands between.
    started, command = time.perf_counter(), [sys.executable, "-c", MEASURE, sys.executable, "-m", "celloc", *arguments]
    kilobytes = int(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])
    return f"{time.perf_counter() - started:.1f} s, {kilobytes * 1024 / 1e9:.2f} GB"


def in_this_process(arguments: list[str]) -> str:
    for _ in range(2):
        shutil.rmtree("out", ignore_errors=True)
        started = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            assert command_line(arguments) == 0, arguments
    return f"{time.perf_counter() - started:.2f} s"


def main(seconds: float = 1.0) -> None:
    rows: dict[str, dict[str, str]] = {}
    for length in (seconds, 10 * seconds):
        with TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_scans(length)
            for arguments in progress(commands(length), f"{length:g} s of data"):
                row = rows.setdefault(arguments[0], {"Command": arguments[0]})
                row[f"{length:g} s of data"] = in_fresh_process(arguments)
                if length == seconds:
                    row["In Python"] = in_this_process(arguments)
    print(tabulate(rows.values(), "keys", "github"))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
