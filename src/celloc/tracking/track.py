"""One hypothesis of the camera's path, and the only place that holds its pose."""

from collections import deque

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.geometry.poses import invert, rotated_covariance
from celloc.limits import WRONG_DEGREES, wrong_metres
from celloc.localizer import Estimate, Localizer
from celloc.methods.judge import share_of_limits
from celloc.tracking.event_odometry import EventOdometry, Sight
from celloc.tracking.history import Knot, Smoother, interpolated
from celloc.tracking.inertial import Inertial
from celloc.tracking.kalman import KalmanFilter, Transition
from celloc.tracking.map_matching import MATCHED, MapMatching, MatchRequest, Verdict, fit_of, wide_request
from celloc.tracking.motion import (
    ACCELERATION,
    CAMERA_STATES,
    POSE,
    VELOCITY,
    MotionModel,
    Movement,
    both_axes,
    diagonal,
    kinematics_of,
    lever_arm,
)
from celloc.tracking.settings import STEP_US, TrackerSettings
from celloc.tracking.stillness import Senses, StopDetector, shows_motion
from celloc.tracking.streams import Streams
from celloc.tracking.trust import VIEW_CHANGED, Standing, Support, doubted, judged
from celloc.tracking.wheels import Wheels

DEFAULT_SETTINGS = TrackerSettings()
HISTORY_US = 1_000_000
_NEVER_US = -(2**62)
_FRESH_US = 20_000
_SPEED_KNOWN_US = 600_000
_HALTED_SIGMAS = (0.005, 0.002)
_SETTING_OFF_SIGMAS = (0.1, 0.1)
_MOVEMENT_SPAN_US = 300_000
_DEPTH_RATE = 0.3
_EAGER_SEARCHES = 4


