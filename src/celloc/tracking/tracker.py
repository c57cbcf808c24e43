"""Tracking from a stream of packets."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.poses import checked_pose
from celloc.limits import DEFAULT_INIT_ERROR, DEFAULT_POSITION_ERROR
from celloc.localizer import Estimate, Localizer, guess_covariance
from celloc.methods.threads import background_worker, serial_blas
from celloc.tracking.event_odometry import warm_up
from celloc.tracking.intrinsics import IntrinsicsWatch
from celloc.tracking.match_plan import MatchRequest
from celloc.tracking.recovery import Recovery
from celloc.tracking.schedule import DEFAULT_RATE, Pace, Schedule, Timetable, never_overdue
from celloc.tracking.search_plan import UPRIGHT
from celloc.tracking.settings import STEP_US
from celloc.tracking.streams import Streams, Timeline
from celloc.tracking.track import DEFAULT_SETTINGS, HISTORY_US, Track

LATENESS_US = 5_000
MAX_SILENCE_US = 3_600_000_000
_SENSORS_KEPT_US = 3_000_000
_MOST_LIVE_STEPS = 2
# After this long, a live step begins no further alignment.
_LIVE_ODOMETRY_US = 18_000
_MATCH_DELAY_US = 3 * STEP_US


class _Pending(NamedTuple):
    request: MatchRequest
    answer: Future[Estimate]


class Tracker:
    """Follows a camera from one guess, and answers at `start_us` and every 1/rate seconds after it.

    The guess is a 4x4 pose, an (x, y) position, or None. From the last two, and with `recover` whenever the track is
    lost, the map is searched for a camera in whose axes `up_camera` points up.

    An answer is made when an event arrives that is 5 ms past its time, so the poses do not depend on how the stream is
    cut. With `live`, no answer waits for a match of the map, and overdue work is skipped. Call it from one thread
    at a time. `clock_us` tells what is overdue where time is simulated; by default, the machine's clock does.
    """

    def __init__(
        self,
        localizer: Localizer,
        T_map_camera_guess: ArrayLike | None,
        start_us: int,
        init_error: tuple[float, float] | None = None,
        rate: float = DEFAULT_RATE,
        live: bool = False,
        *,
        T_imu_camera: ArrayLike | None = None,
        times_us: ArrayLike | None = None,
        smoothing: bool = False,
        up_camera: ArrayLike = UPRIGHT,
        recover: bool = True,
        clock_us: Callable[[], float] | None = None,
    ) -> None:
        self._localizer, self._init_error, self._rate, self._live = localizer, init_error, rate, live
        self._times_us, self._smoothing = times_us, smoothing
        self._streams = Streams(None if T_imu_camera is None else checked_pose(T_imu_camera, "T_imu_camera"))
        self._recovers = recover
        self._recovery = Recovery(localizer, self._streams, _direction(up_camera), smoothing, live)
        self._matcher: ThreadPoolExecutor | None = background_worker("celloc-match", cores_left=int(live))
        self._clock_us = clock_us
        self.intrinsics = IntrinsicsWatch()
        self.skipped_steps = 0
        self.latency_ms = 0.0
        """When live: how old the latest estimate was as it was made, beyond the driver's least delay."""
        self.reset(T_map_camera_guess, start_us)
        if live:
            warm_up(localizer.point_map, localizer.camera)

    def close(self) -> None:
        """When live: wait for the match and the search that are running, and end their threads."""
        self._recovery.close()
        if self._matcher:
            self._matcher.shutdown()
            self._matcher = None

    def reset(
        self, T_map_camera_guess: ArrayLike | None, t_us: int, init_error: tuple[float, float] | None = None
    ) -> None:
        """Start again from a new guess. The next step is at `t_us`, and the streams' clocks may start again too."""
        t_us = _microseconds(t_us)
        self._start(T_map_camera_guess, t_us, init_error or self._init_error)
        self._answers = Schedule(t_us, self._rate) if self._times_us is None else Timetable(t_us, self._times_us)
        self._steps = Schedule(t_us, 1e6 / STEP_US)
        self._answered = self._stepped = 0
        self._pace = Pace(self._clock_us)
        self._pending: _Pending | None = None
        self._fresh_match: Estimate | None = None
        self._busy_ms = 0.0
        for stream in (self._streams.events, self._streams.imu, self._streams.odometry):
            stream.clock.may_restart = True

    @property
    def notes(self) -> list[str]:
        """Sentences on what searches of the map have found, on sensors set aside, and on a wrong calibration."""
        return self._recovery.notes + (self._track.notes if self._track else []) + self.intrinsics.notes

    def push(self, events: Events) -> list[Estimate]:
        """Take a packet of any size, and give the answers that it completes. A refused packet changes nothing."""
        if not len(events):
            return []
        stream = self._streams.events
        events.check_fits(self._localizer.camera.width, self._localizer.camera.height)
        readings = stream.clock.readings(events.t_us)
        self._observe(int(readings[-1]))
        stream.admit(events.t_us, int(readings[-1]))

        estimates: list[Estimate] = []
        taken = 0
        while self._is_due(int(readings[-1]) - LATENESS_US):
            arrived = int(np.searchsorted(readings, self._next_us + LATENESS_US))
            self._keep(events, readings, taken, arrived)
            taken = max(taken, arrived)
            estimates += self._work()
        self._keep(events, readings, taken, len(events))
        return estimates

    def push_imu(self, t_us: ArrayLike, gyro: ArrayLike, accel: ArrayLike) -> None:
        """Take one sample or many, in rad/s and m/s², in the IMU's axes and on the events' clock."""
        times = np.atleast_1d(t_us)
        turns, forces = (np.atleast_2d(np.asarray(each, np.float64)) for each in (gyro, accel))
        if not len(times):
            return
        if not (times.ndim == 1 and turns.shape == forces.shape == (len(times), 3)):
            raise InputError("Give the IMU's gyro and accel as three numbers for each of its times.")
        if not (np.isfinite(turns).all() and np.isfinite(forces).all()):
            raise InputError("The IMU's readings must be finite.")
        _add(self._streams.imu, np.array([_microseconds(each) for each in times.tolist()]), np.hstack([turns, forces]))

    def push_odometry(self, t_us: int, T_odom_camera: ArrayLike) -> None:
        """Take the camera's pose in any fixed frame, on the events' clock. Only its changes are used."""
        pose = checked_pose(T_odom_camera, "The odometry's pose")
        _add(self._streams.odometry, np.array([_microseconds(t_us)]), pose[None])

    def advance(self, now_us: int) -> list[Estimate]:
        """Answer up to this time without waiting for more events: when none come, or the stream has ended."""
        now_us = _microseconds(now_us)
        self._observe(now_us)
        estimates: list[Estimate] = []
        while self._is_due(now_us):
            estimates += self._work()
        return estimates

    def pose_at(self, t_us: int) -> Estimate:
        """The estimate for any time from a second ago until now. Past the newest events it is a prediction."""
        t_us, track = _microseconds(t_us), self._track
        if track is None:
            return self._estimate(t_us)
        if not track.earliest_us <= t_us <= track.t_us + MAX_SILENCE_US:
            raise InputError(
                f"A pose was asked for {t_us / 1e6:.6f} s, but the track is at {track.t_us / 1e6:.6f} s and remembers "
                f"{HISTORY_US / 1e6:g} s, back to its start at most. Give microseconds on the events' clock."
            )
        return self._estimate(t_us)

    def smoothed(self) -> list[Estimate]:
        """With `smoothing`, once the stream has ended: all the answers again, each in the light of what came later."""
        if not self._smoothing:
            raise InputError("Only a tracker made with smoothing=True keeps what it needs to smooth its track.")
        if self._track:
            self._collect(self._track)
        times_us = [self._answers.time_of(answer) for answer in range(self._answered)]
        best = {t_us: Estimate(t_us, "lost", self._recovery.reason) for t_us in times_us}
        for start_us, track in self._tracks:
            end_us = math.inf if track is self._track else track.t_us
            for estimate in track.smoothed([t_us for t_us in times_us if start_us <= t_us <= end_us]):
                if estimate.trusted or not best[estimate.t_us].trusted:
                    best[estimate.t_us] = estimate
        return [self.intrinsics.allowed_for(best[t_us]) for t_us in times_us]

    def _start(self, guess: ArrayLike | None, t_us: int, init_error: tuple[float, float] | None) -> None:
        """A guess that is refused changes nothing."""
        covariance = guess_covariance(*(init_error or DEFAULT_INIT_ERROR))
        self._track: Track | None
        self._tracks: list[tuple[int, Track]]
        if guess is None or np.shape(guess) == (2,):
            position = None if guess is None else np.asarray(guess, np.float64)
            if position is not None and not np.isfinite(position).all():
                raise InputError("The guess must be an (x, y) position of finite numbers, a 4x4 pose, or None.")
            self._recovery.start(position, (init_error or DEFAULT_POSITION_ERROR)[0], t_us)
            self._track, self._tracks = None, []
        else:
            pose = checked_pose(guess, "The guess")
            self._recovery.stop()
            self._track = Track(self._localizer, self._streams, pose, covariance, t_us, self._smoothing)
            self._tracks = [(t_us, self._track)]

    def _estimate(self, t_us: int) -> Estimate:
        if self._track is None:
            return Estimate(t_us, "lost", self._recovery.reason)
        estimate = self.intrinsics.allowed_for(self._track.estimate(t_us))
        return replace(estimate, reason=self._recovery.ambiguity or estimate.reason)

    @property
    def _next_us(self) -> int:
        return min(self._steps.time_of(self._stepped), self._answers.time_of(self._answered))

    @property
    def _needed_from_us(self) -> int:
        return (
            int(min(self._steps.time_of(self._stepped), self._recovery.working_at_us))
            - STEP_US
            - DEFAULT_SETTINGS.events.longest_slice_us
        )

    def _keep(self, events: Events, readings: Array, start: int, stop: int) -> None:
        part = events[max(start, int(np.searchsorted(readings, self._needed_from_us))) : stop]
        self._streams.events.extend(part.t_us, part.x, part.y, part.on)

    def _observe(self, now_us: int) -> None:
        if not self._live and now_us - self._next_us > MAX_SILENCE_US:
            raise InputError(
                f"The time has jumped from {self._next_us / 1e6:.6f} s to {now_us / 1e6:.6f} s, more than an hour. "
                "Give all times in microseconds on the events' clock; after a real gap, call reset()."
            )
        self._pace.observe(now_us)

    def _is_due(self, now_us: int) -> bool:
        """Whether there is work up to this time. When live, this first passes over what newer work outdates."""
        if self._live and self._steps.time_of(self._stepped) <= now_us:
            due = self._steps.count_until(now_us)
            behind = self._pace.should_skip(self._steps.time_of(due - 1), _MOST_LIVE_STEPS * STEP_US + LATENESS_US)
            first = due if behind else due - _MOST_LIVE_STEPS
            if first > self._stepped:
                self._stepped = first
                outdated = self._answers.count_until(self._steps.time_of(first) - 1) - self._answered
                self._answered += outdated
                self.skipped_steps += outdated
        return self._next_us <= now_us

    @serial_blas
    def _work(self) -> list[Estimate]:
        """Make the next step or the next answer, whichever comes first."""
        started, t_us = time.perf_counter(), self._next_us
        if t_us == self._steps.time_of(self._stepped):
            self._step(t_us)
            self._stepped += 1
            self._streams.events.forget_before(self._needed_from_us)
            for stream in (self._streams.imu, self._streams.odometry):
                stream.forget_before(self._needed_from_us - _SENSORS_KEPT_US)
        self._busy_ms += 1000 * (time.perf_counter() - started)
        if t_us != self._answers.time_of(self._answered):
            return []
        estimate = replace(self._estimate(t_us), solve_ms=self._busy_ms)
        if match := self._fresh_match:
            estimate = replace(estimate, evidence=match.evidence, matches=match.matches, stage_ms=match.stage_ms)
        self._fresh_match, self._busy_ms = None, 0.0
        self._answered += 1
        if self._live:
            self.latency_ms = self._pace.lag_us(t_us) / 1000
        return [estimate]

    @serial_blas
    def _step(self, t_us: int) -> None:
        if self._track:
            self._follow(self._track, t_us)
        if (self._recovers or not self._track) and (found := self._recovery.step(t_us, self._track)):
            self._track, self._pending = found.track, None
            self._tracks = [*(self._tracks if self._smoothing else []), (found.start_us, found.track)]

    def _follow(self, track: Track, t_us: int) -> None:
        """A match runs beside the next steps. From a file it counts a fixed time later, whatever the clock says."""
        pending = self._pending
        if pending and self._live and pending.answer.done():
            self._collect(track)
        track.step(t_us, self._pace.deadline(_LIVE_ODOMETRY_US) if self._live else never_overdue)
        if (
            pending
            and not self._live
            and (t_us >= pending.request.events.end_us + _MATCH_DELAY_US or not track.is_carried)
        ):
            self._collect(track)
        if not (request := track.match_request()):
            return
        if self._matcher and (self._live or track.is_carried):
            self._pending = _Pending(request, self._matcher.submit(request.run, self._localizer))
        else:
            self._fuse(track, request, request.run(self._localizer))

    def _collect(self, track: Track) -> None:
        pending, self._pending = self._pending, None
        if pending:
            self._fuse(track, pending.request, pending.answer.result())

    def _fuse(self, track: Track, request: MatchRequest, match: Estimate) -> None:
        track.fuse(request, match)
        self.intrinsics.add(match)
        self._fresh_match = match


def _add(stream: Timeline, t_us: Array, rows: Array) -> None:
    stream.admit(t_us, int(stream.clock.readings(t_us)[-1]))
    stream.extend(t_us, rows)


def _direction(up_camera: ArrayLike) -> Array:
    up = np.asarray(up_camera, np.float64)
    if up.shape != (3,) or not 0 < np.linalg.norm(up) < np.inf:
        raise InputError("up_camera must be three finite numbers that are not all 0.")
    return up / np.linalg.norm(up)


def _microseconds(t_us: int) -> int:
    if not (abs(t_us) < 2**62 and t_us == int(t_us)):
        raise InputError(f"The time {t_us} must be a whole number of microseconds.")
    return int(t_us)
