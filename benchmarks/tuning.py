"""Tune the shipped model on one pass of a simulated site, and score it on a second, under other light and traffic.

python benchmarks/tuning.py --work /tmp/tuning
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from tabulate import tabulate

import celloc
from celloc.cli.main import main as celloc_command
from celloc.datasets.frames import spread
from celloc.limits import WRONG_METRES, WRONG_METRES_INDOORS
from celloc.methods.base import Sample
from celloc.simulator.export import write_recording
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario
from celloc.simulator.rig import site_visit
from celloc.training.pose_error import median_errors
from celloc.training.trials import ORDINARY, Query, answer

_OTHER_SITE_SEEDS = 100
_OTHER_SITE_SECONDS = 2.0


def queries_of(recording: Recording, point_map: celloc.PointMap, count: int) -> list[Query]:
    guesses = recording.guesses()
    limit = WRONG_METRES_INDOORS if recording.route.indoors else WRONG_METRES
    queries = []
    for index in spread(len(guesses), count):
        t_us = int(guesses.t_us[index])
        truth = recording.truth.at(t_us)
        sample = Sample(recording.events.window(t_us), point_map, recording.camera, truth, guesses.poses[index])
        queries.append(Query(ORDINARY, sample, limit_metres=limit))
    return queries


def rows_of(site: Scenario, models: dict[str, str], point_map: celloc.PointMap, count: int) -> Iterator[dict]:
    second = queries_of(Recording(site_visit(site, 1)), point_map, count)
    other_site = Recording(site_visit(replace(site, seed=site.seed + _OTHER_SITE_SEEDS, seconds=_OTHER_SITE_SECONDS)))
    elsewhere = queries_of(other_site, other_site.point_map, count)
    swapped = [
        Query("another place", replace(here.sample, events=there.sample.events))
        for here, there in zip(second, elsewhere, strict=False)
    ]
    for name, path in models.items():
        model = celloc.load_model(path)
        here, there, mixed = ([answer(query, model) for query in queries] for queries in (second, elsewhere, swapped))
        metres, degrees = median_errors(here)
        yield {
            "Site": f"{site.scene} {site.seed}",
            "Model": name,
            "Median": f"{100 * metres:.2f} cm, {degrees:.3f}°",
            "Trusted": f"{np.mean([each.estimate.trusted for each in here]):.0%} of {len(here)}",
            "Wrong": sum(each.estimate.trusted and each.wrong for each in here),
            "Another site": f"{100 * median_errors(there)[0]:.2f} cm",
            "Wrong there": sum(each.estimate.trusted and each.wrong for each in there),
            "Its events, this map: trusted": f"{sum(each.estimate.trusted for each in mixed)} of {len(mixed)}",
        }


def main(
    work: Path,
    model: str = "fast",
    scenes: tuple[str, ...] = ("plaza", "warehouse"),
    seeds: tuple[int, ...] = (70, 71, 72),
    seconds: float = 10.0,
    width: int = 640,
    queries: int = 50,
    train: str = "--steps 650",
) -> None:
    """Flags for celloc train go as --train='--steps 100'. A second run reuses the first passes and tuned models."""
    camera = DEFAULT_CAMERA.resized(width, width * 3 // 4)
    for site in (Scenario(scene, seed, seconds, camera) for scene in scenes for seed in seeds):
        folder = work / f"{site.scene}-{site.seed}"
        first_pass, tuned = folder / "first-pass", folder / "tuned"
        if not (first_pass / "truth.tum").exists():
            write_recording(Recording(site_visit(site)), first_pass)
        started = time.process_time()
        command = ["train", "--from", model, "--data", str(first_pass), "--whole", "--out", str(tuned)]
        if celloc_command([*command, *train.split()]):
            raise SystemExit(1)
        print(f"Tuning took {(time.process_time() - started) / 60:.1f} minutes of processor time.")
        point_map = celloc.read_map(first_pass / "map.ply")
        rows = rows_of(site, {"Start": model, "Tuned": str(tuned)}, point_map, queries)
        print(tabulate(rows, "keys", "github", disable_numparse=True), flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
