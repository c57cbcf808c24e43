"""What targets.py runs in fresh processes."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np

import celloc
from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.geometry.poses import offset_pose
from celloc.tracking.settings import STEP_US

LEAR_GFLOP = 1186
MATRIX_SIDE = 2048
QUERIES = 15
PACKET_US = 5_000
WARM_UP_US = 500_000


def memory_gb(field: str, pid: int | str = "self") -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0.0


def floor_seconds() -> float:
    """LEAR's arithmetic at this machine's best float32 matrix-multiply rate: no float32 LEAR can be faster."""
    matrix = np.ones((MATRIX_SIDE, MATRIX_SIDE), np.float32)
    seconds = []
    other = matrix.copy()
    for _ in range(8):
        started = time.perf_counter()
        matrix @ other
        seconds.append(time.perf_counter() - started)
    return LEAR_GFLOP / (2e-9 * MATRIX_SIDE**3 / min(seconds))


def start_of(folder: Path) -> tuple[Array, int]:
    guesses = celloc.read_poses(folder / "init.tum")
    return guesses.poses[0], int(guesses.t_us[0])


def localizer_of(folder: Path, model: str, points_elsewhere: int = 0) -> celloc.Localizer:
    point_map = celloc.read_map(folder / "map.ply")
    if points_elsewhere:
        corner = point_map.bounds[1] + [500, 500, 0]
        elsewhere = corner + np.random.default_rng(0).uniform(0, [2000, 2000, 8], (points_elsewhere, 3))
        intensity = point_map.intensity
        intensity = None if intensity is None else np.resize(intensity, len(point_map) + points_elsewhere)
        point_map = celloc.PointMap(np.vstack([point_map.points(), elsewhere]), intensity)
    return celloc.Localizer(point_map, celloc.read_camera(folder / "camera.yaml"), model)


def query_seconds(folder: Path, model: str, points_elsewhere: int = 0) -> float:
    """The median, from rough guesses."""
    localizer = localizer_of(folder, model, points_elsewhere)
    events = celloc.read_events(folder / "events.h5")
    guesses = celloc.read_poses(folder / "init.tum")
    queries = islice(zip(guesses.t_us, guesses.poses, strict=True), QUERIES + 1)
    return float(np.median([localizer.localize(events.window(t), guess).solve_ms for t, guess in queries][1:])) / 1000


def packets_of(folder: Path, events_per_second: float = 0) -> Iterator[celloc.Events]:
    """The recording forwards, then backwards, for ever. Events are repeated up to the rate, if one is given."""
    recording = celloc.read_events(folder / "events.h5")
    first_us = start_of(folder)[1] - WINDOW_US
    length_us = (recording.span_us[1] - first_us) // PACKET_US * PACKET_US
    forwards = recording.between(first_us, first_us + length_us)
    mirrored_us = 2 * first_us + length_us - 1 - forwards.t_us[::-1]
    backwards = celloc.Events(mirrored_us, forwards.x[::-1], forwards.y[::-1], ~forwards.on[::-1])
    for lap in count():
        for start_us in range(first_us, first_us + length_us, PACKET_US):
            packet = (backwards if lap % 2 else forwards).between(start_us, start_us + PACKET_US)
            if events_per_second and len(packet):
                packet = packet[np.linspace(0, len(packet) - 1, int(events_per_second * PACKET_US / 1e6)).astype(int)]
            shift_us = lap * length_us
            yield celloc.Events(packet.t_us + shift_us, packet.x, packet.y, packet.on, packet.end_us + shift_us)


def tracking_speed(folder: Path, model: str, events_per_second: float = 0) -> tuple[float, float]:
    """Times real time, and the share of the poses that are trusted."""
    guess, start_us = start_of(folder)
    end_us = celloc.read_events(folder / "events.h5").span_us[1] - PACKET_US
    tracker = celloc.Tracker(localizer_of(folder, model), guess, start_us)
    seconds = []
    estimates = []
    for packet in packets_of(folder, events_per_second):
        if packet.end_us > end_us:
            break
        started = time.perf_counter()
        made = tracker.push(packet)
        if packet.end_us > start_us + WARM_UP_US:
            seconds.append(time.perf_counter() - started)
            estimates += made
    return PACKET_US / 1e6 / float(np.mean(seconds)), float(np.mean([each.trusted for each in estimates]))


@dataclass(frozen=True)
class LiveRun:
    longest_push_ms: float
    event_age_ms: float
    """Of the newest event behind a pose as that is handed out: the 99th percentile."""
    trusted: float
    halfway_gb: float
    final_gb: float


def live_run(folder: Path, model: str, seconds: float, is_lost: bool) -> LiveRun:
    localizer = localizer_of(folder, model)
    (guess, start_us) = start_of(folder)
    localizer.localize(celloc.read_events(folder / "events.h5").window(start_us), guess)
    if is_lost:
        guess = guess @ offset_pose(np.array([0, 0, 25, 0, 2.0, 0]))
    tracker = celloc.Tracker(localizer, guess, start_us, rate=100, live=True)
    packets = packets_of(folder)
    steps = round(seconds * 1e6 / PACKET_US)
    zero_s = -next(packets).end_us / 1e6 + time.perf_counter()
    longest_s = 0.0
    ages_ms = []
    trusted = []
    halfway_gb = 0.0
    for step, packet in enumerate(islice(packets, steps)):
        time.sleep(max(0, zero_s + packet.end_us / 1e6 - time.perf_counter()))
        started = time.perf_counter()
        made = tracker.push(packet)
        now = time.perf_counter()
        longest_s = max(longest_s, now - started)
        for estimate in made:
            fused_us = estimate.t_us - (estimate.t_us - start_us) % STEP_US
            ages_ms.append(1000 * (now - zero_s - fused_us / 1e6))
            trusted.append(estimate.trusted)
        if step == steps // 2:
            halfway_gb = memory_gb("VmRSS")
    final_gb = memory_gb("VmRSS")
    tracker.close()
    return LiveRun(1000 * longest_s, np.percentile(ages_ms, 99), np.mean(trusted), halfway_gb, final_gb)
