"""The time of the paper's method. It needs the train extra.

python benchmarks/cell_speed.py
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tyro

from celloc.evaluation.bench import SCENARIO
from celloc.geometry.poses import invert, offset_pose, random_offsets
from celloc.localizer import Localizer
from celloc.methods.base import NoPose, Sample
from celloc.methods.cell.method import Cell
from celloc.methods.cell.refinement import refined
from celloc.methods.cell.settings import Recipe, Training, preset
from celloc.simulator.recording import Recording


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def cell_seconds(recording: Recording, device: str) -> tuple[float, float]:
    """A whole query of the full network, whose weights are random, and edge refinement on the true edges."""
    rng = np.random.default_rng(0)
    guesses = recording.guesses()
    model = Cell(replace(preset("cell", Recipe(crop=(512, 288))), training=Training(augment=False)))
    localizer = Localizer(recording.point_map, recording.camera, model, device)
    events = recording.events.window(guesses.t_us[0])
    true = recording.truth.at(guesses.t_us[0])
    guess = guesses.poses[0]
    edges = model.prepare(Sample(events, recording.point_map, recording.camera, true, guess), rng)["edges"]
    prediction = model.predict(events, recording.point_map, recording.camera, guess)
    with suppress(NoPose):
        model.solve(prediction, rng)
    prediction = replace(prediction, edges=edges.float().numpy())
    starts = offset_pose(random_offsets(rng, 9, 0.02, 0.2)) @ invert(true) @ guess
    refinement = np.median([seconds_of(refined, prediction, start, "both", 300) for start in starts])
    return seconds_of(localizer.localize, events, guess), float(refinement)


def main(device: str = "cpu") -> None:
    query_s, refinement_s = cell_seconds(Recording(SCENARIO), device)
    print(f"A whole query: {query_s:.1f} s. Edge refinement: {1000 * refinement_s:.0f} ms.")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