class Track:
    """Call `step` every 50 ms, when the streams have reached that time. After each, run the `match_request`, if there
    is one, and give its answer to `fuse`: at once, or any number of steps later."""

    def __init__(
        self,
        localizer: Localizer,
        streams: Streams,
        T_map_camera: Array,
        covariance: Array,
        t_us: int,
        smoothing: bool = False,
        settings: TrackerSettings = DEFAULT_SETTINGS,
    ) -> None:
        self._camera, self._streams, self._settings = localizer.camera, streams, settings
        self.t_us = t_us
        self._estimator = estimator = KalmanFilter()
        estimator.add(POSE, T_map_camera, covariance)
        self._motion = MotionModel(settings.motion)
        self._odometry = EventOdometry(estimator, localizer.point_map, localizer.camera, settings.events)
        self._inertial = Inertial(estimator, streams, settings.imu)
        self._wheels = Wheels(estimator, streams, settings.wheels)
        self._matching = MapMatching(estimator, settings.matches)
        self._stops = StopDetector(localizer.camera, settings.stops)
        # The user's guess is itself evidence: one strong match near it confirms the track.
        self._support = Support(settings.trust, settings.trust.confirmed - settings.trust.most_from_a_match)
        self._depth = self._odometry.depth
        estimator.add(VELOCITY, np.zeros(6), self._motion.unknown_velocity(self._depth))
        estimator.add(ACCELERATION, np.zeros(6), self._motion.unknown_acceleration())

        self._history: deque[Knot] = deque(maxlen=HISTORY_US // STEP_US + 2)
        self._smoother = Smoother() if smoothing else None
        self._started = False
        self._seeing = self._waiting = True
        self._sensed_us = t_us
        self._followed_us = self._requested_us = self._searched_us = _NEVER_US
        self._last_strong: Estimate | None = None
        self._T_map_last_placed, self._placed_us = T_map_camera, t_us
        self._may_have_stood = False
        self._wide_searches = self._stretch = self._relocations = 0
        self._contradictions = 0
        self._first_search = True

    @property
    def support(self) -> float:
        """The log odds that the track is at the right place."""
        return self._support.value

    @property
    def confirmed(self) -> bool:
        return self._support.confirmed

    @property
    def lost(self) -> bool:
        return self.estimate(self.t_us).status == "lost"

    @property
    def notes(self) -> list[str]:
        """A sentence for each sensor that has been set aside."""
        return self._inertial.notes + self._wheels.notes

    def step(self, t_us: int) -> None:
        """Fuse the events' odometry, the IMU and the user's odometry up to this time, which may be the start."""
        start_us = t_us - STEP_US if self._started else t_us - WINDOW_US
        if self._started:
            self._record()
        self._started = True
        events = self._streams.events_between(t_us - STEP_US, t_us)
        was_seeing, was_halted = self._seeing, self._stops.halted
        self._seeing = shows_motion(events, self._camera)
        senses = Senses(self._inertial.feels_still(t_us), self._wheels.feels_still(t_us))
        speed_is_known = t_us - self._sensed_us <= _SPEED_KNOWN_US
        self._stops.update(events, not self._seeing, self._odometry.image_speed() if speed_is_known else np.inf, senses)
        # Until the events first show something, the guess holds: it is for a camera that has not moved yet.
        waited, self._waiting = self._waiting, self._waiting and not self._seeing and False not in senses
        if self._stops.halted or self._waiting:
            self._stand(t_us)
            return
        if self._seeing and not was_seeing:
            self._wide_searches = 0
        if waited:
            self._stretch += 1
        if was_halted and self.confirmed:
            self._estimator.disturb(VELOCITY, diagonal(*_SETTING_OFF_SIGMAS))
        elif self._seeing and not was_seeing and (was_halted or waited or self._adrift):
            self._estimator.disturb(VELOCITY, self._motion.unknown_velocity(self._depth))
        elif was_seeing and not self._seeing and senses.imu is None:
            self._allow_for_a_stop()

        seconds = (t_us - self.t_us) / 1e6
        if self._seeing:
            self._follow_events(start_us, t_us)
        self._predict(t_us)
        if self._wheels.fuse(t_us):
            self._sensed_us = t_us
        self._may_have_stood |= self._sensed_us < t_us
        self._age(seconds)

    def match_request(self) -> MatchRequest | None:
        """The match that is due at this step. Only one is out at a time."""
        t_us, settings = self.t_us, self._settings.matches
        share = share_of_limits(self._estimator.covariance(POSE), self._depth)
        if share >= self._settings.trust.lost_share and t_us - self._placed_us > settings.interval_us:
            self._support.lapse()
        relaxed = self.confirmed and share < settings.relaxed_share and self._following
        interval_us = settings.relaxed_interval_us if relaxed else settings.interval_us
        if MATCHED in self._estimator or t_us - self._requested_us < interval_us or not self._has_a_window():
            return None
        request = self._request()
        if request:
            self._requested_us = t_us
            self._matching.expect()
        return request

    def fuse(self, request: MatchRequest, match: Estimate) -> None:
        support, fit = self._support, fit_of(match)
        if match.depth_m is not None and fit > self._settings.trust.neutral_fit:
            rate = 1.0 if support.confirmed_us is None else _DEPTH_RATE
            self._depth += rate * (min(match.depth_m, 100.0) - self._depth)
        if match.trusted:
            self._check_sensors_against(match)
        if fit < self._settings.trust.neutral_fit and not self._following:
            # Without odometry to carry it, a track that fused such matches would only follow their echoes.
            support.suspend(match.reason)
            verdict = Verdict.NO_POSE
        else:
            verdict = self._matching.fuse(request, match, self._depth)
        if verdict is Verdict.AGREES:
            support.agreed(match, fit)
            self._contradictions = 0
            self._sensed_us = max(self._sensed_us, match.t_us)
        elif verdict is Verdict.NO_POSE:
            support.found_nothing(match)
        elif request.wide and not self.confirmed and self._outweighs_the_track(match):
            assert match.T_map_camera is not None and match.covariance is not None
            self._move(match.T_map_camera @ invert(self._estimator[MATCHED]), MATCHED)
            self._matching.fuse(request, match, self._depth)
        else:
            support.contradicted(match)
            self._contradictions += match.trusted
            if match.trusted or (not request.wide and not self.confirmed and fit > self._settings.trust.neutral_fit):
                self._search_soon()
        if match.trusted and verdict is Verdict.AGREES:
            self._T_map_last_placed, self._placed_us = self._estimator[MATCHED], match.t_us
            self._may_have_stood = False
            self._wide_searches = 0
        self._estimator.remove(MATCHED)

    def relocate(self, T_map_camera: Array, covariance: Array) -> None:
        """Jump to a pose for the present time, which the map must then confirm. A match that is out must be dropped."""
        self._estimator.remove(MATCHED)
        self._move(T_map_camera @ invert(self._estimator[POSE]), POSE, covariance)

    def estimate(self, t_us: int) -> Estimate:
        """For any time from a second before the last step; after that step, it is a prediction."""
        trust, estimator = self._settings.trust, self._estimator
        if t_us < self.t_us:
            return interpolated([*self._history, self._knot()], t_us, trust)
        now, covariance = kinematics_of(estimator), estimator.covariance(POSE, VELOCITY)
        if t_us > self.t_us and not (self._stops.halted and t_us <= self.t_us + 2 * STEP_US):
            now, transition, noise = self._motion.predicted(now, (t_us - self.t_us) / 1e6)
            covariance = (transition @ estimator.covariance(*CAMERA_STATES) @ transition.T + noise)[:12, :12]
            if turn := self._inertial.turn(self.t_us, t_us):
                now.T_map_camera[:3, :3] = estimator[POSE][:3, :3] @ turn.rotation
                now.velocity[3:] = turn.last_rate
        return judged(t_us, now.T_map_camera.copy(), now.velocity.copy(), covariance, self._standing(), trust)

    @property
    def earliest_us(self) -> int:
        """The first time that `estimate` can still answer for."""
        return self._history[0].t_us if self._history else self.t_us

    def smoothed(self, times_us: list[int]) -> list[Estimate]:
        """At the end of a track made with `smoothing`: its estimates with all that came later taken into account."""
        assert self._smoother is not None
        self._record()
        knots = self._smoother.knots(self._settings.trust)
        return [
            interpolated(knots, t_us, self._settings.trust) if t_us <= self.t_us else self.estimate(t_us)
            for t_us in times_us
        ]

    def _follow_events(self, start_us: int, end_us: int) -> None:
        for slice_end_us in self._odometry.slice_ends(start_us, end_us):
            piece, start_us = self._odometry.slice(self._streams, start_us, slice_end_us), slice_end_us
            if piece is None:
                continue
            self._predict(piece.t_us)
            sight, movement = self._odometry.fuse(piece, self.t_us)
            if sight is Sight.BROKEN:
                self._lose_the_view()
            if movement:
                self._followed_us = self._sensed_us = slice_end_us
                self._stops.saw_motion(self._odometry.image_speed())
                self._check_sensors(movement)
        if self._support.confirmed_us is None:
            self._depth = self._odometry.depth

    def _predict(self, t_us: int) -> None:
        if t_us <= self.t_us:
            return
        if self._inertial.predict(self.t_us, t_us, self._motion.unknown_acceleration()):
            self._sensed_us = t_us
        else:
            self._motion.predict(self._estimator, (t_us - self.t_us) / 1e6)
        self.t_us = t_us

    def _age(self, seconds: float) -> None:
        """Let the slowly varying states change as far as the time and the motion of a step allow."""
        estimator, noise = self._estimator, self._settings.motion
        speed, turn_rate = np.linalg.norm(estimator[VELOCITY].reshape(2, 3), axis=1)
        depths = (speed / self._depth + turn_rate) * seconds
        self._odometry.travelled(depths)
        self._matching.travelled(depths)
        self._motion.learn(estimator[ACCELERATION], seconds)
        if self._adrift:
            remains = np.exp(-seconds / noise.coasts_s)
            fading = Transition(remains * estimator[VELOCITY], {VELOCITY: remains * np.eye(6)})
            estimator.predict({VELOCITY: fading}, (1 - remains**2) * np.diag(estimator[VELOCITY] ** 2))

    def _stand(self, t_us: int) -> None:
        self._estimator.add(VELOCITY, np.zeros(6), diagonal(*_HALTED_SIGMAS))
        self._estimator.add(ACCELERATION, np.zeros(6), self._motion.unknown_acceleration())
        self._wheels.forget()
        self.t_us = self._sensed_us = t_us

    def _allow_for_a_stop(self) -> None:
        """Events that cease at speed are a blackout or a very sudden stop, and the covariance must cover both."""
        change = self._settings.motion.stop_share * self._estimator[VELOCITY]
        self._estimator.disturb(VELOCITY, np.outer(change, change))

    def _lose_the_view(self) -> None:
        """Anything may have happened: the camera was carried off, or something has come in front of it."""
        half_wrong = diagonal(wrong_metres(self._depth), np.radians(WRONG_DEGREES)) / 4
        self._displace(np.eye(4), POSE, half_wrong)
        self._support.suspend(VIEW_CHANGED)
        self._stretch += 1
        self._search_soon()

    def _search_soon(self) -> None:
        self._searched_us = self._requested_us = _NEVER_US

    def _has_a_window(self) -> bool:
        """The events must reach its end, or the match would be of an earlier moment."""
        if self._stops.halted or not self._seeing:
            return False
        return shows_motion(self._streams.events_between(self.t_us - _FRESH_US, self.t_us), self._camera)

    def _request(self) -> MatchRequest | None:
        t_us, settings, depth = self.t_us, self._settings.matches, self._depth
        window = self._streams.events_between(t_us - WINDOW_US, t_us)
        T_map_start, covariance = self._estimator[POSE], self._estimator.covariance(POSE)
        if self._first_search:
            self._searched_us, self._first_search = t_us, False
            usual = wide_request(window, T_map_start, covariance, depth).covariance
            return MatchRequest(window, T_map_start, max(covariance, usual, key=np.linalg.det), True)

        sharp = self._matching.is_sharp(depth)
        interval_us = (
            settings.audit_interval_us if self.confirmed and (sharp or self._following) else settings.doubt_interval_us
        )
        eager = not (sharp or (self.confirmed and self._following)) and self._wide_searches < _EAGER_SEARCHES
        if t_us - self._searched_us < interval_us and not eager:
            return (
                self._matching.narrow_request(window, depth) if sharp or (self._following and not self.lost) else None
            )
        self._searched_us = t_us
        self._wide_searches += 1
        # Time without any sensor may have been a stop: every other search is where the camera was last placed.
        stood_long = t_us - self._placed_us > 1e6 * self._settings.motion.coasts_s
        if self._may_have_stood and not sharp and self._wide_searches % 2 == stood_long:
            T_map_start = self._T_map_last_placed
        return wide_request(window, T_map_start, doubted(covariance, self._standing(), self._settings.trust), depth)

    @property
    def _adrift(self) -> bool:
        """Whether no sensor has measured the motion for so long that the velocity is no guide."""
        return self.t_us - self._sensed_us > 1e6 * self._settings.motion.coasts_s

    @property
    def _following(self) -> bool:
        """Whether the events' odometry has reached this step."""
        return self._followed_us > self.t_us - STEP_US

    def _outweighs_the_track(self, match: Estimate) -> bool:
        if match.trusted:
            return bool(self._contradictions or self._support.confirmed_us is None or self.support <= 0)
        return self.support <= 0 and fit_of(match) > 2 * self._settings.trust.neutral_fit

    def _move(self, T_new_old: Array, anchor: str, covariance: Array | None = None) -> None:
        if covariance is None:
            covariance = 100 * diagonal(wrong_metres(self._depth), np.radians(WRONG_DEGREES))
        self._displace(T_new_old, anchor, covariance)
        if not self._following:
            self._estimator.disturb(VELOCITY, self._motion.unknown_velocity(self._depth))
        self._inertial.forget()
        self._support.restart()
        self._stretch += 1
        self._relocations += 1
        self._contradictions = self._wide_searches = 0

    def _displace(self, T_new_old: Array, anchor: str, covariance: Array) -> None:
        """Move the whole window as one body, and make it less certain by this covariance of its pose `anchor`."""
        estimator = self._estimator
        poses = {name: T_new_old @ estimator[name] for name in estimator.poses()}
        turn = both_axes(T_new_old[:3, :3])
        levers = np.vstack([lever_arm(pose[:3, 3] - poses[anchor][:3, 3]) for pose in poses.values()])
        transitions = {name: Transition(pose, {name: turn}) for name, pose in poses.items()}
        estimator.predict(transitions, levers @ covariance @ levers.T)

    def _check_sensors_against(self, match: Estimate) -> None:
        """Where the events give no odometry, two trusted matches show how the camera moved."""
        last, self._last_strong = self._last_strong, match
        if last is None or match.t_us - last.t_us > _MOVEMENT_SPAN_US or self._followed_us > last.t_us:
            return
        assert last.T_map_camera is not None and match.T_map_camera is not None and match.covariance is not None
        covariance = rotated_covariance(match.covariance, last.T_map_camera[:3, :3].T)
        self._check_sensors(Movement(last.t_us, match.t_us, invert(last.T_map_camera) @ match.T_map_camera, covariance))

    def _check_sensors(self, movement: Movement) -> None:
        self._inertial.check(movement)
        if self._wheels.check(movement):
            self._estimator.disturb(VELOCITY, self._motion.unknown_velocity(self._depth))

    def _standing(self) -> Standing:
        support = self._support
        return Standing(support.value, self._depth, support.confirmed_us, support.doubt, self._seeing)

    def _knot(self) -> Knot:
        estimator = self._estimator
        pose, velocity, covariance = estimator[POSE], estimator[VELOCITY], estimator.covariance(POSE, VELOCITY)
        return Knot(self.t_us, pose, velocity, covariance, self._standing(), self._stretch, self._relocations)

    def _record(self) -> None:
        """A step is over when the next begins: until then its match may still come."""
        knot = self._knot()
        link, cross_covariance = self._estimator.checkpoint(POSE, VELOCITY)
        self._history.append(knot)
        if self._smoother:
            self._smoother.add(knot, link, cross_covariance)
