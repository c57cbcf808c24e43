"""All the timings, beside their targets."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from celloc.evaluation.bench import timings
from celloc.geometry.camera import Camera
from celloc.localizer import Estimate, Localizer
from celloc.simulator.export import write_recording
from celloc.simulator.recording import Recording, Scenario

_SCENARIO = Scenario("plaza", seed=7, seconds=2.0)
_LARGE_CAMERA = Camera(1280, 720, 1030.0, 1030.0, 636.0, 364.0, "radtan", (-0.09, 0.04, 0.0004, -0.0002))


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    limit: float | None = None
    stage_ms: dict[str, float] = field(default_factory=dict)


def figures(model: str, device: str, quick: bool) -> Iterator[Figure]:
    """`quick` keeps to the queries at 640x480."""
    recording = Recording(replace(_SCENARIO, seconds=0.6) if quick else _SCENARIO)
    localizer = Localizer(recording.point_map, recording.camera, model, device)
    floor_ms = 1000 * timings.floor_seconds()
    yield Figure("Floor: LEAR's arithmetic at the best float32 rate", floor_ms, "ms")
    yield _typical("Cold query", timings.cold_queries(localizer, recording), floor_ms / 20)
    steps = timings.tracking_steps(localizer, recording)
    yield _typical("Tracking step", steps, floor_ms / 80)
    yield Figure("Tracking step, mean", float(np.mean([step.solve_ms for step in steps])), "ms", 100)
    if quick:
        return

    with TemporaryDirectory() as folder:
        write_recording(recording, Path(folder))
        help_s, first_s, peak_gb = timings.command_costs(recording, Path(folder), model)
    yield Figure("celloc --help", help_s, "s", 0.3)
    yield Figure("celloc localize, one pose", first_s, "s", 4)
    yield Figure("celloc track, peak memory", peak_gb, "GB", 1)

    large = Recording(replace(_SCENARIO, camera=_LARGE_CAMERA, seconds=1.4))
    steps = timings.tracking_steps(Localizer(large.point_map, large.camera, model, device), large, 1_500_000)
    yield _typical("Tracking step, 1280x720, 15 M events/s", steps, 100)

    query_s, refinement_s = timings.cell_seconds(recording, device)
    yield Figure("cell, whole query", 1000 * query_s, "ms")
    yield Figure("Edge refinement", 1000 * refinement_s, "ms", 20)


def _typical(name: str, estimates: list[Estimate], limit_ms: float) -> Figure:
    stages = dict.fromkeys(stage for estimate in estimates for stage in estimate.stage_ms)
    stage_ms = {stage: float(np.median([each.stage_ms.get(stage, 0) for each in estimates])) for stage in stages}
    return Figure(name, float(np.median([estimate.solve_ms for estimate in estimates])), "ms", limit_ms, stage_ms)
