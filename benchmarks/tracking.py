"""Track a car and a drone through simulated scenes that training does not use; then through trouble.

    python benchmarks/tracking.py --cache /tmp/celloc-tracking

The recordings are simulated once and kept in the cache. Delete it when the simulator changes.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import tyro

import celloc
from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.metrics import WRONG_DEGREES, WRONG_METRES, error_sizes, error_vectors, score
from celloc.progress import progress
from celloc.simulator.export import write_recording
from celloc.simulator.recording import Recording, Scenario

SCENARIOS = {"car": Scenario("plaza", seed=61, speed=10.0), "drone": Scenario("warehouse", seed=62, speed=1.0)}
STEPS_A_SECOND = 1_000_000 // WINDOW_US
LEAD_IN, JUMP_METRES = 15, 20


@dataclass(frozen=True)
class Step:
    """Which of the recording's windows the camera is at, and whether it sees it."""

    window: int
    seen: bool = True


def playing(first: int, count: int, seen: bool = True) -> list[Step]:
    return [Step(window, seen) for window in range(first, first + count)]


class Course:
    """A cached recording, whose windows can be played in any order."""

    def __init__(self, scenario: Scenario, cache: Path, model: str) -> None:
        folder = cache / f"{scenario.scene}-{scenario.seed}-{scenario.seconds:g}s-stop-{scenario.stop[1]:g}"
        if not (folder / "complete").exists():
            write_recording(Recording(scenario), folder)
            (folder / "complete").touch()
        self.events, self.guesses = celloc.read_events(folder / "events.h5"), celloc.read_poses(folder / "init.tum")
        self.truth = celloc.read_poses(folder / "truth.tum").at(self.guesses.t_us)
        camera = celloc.read_camera(folder / "camera.yaml")
        self.localizer = celloc.Localizer(celloc.read_map(folder / "map.ply"), camera, model)

    def track(self, steps: list[Step]) -> tuple[list[celloc.Estimate], Array]:
        """The estimates, and the errors of the trusted ones."""
        tracker, estimates = celloc.Tracker(self.localizer, self.guesses.poses[steps[0].window], WINDOW_US), []
        for number, step in enumerate(progress(steps, "tracking"), 1):
            if step.seen:
                events = self.events.window(self.guesses.t_us[step.window])
                t_us = events.t_us + (number * WINDOW_US - events.end_us)
                estimates += tracker.push(celloc.Events(t_us, events.x, events.y, events.on))
            estimates += tracker.advance(number * WINDOW_US)
        poses = [estimate.T_map_camera if estimate.trusted else None for estimate in estimates]
        return estimates, error_vectors(self.truth[[step.window for step in steps]], poses)


def whole_run(course: Course) -> str:
    started = time.process_time()
    estimates, vectors = course.track(playing(0, len(course.guesses)))
    cpu_ms = 1000 * (time.process_time() - started) / len(estimates)
    trusted = np.flatnonzero([estimate.trusted for estimate in estimates])
    if not len(trusted):
        return "nothing trusted"
    gap = (np.diff([-1, *trusted, len(estimates)]).max() - 1) / STEPS_A_SECOND
    errors, sigmas = error_sizes(vectors)[trusted, 0], np.array([estimates[index].sigma_m for index in trusted])
    found = score([vectors])
    return (
        f"{found}; {found.given:.1%} trusted, {wrong_count(vectors)} of them wrong; longest gap {gap:.1f} s; "
        f"median sigma {100 * np.median(sigmas):.1f} cm, {np.mean(errors < 3 * sigmas):.0%} within 3 sigma; "
        f"median step {np.median([each.solve_ms for each in estimates]):.0f} ms, mean CPU {cpu_ms:.0f} ms with reading"
    )


def wrong_count(vectors: Array) -> int:
    sizes = error_sizes(vectors)
    return int((np.isfinite(sizes[:, 0]) & (sizes > [WRONG_METRES, WRONG_DEGREES]).any(axis=1)).sum())


def first_after(course: Course, trials: list[tuple[list[Step], list[Step]]], status: str) -> str:
    """How long after each trial's trouble the status first shows."""
    delays, wrong = [], 0
    for trouble, after in trials:
        estimates, vectors = course.track(trouble + after)
        steps = [number for number, estimate in enumerate(estimates[len(trouble) :], 1) if estimate.status == status]
        delays.append(f"{steps[0] / STEPS_A_SECOND:.1f} s" if steps else f"not in {len(after) / STEPS_A_SECOND:g} s")
        wrong += wrong_count(vectors)
    return f"{status} after {', '.join(delays)}; {wrong} wrong poses trusted"


def troubles(course: Course, scenario: Scenario, trials: int) -> Iterator[tuple[str, str]]:
    def starts(needed: int) -> list[int]:
        room = len(course.guesses) - needed
        return np.linspace(LEAD_IN, room, trials, dtype=int).tolist() if room >= LEAD_IN else []

    def before(window: int) -> list[Step]:
        return playing(window - LEAD_IN, LEAD_IN)

    dark = [(before(at) + playing(at, 10, seen=False), playing(at + 10, 15)) for at in starts(25)]
    yield "1 s blackout", first_after(course, dark, "ok")
    frozen = [(before(at) + 50 * [Step(at - 1, seen=False)], playing(at, 15)) for at in starts(15)]
    yield "5 s stop, sudden", first_after(course, frozen, "ok")
    skipped = round(JUMP_METRES / (scenario.speed or 1) * STEPS_A_SECOND)
    if jumps := [(before(at), playing(at + skipped, 30)) for at in starts(skipped + 30)]:
        yield f"jump, {JUMP_METRES} m along the route", first_after(course, jumps, "lost")


def main(
    cache: Path,
    vehicles: tuple[Literal["car", "drone"], ...] = ("car", "drone"),
    seconds: float = 60,
    trials: int = 4,
    braking: bool = True,
    model: str = "fast",
) -> None:
    """Print the tracker's figures.

    Args:
        cache: Where the simulated recordings are kept.
        vehicles: A car at 10 m/s outdoors, and a drone at 1 m/s indoors.
        seconds: The length of each run; at least 4.
        trials: How many times each kind of trouble is tried, at places spread over the run.
        braking: Also simulate a run that brakes, stands for 5 s among sensor noise, and sets off again.
        model: The shipped model, or the path of a checkpoint.
    """
    for vehicle in vehicles:
        scenario = replace(SCENARIOS[vehicle], seconds=seconds)
        course = Course(scenario, cache, model)
        print(f"{vehicle}, {seconds:g} s: {whole_run(course)}", flush=True)
        for name, result in troubles(course, scenario, trials) if trials else []:
            print(f"{vehicle}, {name}: {result}", flush=True)
        if braking:
            course = Course(replace(scenario, seconds=9, stop=(2, 7)), cache, model)
            result = first_after(course, [(playing(0, 70), playing(70, 20))], "ok")
            print(f"{vehicle}, 5 s stop, braking: {result}", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
