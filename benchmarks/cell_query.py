"""The time of a whole query of the paper's method, and of its edge refinement. Exits with 1 if that takes 20 ms.

    python benchmarks/cell_query.py

The network is the full one at 512x288 with 24 iterations. Its weights are random, which costs the same; refinement is
timed on the edges that training aims for, from poses that are 2 cm and 0.2 degrees off.
"""

import sys
import time
from dataclasses import replace

import numpy as np
import torch
import tyro

from celloc import Localizer
from celloc.geometry.poses import invert, offset_pose, random_offsets
from celloc.methods.cell.method import Cell
from celloc.methods.cell.refinement import refined
from celloc.methods.cell.settings import Recipe, Training, preset
from celloc.methods.method import Sample
from celloc.simulator.recording import Recording, Scenario

TARGET_MS = 20


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def main(threads: int = 2, queries: int = 3) -> int:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    rng, recording = np.random.default_rng(0), Recording(Scenario("street", seconds=0.1 * queries))
    model = Cell(replace(preset("cell", Recipe(crop=(512, 288))), training=Training(augment=False)))
    localizer, guesses = Localizer(recording.point_map, recording.camera, model), recording.guesses()
    query_s, refinement_s = [], []
    for t_us, guess in zip(guesses.t_us, guesses.poses, strict=True):
        events, true = recording.events.window(t_us), recording.truth.at(t_us)
        edges = model.prepare(Sample(events, recording.point_map, recording.camera, true, guess), rng)["edges"]
        prediction = model.predict(events, recording.point_map, recording.camera, guess)
        prediction = replace(prediction, edges=edges.float().numpy())
        starts = offset_pose(random_offsets(rng, 5, 0.02, 0.2)) @ invert(true) @ guess
        refinement_s += [seconds_of(refined, prediction, start, "both", 300) for start in starts]
        query_s.append(seconds_of(localizer.localize, events, guess))
    refinement_ms = 1000 * np.median(refinement_s)
    print(f"Whole query: {np.median(query_s):.2f} s on {threads} threads. Edge refinement: {refinement_ms:.1f} ms.")
    return int(refinement_ms >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
