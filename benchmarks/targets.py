"""The project's targets for speed, beside what this machine does.

python benchmarks/targets.py
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import tyro
from tabulate import tabulate

from celloc.evaluation.bench import SCENARIO, timings
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import invert, offset_pose, random_offsets
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Localizer
from celloc.methods.base import NoPose, Sample
from celloc.methods.cell.method import Cell
from celloc.methods.cell.refinement import refined
from celloc.methods.cell.settings import Recipe, Training, preset
from celloc.simulator.export import write_recording
from celloc.simulator.recording import Recording

LEAR_GFLOP = 1186
_MATRIX_SIDE = 2048
QUERY_TIMES_UNDER_FLOOR = 20


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def floor_seconds() -> float:
    """LEAR's arithmetic at this machine's best float32 matrix-multiply rate: no float32 LEAR can be faster."""
    matrix = torch.rand(_MATRIX_SIDE, _MATRIX_SIDE)
    best = min(seconds_of(torch.mm, matrix, matrix) for _ in range(8))
    return LEAR_GFLOP / (2e-9 * _MATRIX_SIDE**3 / best)


def cell_seconds(recording: Recording, device: str) -> tuple[float, float]:
    """A whole query of the full network, whose weights are random, and edge refinement on the true edges."""
    rng, guesses = np.random.default_rng(0), recording.guesses()
    model = Cell(replace(preset("cell", Recipe(crop=(512, 288))), training=Training(augment=False)))
    localizer = Localizer(recording.point_map, recording.camera, model, device)
    events, true, guess = (
        recording.events.window(guesses.t_us[0]),
        recording.truth.at(guesses.t_us[0]),
        guesses.poses[0],
    )
    edges = model.prepare(Sample(events, recording.point_map, recording.camera, true, guess), rng)["edges"]
    prediction = model.predict(events, recording.point_map, recording.camera, guess)
    with suppress(NoPose):
        model.solve(prediction, rng)
    prediction = replace(prediction, edges=edges.float().numpy())
    starts = offset_pose(random_offsets(rng, 9, 0.02, 0.2)) @ invert(true) @ guess
    refinement = np.median([seconds_of(refined, prediction, start, "both", 300) for start in starts])
    return seconds_of(localizer.localize, events, guess), float(refinement)


def command_costs(recording: Recording, folder: Path, model: str) -> tuple[float, float, float]:
    """Seconds for `--help` and for `localize` of one pose, and the peak gigabytes of `track`."""
    guesses = recording.guesses()
    write_tum(folder / "one.tum", Trajectory(guesses.t_us[:1], guesses.poses[:1]))
    files = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml", "init": "one.tum", "out": "run"}
    flags = [f"--model={model}", *(f"--{flag}={folder / name}" for flag, name in files.items())]
    help_s = min(seconds_of(_celloc, "--help") for _ in range(3))
    first_s = min(seconds_of(_celloc, "localize", *flags) for _ in range(2))
    _celloc("track", *flags)
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return help_s, first_s, peak_bytes / 1e9


def _celloc(*arguments: str) -> None:
    done = subprocess.run([sys.executable, "-m", "celloc", *arguments], capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr)


def figures(model: str, device: str, quick: bool) -> Iterator[tuple[str, float, str, str]]:
    """Names, values, units and targets."""
    floor_ms = 1000 * floor_seconds()
    yield "Floor: LEAR's arithmetic at the best float32 rate", floor_ms, "ms", ""
    query, *tracks = timings(model, device, quick)
    yield query.name, query.value, query.unit, f"at most {floor_ms / QUERY_TIMES_UNDER_FLOOR:.0f}"
    for track in tracks:
        yield track.name, track.value, track.unit, "at least 1"
    if quick:
        return
    recording = Recording(SCENARIO)
    with TemporaryDirectory() as folder:
        write_recording(recording, Path(folder))
        help_s, first_s, peak_gb = command_costs(recording, Path(folder), model)
    yield "celloc --help", help_s, "s", "at most 0.3"
    yield "celloc localize, one pose", first_s, "s", "at most 4"
    yield "celloc track, peak memory", peak_gb, "GB", "at most 1"
    query_s, refinement_s = cell_seconds(recording, device)
    yield "cell, whole query", query_s, "s", ""
    yield "Edge refinement", 1000 * refinement_s, "ms", "at most 20"


def main(model: str = "fast", device: str = "cpu", quick: bool = False) -> None:
    print(tabulate(figures(model, device, quick), ["", "Measured", "", "Target"], "github", floatfmt=".4g"))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
