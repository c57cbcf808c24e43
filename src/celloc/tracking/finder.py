"""Finding a camera that has no track, or has lost it: search, follow the hypotheses, and search again more widely."""

import math
from concurrent.futures import Executor, Future
from itertools import count

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.localizer import Localizer
from celloc.methods.threads import serial_blas
from celloc.search.effort import Sliced
from celloc.search.region import Region
from celloc.search.search import MapSearch
from celloc.search.tilt import Tilt
from celloc.tracking.hypotheses import Contest, Hypothesis
from celloc.tracking.search_plan import SearchPlan
from celloc.tracking.settings import STEP_US
from celloc.tracking.stillness import activity
from celloc.tracking.streams import Streams

SEARCHING = "searching the map for the camera"
WAITING_FOR_MOTION = "the search needs a camera that moves, and the events show no motion"
NO_FLOOR = "the map shows no ground or floor where the camera should be: check the position, or give a whole pose"
NOT_FOUND = "no place that was searched fits the events: check the map, the calibration and the camera's tilt"
DECIDING = "the search has found places that may fit; waiting for the camera's motion to confirm one"

_GRAVITY_SPAN_US = 300_000
# An accelerometer also feels a vehicle's bends and brakes, so a mount that is this near to what it says comes first.
_MOUNT_AGREES = math.cos(math.radians(15))
_HURRY_US = 1_000_000
_HOPELESSLY_LATE_US = 4_000_000
_CAUGHT_UP_US = 2 * STEP_US


