"""Track through simulated scenes that training does not use: whole runs, drift, stops, turns, blackouts and jumps.

    python benchmarks/tracking.py --cache /tmp/celloc-tracking

The recordings are simulated once and kept in the cache. Delete it when the simulator changes.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import tyro

import celloc
from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import change_between, moved
from celloc.geometry.trajectory import Trajectory
from celloc.limits import DEFAULT_INIT_ERROR, WRONG_DEGREES, WRONG_METRES, WRONG_METRES_INDOORS
from celloc.simulator.export import write_recording
from celloc.simulator.imu import simulate_imu
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario
from celloc.simulator.sensor import EventSensor, SensorModel

Part = Literal["runs", "drift", "stop", "turn", "blackout", "jump", "between", "live"]
SPEEDS = {"plaza": 10.0, "warehouse": 1.0, "colonnade": 1.5, "corridor": 1.5, "motorway": 25.0}
OUTDOORS = ("plaza", "motorway")
UNSEEN_RUNS = ("plaza", "warehouse", "colonnade", "plaza", "warehouse")
KNOWN_POSE = (0.02, 0.2)
TURN_DEGREES_A_SECOND = 200.0
TURN_SECONDS = (1.0, 1.8)
PACKET_US = 10_000


class Turning(Recording):
    """The camera also pans away, at up to 200°/s."""

    @cached_property
    def truth(self) -> Trajectory:
        steady = Recording(self.scenario).truth
        first, last = TURN_SECONDS
        share = np.clip(((steady.t_us - steady.t_us[0]) / 1e6 - first) / (last - first), 0, 1)
        radians = np.radians(TURN_DEGREES_A_SECOND) * (last - first) * (1 - np.cos(np.pi * share)) / np.pi
        return Trajectory(steady.t_us, moved(steady.poses, np.outer(radians, [0, 0, 0, 0, 0, -1])))


@dataclass(frozen=True)
class Shot:
    """One window of a test: where the camera is in its recording, and what it records if not that window."""

    window: int
    events: celloc.Events | None = None


def playing(first: int, stop: int) -> list[Shot]:
    return [Shot(window) for window in range(first, stop)]


@dataclass(frozen=True)
class Run:
    """Estimates with their errors."""

    estimates: list[celloc.Estimate]
    errors: Array
    limit_metres: float

    @property
    def metres(self) -> Array:
        return np.linalg.norm(self.errors[:, :3], axis=1)

    @property
    def degrees(self) -> Array:
        return np.degrees(np.linalg.norm(self.errors[:, 3:], axis=1))

    @property
    def trusted(self) -> Array:
        return np.array([estimate.trusted for estimate in self.estimates])

    @property
    def wrong(self) -> int:
        return int((self.trusted & ((self.metres > self.limit_metres) | (self.degrees > WRONG_DEGREES))).sum())

    def nees(self) -> Array:
        """(trusted poses, 2): of position and of rotation. 3 is honest."""
        return np.reshape(
            [
                [error[part] @ np.linalg.solve(estimate.covariance[part, part], error[part]) for part in np.s_[:3, 3:]]
                for estimate, error in zip(self.estimates, self.errors, strict=True)
                if estimate.trusted
            ],
            (-1, 2),
        )

    def trusted_again(self, window: int) -> str:
        later = np.flatnonzero(self.trusted[window:])
        delay = f"after {(later[0] + 1) * WINDOW_US / 1e6:.1f} s" if len(later) else "never again"
        return f"ok {delay}; {self.wrong} wrong poses trusted"


class Course:
    """A cached recording, whose windows can be played in any order."""

    def __init__(self, scenario: Scenario, cache: Path, model: str, kind: type[Recording] = Recording) -> None:
        name = f"{kind.__name__}-{scenario.scene}-{scenario.seed}-{scenario.seconds:g}s-{scenario.camera.width}"
        folder = cache / name
        if not (folder / "dense_truth.tum").exists():
            write_recording(recording := kind(scenario), folder)
            write_tum(folder / "dense_truth.tum", recording.truth)
        self.events = celloc.read_events(folder / "events.h5")
        self.guesses = celloc.read_poses(folder / "init.tum")
        self.truth = celloc.read_poses(folder / "dense_truth.tum")
        self.localizer = celloc.Localizer(celloc.read_map(folder / "map.ply"), scenario.camera, model)
        self.limit_metres = WRONG_METRES if scenario.scene in OUTDOORS else WRONG_METRES_INDOORS
        self.start_us = int(self.guesses.t_us[0])

    def tracker(self, known: bool = False, **options: object) -> celloc.Tracker:
        guess = self.truth.at(self.start_us) if known else self.guesses.poses[0]
        error = KNOWN_POSE if known else DEFAULT_INIT_ERROR
        return celloc.Tracker(self.localizer, guess, self.start_us, error, recover=False, **options)

    def play(self, tracker: celloc.Tracker, shots: list[Shot] | None = None) -> Run:
        shots = shots or playing(0, len(self.guesses))
        estimates = []
        for number, shot in enumerate(shots):
            end_us = self.start_us + number * WINDOW_US
            events = self.events.window(self.guesses.t_us[shot.window]) if shot.events is None else shot.events
            estimates += tracker.push(
                celloc.Events(events.t_us + (end_us - events.end_us), events.x, events.y, events.on)
            )
            estimates += tracker.advance(end_us)
        return self.scored(estimates, self.guesses.t_us[[shot.window for shot in shots]])

    def scored(self, estimates: list[celloc.Estimate], true_us: Array | None = None) -> Run:
        true = self.truth.at([each.t_us for each in estimates] if true_us is None else true_us)
        return Run(
            estimates, change_between(true, np.array([each.T_map_camera for each in estimates])), self.limit_metres
        )

    def noise(self, window: int, count: int, model: SensorModel) -> list[Shot]:
        camera = self.localizer.camera
        sensor = EventSensor(model, camera.width, camera.height, np.random.default_rng(0))
        unchanged = 2 * [np.zeros((camera.height, camera.width), np.float32)]
        return [Shot(window, sensor.watch(unchanged, 0, WINDOW_US).in_order()) for _ in range(count)]

    def packets(self) -> Iterator[celloc.Events]:
        for block in map(self.events.window, self.guesses.t_us):
            for end_us in range(block.end_us - WINDOW_US + PACKET_US, block.end_us + 1, PACKET_US):
                yield block.between(end_us - PACKET_US, end_us)


MakeCourse = Callable[..., Course]


def pooled(runs: Iterable[Run]) -> str:
    runs = list(runs)
    trusted = np.concatenate([run.trusted for run in runs])
    if not trusted.any():
        return f"none of {len(trusted)} poses trusted"
    metres = np.concatenate([run.metres for run in runs])[trusted]
    degrees = np.concatenate([run.degrees for run in runs])[trusted]
    position, rotation = np.concatenate([run.nees() for run in runs]).mean(axis=0)
    return (
        f"{trusted.mean():.0%} of {len(trusted)} trusted, {sum(run.wrong for run in runs)} of them wrong; "
        f"median {100 * np.median(metres):.1f} cm, {np.median(degrees):.2f}°; NEES {position:.1f} and {rotation:.1f}"
    )


def unseen_runs(course: MakeCourse, count: int, seconds: float) -> Iterator[str]:
    """Mapped on another pass, with traffic and with things moved since."""
    results: dict[str, list[tuple[Run, Run]]] = {}
    for number in range(count):
        scene = UNSEEN_RUNS[number % len(UNSEEN_RUNS)]
        place = course(scene, 100 + number, seconds, visit=1, traffic=True, surge=0.2)
        causal = place.play(tracker := place.tracker(smoothing=True))
        results.setdefault(scene, []).append((causal, place.scored(tracker.smoothed())))
    for scene, pairs in results.items():
        for name, runs in zip(("causal", "smoothed"), zip(*pairs, strict=True), strict=True):
            yield f"{len(runs)} runs, {scene}, {name}: {pooled(runs)}"


def drift(course: MakeCourse) -> Iterator[str]:
    for scene, metres in (("corridor", 10), ("motorway", 200)):
        place = course(scene, 5, np.ceil(10 * metres / SPEEDS[scene]) / 10 + 0.1)
        run = place.play(place.tracker(known=True))
        held = np.argmin(np.append(run.trusted, False)) - 1
        held_metres = max(held, 0) * SPEEDS[scene] * WINDOW_US / 1e6
        share = run.metres[-1] / metres
        yield f"{scene}, {metres} m: drift {share:.2%}; ok for the first {held_metres:.1f} m; {run.wrong} wrong"


def stops(course: MakeCourse) -> Iterator[str]:
    place = course("warehouse", 63, 6, stop=(2.0, 3.0))
    halt, usual = 25, SensorModel()
    standing = place.noise(halt, 600, usual)
    run = place.play(place.tracker(), playing(0, halt) + standing + playing(halt, 60))
    during = slice(halt - 10, halt + len(standing) + 10)
    yield f"60 s stop: {run.trusted[during].mean():.1%} ok, within {100 * run.metres[during].max():.1f} cm"
    for name, model in (("less noise", replace(usual, noise_hz=0.05)), ("the same noise", usual)):
        covered = playing(0, halt) + standing[:10] + place.noise(halt, 20, model)
        run = place.play(place.tracker(), covered + playing(48, 60))
        yield f"covered with {name}, and carried off: {run.trusted_again(len(covered))}"


def turn(course: MakeCourse) -> Iterator[str]:
    for seed in (64, 65):
        place = course("warehouse", seed, 3, kind=Turning)
        run = place.play(place.tracker())
        yield f"turn of 200°/s: {run.trusted.mean():.0%} trusted; {run.trusted_again(round(10 * TURN_SECONDS[1]))}"


def blackouts(course: MakeCourse) -> Iterator[str]:
    nothing = celloc.Events.concatenate([], 0)
    for scene in ("plaza", "warehouse"):
        place = course(scene, 61, 4)
        shots = playing(0, 15) + [Shot(window, nothing) for window in range(15, 25)] + playing(25, 40)
        for name in ("with", "without"):
            tracker = place.tracker()
            if name == "with":
                imu = simulate_imu(place.truth, np.random.default_rng(0))
                tracker.push_imu(imu.t_us, imu.gyro, imu.accel)
            yield f"{scene}, 1 s blackout {name} an IMU: {place.play(tracker, shots).trusted_again(25)}"


def jump(course: MakeCourse) -> Iterator[str]:
    """Without the search of the whole map, which benchmarks/starts.py measures."""
    place = course("plaza", 61, 4)
    run = place.play(place.tracker(), playing(0, 8) + playing(28, 40))
    yield f"jump of 20 m: {run.wrong} wrong poses trusted; it ends {run.estimates[-1].status}"


def between_steps(course: MakeCourse) -> Iterator[str]:
    for scene in ("plaza", "warehouse"):
        place = course(scene, 61, 4)
        tracker = place.tracker()
        at_steps, between = [], []
        for packet in place.packets():
            at_steps += tracker.push(packet)
            if at_steps:
                between += [tracker.pose_at(packet.end_us - back_us) for back_us in (PACKET_US // 2, 0)]
        steps, poses = place.scored(at_steps), place.scored(between)
        position = np.median(poses.metres) / np.median(steps.metres)
        rotation = np.median(poses.degrees) / np.median(steps.degrees)
        yield f"{scene}, pose_at at 200 Hz: {position:.2f} and {rotation:.2f} times the steps' cm and degrees"


def live(course: MakeCourse) -> Iterator[str]:
    """At the recording's own pace, so the machine must be idle."""
    for scene in ("plaza", "warehouse"):
        place = course(scene, 61, 4)
        packets = list(place.packets())
        place.localizer.localize(place.events.window(place.start_us), place.guesses.poses[0])
        started, tracker = time.process_time(), place.tracker()
        for packet in packets:
            tracker.push(packet)
        load = (time.process_time() - started) / (len(packets) * PACKET_US / 1e6)

        tracker = place.tracker(rate=100, live=True)
        started, estimates, pushes = time.monotonic(), [], []
        for number, packet in enumerate(packets, 1):
            time.sleep(max(0, started + number * PACKET_US / 1e6 - time.monotonic()))
            before = time.monotonic()
            estimates += tracker.push(packet)
            pushes.append(time.monotonic() - before)
        tracker.close()
        accuracy = pooled([place.scored(estimates)])
        yield (
            f"{scene}: {load:.2f} s of one core for each second; live at 100 Hz, the longest push takes "
            f"{1000 * max(pushes):.0f} ms, {tracker.skipped_steps} poses are skipped, {accuracy}"
        )


def main(
    cache: Path,
    parts: tuple[Part, ...] = get_args(Part),
    runs: int = 20,
    seconds: float = 4,
    width: int = 640,
    model: str = "fast",
) -> None:
    """Print the tracker's figures.

    Args:
        cache: Where the simulated recordings are kept.
        parts: What to measure.
        runs: How many unseen places to track through, from a rough guess.
        seconds: The length of each of those runs.
        width: Of the sensor, in pixels.
        model: The shipped model, or the path of a checkpoint.
    """
    camera = DEFAULT_CAMERA.resized(width, width * 3 // 4)

    def course(scene: str, seed: int, seconds: float, kind: type[Recording] = Recording, **changes: object) -> Course:
        return Course(Scenario(scene, seed, seconds, camera, SPEEDS[scene], **changes), cache, model, kind)

    measures = {
        "runs": lambda course: unseen_runs(course, runs, seconds),
        "drift": drift,
        "stop": stops,
        "turn": turn,
        "blackout": blackouts,
        "jump": jump,
        "between": between_steps,
        "live": live,
    }
    for part in parts:
        for line in measures[part](course):
            print(line, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
