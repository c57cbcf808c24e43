"""Starts from a position or from nothing, recovery after a jump, and tries in which no start may be trusted.

A case is a folder with map.ply, events.h5, camera.yaml and truth.tum, as `celloc simulate` writes. For example:

    python benchmarks/starts.py position CASE...       # from positions up to 5 m off
    python benchmarks/starts.py nothing CASE...        # the whole map; on twin_rooms and colonnade none may start wrong
    python benchmarks/starts.py jump CASE...           # the recording skips 50 m of its way
    python benchmarks/starts.py elsewhere CASE CASE... # each case's events in the next case's map
    python benchmarks/starts.py town                   # simulates 5 km of streets
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from tabulate import tabulate

import celloc
from celloc.arrays import Array
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.poses import pose_distance
from celloc.limits import is_wrong, wrong_metres
from celloc.search.effort import finish
from celloc.search.region import Region
from celloc.search.search import MapSearch
from celloc.simulator.large_scenes import STREET_METRES, Tour
from celloc.simulator.recording import Recording, Scenario

POSITION_METRES = 5.0
JUMP_METRES = 50.0
BEFORE_THE_JUMP_US = 600_000
TOWN_SCAN_SPACING = 10.0


@dataclass(frozen=True)
class Settings:
    kind: tyro.conf.Positional[Literal["position", "nothing", "jump", "elsewhere", "town"]]
    cases: tyro.conf.Positional[tuple[Path, ...]] = ()
    tries: int = 20
    """For each case."""
    seconds: float = 2.0
    """Of the recording, in which a try must start. After a jump it has one more."""
    after_start: float = 0.5
    """Seconds for which a start is then followed, and must stay right."""
    with_position: bool = False
    """For `elsewhere`: search 5 m around a position on the map's own route, and not the whole map."""
    model: str = "fast"
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Try:
    guess: Array | None
    start_us: int
    window: Callable[[int], Events]
    truth: Callable[[int], Array | None]
    """None where the camera is not in the map."""
    counted_from_us: int
    end_us: int


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["right", "wrong", "none", "alike"]
    recording_s: float
    wall_s: float
    core_s: float


def run(localizer: celloc.Localizer, attempt: Try, settings: Settings) -> Outcome:
    """A start is right if the first causal `ok`, and every later one, is not wrong."""
    wall = time.perf_counter()
    core = time.process_time()
    tracker = celloc.Tracker(localizer, attempt.guess, attempt.start_us)
    outcome = None
    was_lost = attempt.counted_from_us == attempt.start_us
    stop_us = attempt.end_us
    for t_us in range(attempt.start_us, attempt.end_us + 1, WINDOW_US):
        if t_us == attempt.counted_from_us > attempt.start_us:
            wall = time.perf_counter()
            core = time.process_time()
        (estimate,) = tracker.push(attempt.window(t_us)) + tracker.advance(t_us)
        spent = ((t_us - attempt.counted_from_us) / 1e6, time.perf_counter() - wall, time.process_time() - core)
        was_lost |= t_us >= attempt.counted_from_us and not estimate.trusted
        if estimate.trusted and was_lost:
            if is_astray(estimate, attempt.truth(t_us)):
                return Outcome("wrong", *spent)
            if not outcome:
                outcome = Outcome("right", *spent)
                stop_us = t_us + round(settings.after_start * 1e6)
        if t_us >= stop_us:
            break
    tracker.close()
    return outcome or Outcome("alike" if "alike" in estimate.reason else "none", *spent)


def is_astray(estimate: celloc.Estimate, truth: Array | None) -> bool:
    if truth is None:
        return True
    metres, radians = pose_distance(estimate.T_map_camera, truth)
    return is_wrong(float(metres), float(np.degrees(radians)), wrong_metres(estimate.depth_m))


