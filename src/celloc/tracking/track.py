"""One hypothesis of the camera's path, and the only place that holds its pose."""

from collections import deque
from dataclasses import replace

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.geometry.poses import invert
from celloc.limits import MAX_RADIANS_A_SECOND
from celloc.localizer import Estimate, Localizer
from celloc.maps.render import FAR_METRES
from celloc.methods.judge import share_of_limits
from celloc.tracking.dead_reckoning import Activity, DeadReckoning
from celloc.tracking.event_odometry import Sight
from celloc.tracking.history import Knot, Smoother, interpolated
from celloc.tracking.kalman import KalmanFilter
from celloc.tracking.map_matching import MATCHED, MapMatching, Verdict, fit_of
from celloc.tracking.match_plan import MatchPlan, MatchRequest, Prospect
from celloc.tracking.motion import POSE, VELOCITY, displace_window
from celloc.tracking.schedule import Overdue, never_overdue
from celloc.tracking.settings import STEP_US, TrackerSettings
from celloc.tracking.stillness import shows_motion
from celloc.tracking.streams import Streams
from celloc.tracking.trust import VIEW_CHANGED, Standing, Support, judged, trusted_covariance

DEFAULT_SETTINGS = TrackerSettings()
HISTORY_US = 1_000_000
_KNOWN_TURN_SIGMAS = 3.0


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
        self._camera = localizer.camera
        self._streams = streams
        self._settings = settings
        self._estimator = KalmanFilter()
        self._estimator.add(POSE, T_map_camera, covariance)
        self._reckoning = DeadReckoning(self._estimator, localizer, streams, t_us, settings)
        self._matching = MapMatching(self._estimator, settings.matches)
        self._plan = MatchPlan(localizer, T_map_camera, t_us, settings.searches)
        self._depth = self._reckoning.depth
        """Of the scene, which sets the limits of trust."""
        self._support = Support(settings.trust, starts_known=share_of_limits(covariance, self._depth) <= 1)
        self._history: deque[Knot] = deque(maxlen=HISTORY_US // STEP_US + 2)
        self._smoother = Smoother() if smoothing else None

    @property
    def t_us(self) -> int:
        """The time of the last step."""
        return self._reckoning.t_us

    @property
    def earliest_us(self) -> int:
        """The first time that `estimate` can still answer for."""
        return self._history[0].t_us if self._history else self.t_us

    @property
    def support(self) -> float:
        """The log odds that the track is at the right place."""
        return self._support.value

    @property
    def confirmed(self) -> bool:
        return self._support.confirmed

    @property
    def is_carried(self) -> bool:
        """Whether it is confirmed and the events' odometry follows it, so that no match is urgent."""
        return self.confirmed and self._reckoning.following

    @property
    def lost(self) -> bool:
        return self.estimate(self.t_us).status == "lost"

    @property
    def notes(self) -> list[str]:
        """A sentence for each sensor that has been set aside."""
        return self._reckoning.notes

    def take_as_searched(self) -> None:
        """Before the first step: its first match need not be a wide one, which costs most at a wrong place."""
        self._plan.searched(self.t_us)

    def step(self, t_us: int, overdue: Overdue = never_overdue) -> None:
        """Fuse the events' odometry, the IMU and the user's odometry up to this time, which may be the start."""
        reckoning = self._reckoning
        seconds = (t_us - self.t_us) / 1e6
        if seconds:
            self._record()
        before = reckoning.activity
        sight = reckoning.advance(t_us, overdue)
        self._matching.travelled(reckoning.depths_a_second() * seconds)
        if reckoning.activity is Activity.MOVING and before is not Activity.MOVING:
            self._plan.try_afresh()
        if before is Activity.WAITING:
            self._support.begin_stretch()
        if sight in (Sight.INTERRUPTED, Sight.BROKEN):
            self._doubt_the_place(sight)
        if self._support.confirmed_us is None:
            self._depth = reckoning.depth
        share = share_of_limits(self._estimator.covariance(POSE), self._depth)
        vague = share >= self._settings.trust.lost_share and t_us - self._plan.placed_us > 2 * STEP_US
        if vague:
            self._support.lapse()
        self._plan.may_have_stood |= (vague and not reckoning.following) or reckoning.sensed_us < t_us

    def match_request(self) -> MatchRequest | None:
        """The match that is due at this step. Only one is out at a time."""
        if self._matching.expecting or not self._reckoning.seeing:
            return None
        now = self.estimate(self.t_us)
        assert now.T_map_camera is not None and now.covariance is not None
        following = self._reckoning.following
        lost = now.status == "lost"
        prospect = Prospect(now.T_map_camera, now.covariance, self._depth, self.confirmed, following, lost)
        if not (self._plan.is_due(self.t_us, prospect) and self._has_fresh_events()):
            return None
        request = self._plan.request(self._streams.events_between(self.t_us - WINDOW_US, self.t_us), prospect)
        if request is None:
            return None
        self._matching.expect()
        # A view would keep all the stream's events in memory for as long as the match runs.
        return replace(request, events=request.events.copy(), angular_velocity=_known_turning(now))

    def fuse(self, request: MatchRequest, match: Estimate) -> None:
        """Take the answer to the latest request. If the view has broken since, it is of no use."""
        if not self._matching.expecting:
            return
        # What a halted camera sees are passers-by, which the map does not show.
        if self._support.is_strong(match) or self._reckoning.activity is not Activity.HALTED:
            self._weigh(request, match)
        self._estimator.remove(MATCHED)

    def estimate(self, t_us: int) -> Estimate:
        """For any time from a second before the last step; after that step, it is a prediction."""
        if t_us < self.t_us:
            return interpolated([*self._history, self._knot()], t_us, self._settings.trust)
        ahead, covariance = self._reckoning.extrapolated(t_us)
        return judged(t_us, ahead.T_map_camera, ahead.velocity, covariance, self._standing(), self._settings.trust)

    def smoothed(self, times_us: list[int]) -> list[Estimate]:
        """At the end of a track made with `smoothing`: its estimates with all that came later taken into account."""
        assert self._smoother is not None
        self._record()
        knots = self._smoother.knots(self._settings.trust)
        return [
            interpolated(knots, t_us, self._settings.trust) if t_us <= self.t_us else self.estimate(t_us)
            for t_us in times_us
        ]

    def _weigh(self, request: MatchRequest, match: Estimate) -> None:
        support = self._support
        trust = self._settings.trust
        fits = fit_of(match) >= trust.fit_to_keep
        if not (fits or self._reckoning.following):
            # Without odometry to carry it, a track that fused such matches would only follow their echoes.
            support.suspend(match.reason)
            support.found_nothing(match)
            if not request.wide:
                self._plan.search_next()
            return
        if match.T_map_camera is not None:
            support.take_fit(match)
        if fits and match.depth_m is not None:
            rate = 1.0 if support.confirmed_us is None else self._settings.matches.learning_rate
            self._depth += rate * (min(match.depth_m, FAR_METRES) - self._depth)
        if match.trusted:
            self._reckoning.witness(match)

        verdict = self._matching.fuse(match, request.probe, self._depth, self._reckoning.ghosts)
        if verdict is Verdict.NO_POSE:
            support.found_nothing(match)
        elif verdict is Verdict.AGREES:
            support.agreed(match)
            if support.is_strong(match):
                self._plan.placed(self._estimator[MATCHED], match.t_us)
            if match.trusted:
                self._plan.try_afresh()
        elif request.wide and support.yields_to(match):
            self._relocate(request, match)
        else:
            support.contradicted(match, mildly=verdict is Verdict.STRAYS)
            if support.is_strong(match) or (fits and not request.wide and not support.confirmed):
                self._plan.search_next()

    def _relocate(self, request: MatchRequest, match: Estimate) -> None:
        """Move the window to where the match says, and forget how certain it was."""
        assert match.T_map_camera is not None
        unknown = self._settings.trust.lost_share**2 * trusted_covariance(self._depth) + request.covariance
        displace_window(self._estimator, match.T_map_camera @ invert(self._estimator[MATCHED]), MATCHED, unknown)
        self._reckoning.relocated()
        self._matching.relocated()
        self._support.relocated(fit_of(match))
        self._plan.placed(match.T_map_camera, match.t_us)
        self._plan.try_afresh()
        self._matching.fuse(match, None, self._depth, self._reckoning.ghosts)

    def _doubt_the_place(self, sight: Sight) -> None:
        """Anything may have happened: the camera was carried off, or something has come in front of it."""
        self._estimator.remove(MATCHED)
        self._support.suspend(VIEW_CHANGED)
        self._support.begin_stretch()
        self._plan.match_at_once()
        if sight is Sight.BROKEN:
            covariance = self._settings.trust.broken_view_share**2 * trusted_covariance(self._depth)
            displace_window(self._estimator, np.eye(4), POSE, covariance)
            self._support.lapse()
            self._plan.search_next()

    def _has_fresh_events(self) -> bool:
        """They must reach the window's end, or the match would be of an earlier moment."""
        fresh = self._streams.events_between(self.t_us - self._settings.searches.fresh_us, self.t_us)
        return shows_motion(fresh, self._camera)

    def _standing(self) -> Standing:
        return self._support.standing(self._depth, self._reckoning.seeing)

    def _knot(self) -> Knot:
        estimator = self._estimator
        covariance = estimator.covariance(POSE, VELOCITY)
        return Knot(self.t_us, estimator[POSE], estimator[VELOCITY], covariance, self._standing())

    def _record(self) -> None:
        """A step is over only when the next begins: until then its match may still come."""
        knot = self._knot()
        link, cross_covariance = self._estimator.checkpoint(POSE, VELOCITY)
        self._history.append(knot)
        if self._smoother:
            self._smoother.add(knot, link, cross_covariance)


def _known_turning(now: Estimate) -> Array | None:
    """The angular velocity, if it stands well clear of its own uncertainty, and is one that a camera can have."""
    assert now.velocity is not None and now.velocity_covariance is not None
    sigma = np.sqrt(np.trace(now.velocity_covariance[3:, 3:]))
    rate = np.linalg.norm(now.velocity[3:])
    return now.velocity[3:] if _KNOWN_TURN_SIGMAS * sigma < rate <= MAX_RADIANS_A_SECOND else None