class Finder:
    """Call `advance` at every step, until it gives the hypothesis that has won.

    With a `worker`, as when live, the work is done there, on snapshots of the streams, and `advance` returns at once.
    Otherwise each call does all that the streams allow, so the outcome does not depend on the clock.
    """

    def __init__(
        self,
        localizer: Localizer,
        search: MapSearch,
        streams: Streams,
        plan: SearchPlan,
        smoothing: bool,
        worker: Executor | None,
    ) -> None:
        self._localizer = localizer
        self._search = search
        self._shared_streams = streams
        self._streams = streams.snapshot()
        self._plan = plan
        self._contest = Contest(localizer, search, self._streams, smoothing)
        self._worker = worker
        self._running: Future[None] | None = None
        self._work = self._find()
        self._latest = 0, streams
        self._is_waiting = False
        self._is_closed = False
        self._winner: Hypothesis | None = None
        self._progress = SEARCHING
        self.ambiguity = ""
        """Names the places that fit alike, while there are several."""
        self.working_at_us: int | None = None
        """The time that the work has reached, if the streams must be kept from there on."""

    def advance(self, t_us: int) -> Hypothesis | None:
        """The streams have reached this time. A winner's track reads them from now on; when live, it lags a little."""
        self._latest = t_us, self._shared_streams.snapshot()
        if self._worker is None:
            self._do_what_is_possible()
        else:
            if self._running and not self._running.done():
                return None
            if self._running:
                self._running.result()
            if not self._winner:
                self._running = self._worker.submit(self._do_what_is_possible)
                return None
        if self._winner:
            self._streams.follow(self._shared_streams)
        return self._winner

    def close(self) -> None:
        """Give the work up after its present slice. What has been indexed is kept."""
        self._is_closed = True
        if self._worker:
            self._worker.submit(self._work.close)

    @property
    def reason(self) -> str:
        """Why there is no answer yet."""
        return self.ambiguity or self._progress

    @serial_blas
    def _do_what_is_possible(self) -> None:
        for _ in self._work:
            if self._is_waiting or self._is_closed:
                return

    def _find(self) -> Sliced[None]:
        contest = self._contest
        due_us = 0
        for attempt in count():
            t_us, region = yield from self._search_once(attempt, due_us)
            due_us = t_us + self._plan.pause_us(attempt)
            round_us = self._plan.round_us(attempt)
            while contest.hypotheses and contest.t_us < t_us + (2 if contest.is_nearly_decided else 1) * round_us:
                yield from self._follow()
                if winner := (yield from contest.decide(region)):
                    yield from self._catch_up(winner)
                    self._winner = winner
                    return

    def _search_once(self, attempt: int, due_us: int) -> Sliced[tuple[int, Region]]:
        """Search a window that shows motion: the hypotheses' next, or else the newest when it is due."""
        contest = self._contest
        while contest.hypotheses and not self._shows_motion(contest.t_us):
            yield from self._follow()
        t_us = contest.t_us if contest.hypotheses else (yield from self._newest_window(due_us))
        region = self._plan.region(attempt, t_us)
        tilt = self._tilt(attempt, t_us)
        if self._progress == WAITING_FOR_MOTION:
            self._progress = SEARCHING
        yield from self._search.prepare(region, tilt)
        # When live, the stream has gone on meanwhile: for minutes, if the map had to be indexed.
        if self._lag_us > _HOPELESSLY_LATE_US:
            contest.hypotheses = []
        if not contest.hypotheses:
            t_us = yield from self._newest_window(t_us)
        self.working_at_us = t_us
        window = self._streams.events_between(t_us - WINDOW_US, t_us)
        ranking = yield from self._search.search(window, region, tilt, self._plan.effort(attempt))
        yield from contest.enter(ranking, self._latest[0] - t_us > _HURRY_US)
        self._explain()
        if not ranking.places:
            self._progress = NO_FLOOR
        return t_us, region

    def _follow(self) -> Sliced[None]:
        contest = self._contest
        yield from self._wait_for(contest.t_us + STEP_US)
        # Places alike may stay so for long, and more matches would not tell them apart.
        yield from contest.step(hurried=self._lag_us > _HURRY_US or bool(self.ambiguity))
        self.working_at_us = contest.t_us
        self._explain()

    def _catch_up(self, winner: Hypothesis) -> Sliced[None]:
        while self._latest[0] - winner.track.t_us > _CAUGHT_UP_US:
            self.working_at_us = t_us = winner.track.t_us + STEP_US
            yield from self._wait_for(t_us)
            winner.step(self._localizer, t_us, hurried=True)
            yield

    def _newest_window(self, earliest_us: int) -> Sliced[int]:
        self.working_at_us = None
        while True:
            t_us = yield from self._wait_for(earliest_us)
            if self._shows_motion(t_us):
                return t_us
            if self._progress == SEARCHING:
                self._progress = WAITING_FOR_MOTION
            earliest_us = t_us + 1

    def _wait_for(self, t_us: int) -> Sliced[int]:
        """Take the newest snapshot of the streams, once it has reached this time, and give its own time."""
        while self._latest[0] < t_us:
            self._is_waiting = True
            yield
        self._is_waiting = False
        reached_us, snapshot = self._latest
        self._streams.follow(snapshot)
        return reached_us

    @property
    def _lag_us(self) -> int:
        return self._latest[0] - self._contest.t_us

    def _shows_motion(self, t_us: int) -> bool:
        halves = (self._streams.events_between(end_us - STEP_US, end_us) for end_us in (t_us - STEP_US, t_us))
        return all(activity(half, self._localizer.camera) > 1 for half in halves)

    def _tilt(self, attempt: int, t_us: int) -> Tilt:
        """As the camera is mounted and as the IMU feels it, in turn."""
        ups = [self._plan.up_camera]
        _, readings = self._streams.imu.between(t_us - _GRAVITY_SPAN_US, t_us + 1)
        if len(readings) and (felt := readings[:, 3:].mean(axis=0) @ self._streams.T_imu_camera[:3, :3]).any():
            agrees = felt @ ups[0] > _MOUNT_AGREES * np.linalg.norm(felt)
            ups = [*ups, felt] if agrees else [felt, *ups]
        return Tilt.from_up(ups[attempt % len(ups)])

    def _explain(self) -> None:
        contest = self._contest
        self._progress = DECIDING if contest.hypotheses else NOT_FOUND
        if len(contest.hypotheses) < 2:
            self.ambiguity = ""
        elif contest.alike and not self.ambiguity:
            self.ambiguity = _naming(contest.alike, self._search.level)


def _naming(poses: list[Array], level: Array) -> str:
    names = []
    for pose in poses:
        x, y, z = pose[:3, 3]
        ahead = level @ pose[:3, 2]
        names.append(f"({x:.1f}, {y:.1f}, {z:.1f}) facing {math.degrees(math.atan2(ahead[1], ahead[0])):.0f}°")
    return (
        f"several places fit the events alike, and none is trusted: {' and '.join(names)}. "
        "Give a position that rules out all but one, or move on to where they differ"
    )
