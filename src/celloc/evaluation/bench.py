"""What this machine can do, measured on a simulated recording."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.camera import Camera
from celloc.localizer import Estimate, Localizer
from celloc.simulator.recording import Recording, Scenario
from celloc.tracking.tracker import Tracker

SCENARIO = Scenario("plaza", seed=7, seconds=2.0)
LARGE_CAMERA = Camera(1280, 720, 1030.0, 1030.0, 636.0, 364.0, "radtan", (-0.09, 0.04, 0.0004, -0.0002))
_QUICK_SECONDS = 0.6
_LARGE_SECONDS = 1.4
_BUSY_EVENTS_PER_WINDOW = 1_500_000
# These compile the loops and find the pose and the speed.
_WARM_UP_WINDOWS = 3


@dataclass(frozen=True)
class Timing:
    name: str
    value: float
    unit: str
    trusted: float
    """The share of the poses that were trusted. A run that is lost has other times than one that works."""
    stage_ms: dict[str, float] = field(default_factory=dict)


def timings(model: str, device: str, quick: bool) -> Iterator[Timing]:
    """`quick` keeps to a short recording at 640x480."""
    recording = Recording(replace(SCENARIO, seconds=_QUICK_SECONDS) if quick else SCENARIO)
    localizer = Localizer(recording.point_map, recording.camera, model, device)
    yield query_timing(localizer, recording)
    yield tracking_timing("Tracking", localizer, recording, recording_windows(recording))
    if not quick:
        large = Recording(replace(SCENARIO, camera=LARGE_CAMERA, seconds=_LARGE_SECONDS))
        localizer = Localizer(large.point_map, large.camera, model, device)
        windows = (_resampled(window, _BUSY_EVENTS_PER_WINDOW) for window in recording_windows(large))
        yield tracking_timing("Tracking at 1280x720, 15 M events/s", localizer, large, windows)


def query_timing(localizer: Localizer, recording: Recording) -> Timing:
    """The median query from a rough guess. The first, which compiles, is left out."""
    queries = zip(recording_windows(recording), recording.guesses().poses, strict=True)
    estimates = [localizer.localize(window, guess) for window, guess in queries][1:]
    stages = dict.fromkeys(stage for estimate in estimates for stage in estimate.stage_ms)
    stage_ms = {stage: float(np.median([each.stage_ms.get(stage, 0) for each in estimates])) for stage in stages}
    median_ms = float(np.median([estimate.solve_ms for estimate in estimates]))
    return Timing("Cold query", median_ms, "ms", _trusted_share(estimates), stage_ms)


def tracking_timing(name: str, localizer: Localizer, recording: Recording, windows: Iterable[Events]) -> Timing:
    """How many times faster than the camera the tracker runs."""
    guesses = recording.guesses()
    tracker = Tracker(localizer, guesses.poses[0], int(guesses.t_us[0]))
    seconds = []
    estimates = []
    for number, window in enumerate(windows):
        started = time.perf_counter()
        made = tracker.push(window) + tracker.advance(window.end_us)
        if number >= _WARM_UP_WINDOWS:
            seconds.append(time.perf_counter() - started)
            estimates += made
    return Timing(name, WINDOW_US / 1e6 / float(np.mean(seconds)), "x real time", _trusted_share(estimates))


def recording_windows(recording: Recording) -> Iterator[Events]:
    return (recording.events.window(t_us) for t_us in recording.query_times_us.tolist())


def _resampled(window: Events, count: int) -> Events:
    return window[np.linspace(0, len(window) - 1, count).astype(int)]


def _trusted_share(estimates: Sequence[Estimate]) -> float:
    return sum(estimate.trusted for estimate in estimates) / max(len(estimates), 1)
