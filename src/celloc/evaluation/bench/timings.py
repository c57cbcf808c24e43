"""The things that `celloc bench` times."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from celloc.events.packet import Events
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import invert, offset_pose, random_offsets
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate, Localizer
from celloc.methods.base import NoPose, Sample
from celloc.methods.cell.method import Cell
from celloc.methods.cell.refinement import refined
from celloc.methods.cell.settings import Recipe, Training, preset
from celloc.simulator.recording import Recording
from celloc.tracking.tracker import Tracker

LEAR_GFLOP = 1186
_MATRIX_SIDE = 2048


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def floor_seconds() -> float:
    """LEAR's arithmetic at this machine's best float32 matrix-multiply rate: no float32 LEAR can be faster."""
    matrix = torch.rand(_MATRIX_SIDE, _MATRIX_SIDE)
    best = min(seconds_of(torch.mm, matrix, matrix) for _ in range(8))
    return LEAR_GFLOP / (2e-9 * _MATRIX_SIDE**3 / best)


def cold_queries(localizer: Localizer, recording: Recording) -> list[Estimate]:
    """The first, which compiles, is left out."""
    guesses = recording.guesses()
    queries = zip(guesses.t_us, guesses.poses, strict=True)
    return [localizer.localize(recording.events.window(t_us), guess) for t_us, guess in queries][1:]


def tracking_steps(localizer: Localizer, recording: Recording, events_per_window: int = 0) -> list[Estimate]:
    """Each step's time includes taking in its packet. The first three, which find the pose and speed, are left out."""
    guesses, steps = recording.guesses(), []
    tracker = Tracker(localizer, guesses.poses[0], int(guesses.t_us[0]))
    for packet in _packets(recording, events_per_window):
        started = time.perf_counter()
        made = tracker.push(packet) + tracker.advance(packet.end_us)
        steps += [replace(step, solve_ms=1000 * (time.perf_counter() - started) / len(made)) for step in made]
    return steps[3:]


def _packets(recording: Recording, events_per_window: int) -> Iterator[Events]:
    for t_us in recording.query_times_us.tolist():
        window = recording.events.window(t_us)
        yield window[np.linspace(0, len(window) - 1, events_per_window or len(window)).astype(int)]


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