def tries_of(case: Path, route: celloc.Trajectory, settings: Settings) -> Iterator[Try]:
    """`route` is that of the case whose map is used."""
    events = celloc.read_events(case / "events.h5")
    truth = celloc.read_poses(case / "truth.tum")
    rng = np.random.default_rng(settings.seed)
    first_us = int(truth.t_us[0])
    last_us = int(truth.t_us[-1])
    span_us = round(settings.seconds * 1e6)
    for share in np.linspace(0, 1, settings.tries):
        if settings.kind == "jump":
            yield jump(events.window, truth, share, span_us + 1_000_000)
            continue
        room_us = max(last_us - first_us - span_us, (last_us - first_us) // 4)
        start_us = max(first_us, events.span_us[0] + WINDOW_US) + int(share * room_us) // 1000 * 1000
        guess = None
        if settings.kind == "position" or settings.with_position:
            off = POSITION_METRES * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
            near = rng.choice(route.poses) if settings.kind == "elsewhere" else truth.at(start_us)
            guess = near[:2, 3] + [off.real, off.imag]
        in_the_map = (lambda _: None) if settings.kind == "elsewhere" else truth.at
        yield Try(guess, start_us, events.window, in_the_map, start_us, min(start_us + span_us, last_us))


def jump(window: Callable[[int], Events], truth: celloc.Trajectory, share: float, span_us: int) -> Try:
    """The camera is tracked late on its way, and is then back at an early part, 50 m off or as far as can be."""
    start_us = int(truth.t_us[-1]) - BEFORE_THE_JUMP_US
    apart = np.linalg.norm(truth.poses[:, :3, 3] - truth.poses[-1, :3, 3], axis=1)
    far = truth.t_us[apart >= min(JUMP_METRES, 0.9 * apart.max())]
    jump_us = start_us + BEFORE_THE_JUMP_US + WINDOW_US
    back_us = jump_us - int(far[round((1 - share) * (len(far) - 1))])

    def source_us(t_us: int) -> int:
        return t_us if t_us < jump_us else t_us - back_us

    def spliced(t_us: int) -> Events:
        events = window(source_us(t_us))
        return Events(events.t_us + (t_us - events.end_us), events.x, events.y, events.on, t_us)

    return Try(
        truth.at(start_us), start_us, spliced, lambda t_us: truth.at(source_us(t_us)), jump_us, jump_us + span_us
    )


def town_tries(scenario: Scenario, settings: Settings) -> Iterator[Try]:
    rng = np.random.default_rng(settings.seed)
    for number in range(settings.tries):
        visit = Recording(replace(scenario, visit=number + 1))
        assert isinstance(visit.route, Tour)
        street = number % len(visit.route.frames)
        visit.route = replace(visit.route, start_metres=STREET_METRES * (street + rng.uniform(0.05, 0.9)))
        start_us, *_, end_us = visit.query_times_us.tolist()
        packets = visit.packets()
        yield Try(None, start_us, lambda _, packets=packets: next(packets), visit.truth.at, start_us, end_us)


def indexed(localizer: celloc.Localizer, name: str) -> None:
    wall = time.perf_counter()
    core = time.process_time()
    search = MapSearch(localizer, np.eye(3))
    places = finish(search.prepare(Region(well_scanned=True)))
    size = search.index().path.stat().st_size / 1e6
    spent = f"{time.perf_counter() - wall:.0f} s ({time.process_time() - core:.0f} s of one core)"
    print(f"{name}: {len(places)} places, {size:.1f} MB, indexed or loaded in {spent}", flush=True)


def measured(name: str, localizer: celloc.Localizer, tries: Iterator[Try], settings: Settings) -> list[object]:
    if settings.kind != "position" and not settings.with_position:
        indexed(localizer, name)
    outcomes = []
    for attempt in tries:
        outcomes.append(run(localizer, attempt, settings))
        print(name, outcomes[-1], flush=True)
    right = [(each.recording_s, each.wall_s, each.core_s) for each in outcomes if each.verdict == "right"]
    counts = [sum(each.verdict == verdict for each in outcomes) for verdict in ("right", "wrong", "alike", "none")]
    times = [f"{np.median(each):.1f}; {max(each):.1f}" for each in zip(*right, strict=True)]
    return [name, len(outcomes), *counts, *times]


def main(settings: Settings) -> None:
    rows = []
    if settings.kind == "town":
        scenario = Scenario("town", settings.seed, settings.seconds, scan_spacing=TOWN_SCAN_SPACING)
        localizer = celloc.Localizer(Recording(scenario).point_map, scenario.camera, settings.model)
        rows.append(measured("town", localizer, town_tries(scenario, settings), settings))
    shift = 1 if settings.kind == "elsewhere" else 0
    for case, mapped in zip(settings.cases, np.roll(settings.cases, -shift), strict=True):
        camera = celloc.read_camera(case / "camera.yaml")
        localizer = celloc.Localizer(celloc.read_map(mapped / "map.ply"), camera, settings.model)
        tries = tries_of(case, celloc.read_poses(mapped / "truth.tum"), settings)
        rows.append(measured(case.name + f" in {mapped.name}" * shift, localizer, tries, settings))
    headers = ["Case", "Tries", "Right", "Wrong", "Named alike", "No start", "Recording, s", "Wall, s", "One core, s"]
    print(tabulate(rows, headers, "github"))
    print("Times are the median and the longest of the right starts.")


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
