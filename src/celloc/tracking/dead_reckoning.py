"""Everything that moves the estimator on between matches: the events' odometry, the IMU, the user's odometry, and the
motion model where they are silent."""

from enum import Enum, auto

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import WINDOW_US
from celloc.geometry.poses import invert, rotated_covariance
from celloc.localizer import Estimate, Localizer
from celloc.tracking.event_odometry import EventOdometry, Sight
from celloc.tracking.inertial import Inertial
from celloc.tracking.kalman import KalmanFilter, Transition
from celloc.tracking.motion import (
    ACCELERATION,
    CAMERA_STATES,
    POSE,
    VELOCITY,
    Kinematics,
    MotionModel,
    Movement,
    diagonal,
    kinematics_of,
)
from celloc.tracking.schedule import Overdue
from celloc.tracking.settings import STEP_US, TrackerSettings
from celloc.tracking.stillness import Senses, StopDetector, shows_motion
from celloc.tracking.streams import Streams
from celloc.tracking.wheels import Wheels

_MATCHES_APART_US = 300_000


class Activity(Enum):
    WAITING = auto()
    """The events have shown nothing yet, so the guess still holds."""
    MOVING = auto()
    HALTED = auto()
    """The camera has stopped, and something shows that it is still there and still."""
    BLIND = auto()
    """The events show nothing, and nothing shows a stop."""


class DeadReckoning:
    def __init__(
        self, estimator: KalmanFilter, localizer: Localizer, streams: Streams, t_us: int, settings: TrackerSettings
    ) -> None:
        """The estimator must hold the pose at `t_us`."""
        self._estimator = estimator
        self._camera = localizer.camera
        self._streams = streams
        self._settings = settings
        self._motion = MotionModel(settings.motion)
        self._odometry = EventOdometry(estimator, localizer.point_map, localizer.camera, settings.events)
        self._inertial = Inertial(estimator, streams, settings.imu)
        self._wheels = Wheels(estimator, streams, settings.wheels)
        self._stops = StopDetector(localizer.camera, settings.stops)
        estimator.add(VELOCITY, np.zeros(6), np.zeros((6, 6)))
        estimator.add(ACCELERATION, np.zeros(6), self._motion.unknown_acceleration())

        self.t_us = t_us
        self.activity = Activity.WAITING
        self.seeing = False
        """Whether the last step's events show anything. Those of a halted camera may show passers-by."""
        self.sensed_us = t_us
        """When anything last measured the motion."""
        self._followed_us = t_us - WINDOW_US
        self._last_trusted: Estimate | None = None

    @property
    def depth(self) -> float:
        return self._odometry.depth

    @property
    def ghosts(self) -> float:
        return self._odometry.ghosts

    @property
    def following(self) -> bool:
        """Whether the events' odometry has reached this step."""
        return self._followed_us > self.t_us - STEP_US

    @property
    def notes(self) -> list[str]:
        return self._inertial.notes + self._wheels.notes

    def advance(self, t_us: int, overdue: Overdue) -> Sight:
        """Make one step. Gives the worst that became of the view on the way."""
        before = self.activity
        senses = Senses(self._inertial.feels_still(t_us), self._wheels.feels_still(t_us))
        self.activity = self._next_activity(t_us, senses)
        if self.activity in (Activity.WAITING, Activity.HALTED):
            self._stand(t_us)
            return Sight.UNCLEAR
        if self.activity is not before:
            self._allow_for_the_change(before, senses)

        seconds = (t_us - self.t_us) / 1e6
        sight = Sight.UNCLEAR
        if self.seeing:
            # The window before the start gives the speed at the start.
            sight = self._follow_events(t_us - (STEP_US if seconds else WINDOW_US), t_us, overdue)
        self._predict(t_us)
        if self.seeing and self._wheels.agreement.on_probation:
            self._wheels.forget()
        elif self._wheels.fuse(t_us):
            self.sensed_us = t_us
        self._motion.learn(self._estimator[ACCELERATION], seconds)
        self._odometry.travelled(self.depths_a_second() * seconds)
        if self._is_adrift():
            self._slow_down(seconds)
        return sight

    def extrapolated(self, t_us: int) -> tuple[Kinematics, Array]:
        """At or after the last step: the camera's states, and the covariance of its pose and velocity."""
        estimator = self._estimator
        standing = self.activity is Activity.HALTED and t_us <= self.t_us + 2 * STEP_US
        if standing or t_us == self.t_us:
            return kinematics_of(estimator), estimator.covariance(POSE, VELOCITY)
        ahead, transition, noise = self._motion.predicted(kinematics_of(estimator), (t_us - self.t_us) / 1e6)
        if turn := self._inertial.turn(self.t_us, t_us):
            ahead.T_map_camera[:3, :3] = estimator[POSE][:3, :3] @ turn.rotation
            ahead.velocity[3:] = turn.last_rate
        return ahead, (transition @ estimator.covariance(*CAMERA_STATES) @ transition.T + noise)[:12, :12]

    def depths_a_second(self) -> float:
        """How fast the view changes."""
        speed, turn_rate = np.linalg.norm(self._estimator[VELOCITY].reshape(2, 3), axis=1)
        return float(speed / self.depth + turn_rate)

    def witness(self, match: Estimate) -> None:
        """Take a trusted match. Where the events give no odometry, two of them show how the camera moved."""
        last, self._last_trusted = self._last_trusted, match
        if last is None or match.t_us - last.t_us > _MATCHES_APART_US:
            return
        self.sensed_us = max(self.sensed_us, match.t_us)
        if self._followed_us <= last.t_us:
            assert last.T_map_camera is not None and match.T_map_camera is not None and match.covariance is not None
            covariance = rotated_covariance(match.covariance, last.T_map_camera[:3, :3].T)
            self._check_sensors(
                Movement(last.t_us, match.t_us, invert(last.T_map_camera) @ match.T_map_camera, covariance)
            )

    def relocated(self) -> None:
        """What was learned from the old place's matches no longer holds."""
        self._inertial.forget()
        if not self.following:
            self._forget_velocity()

    def _next_activity(self, t_us: int, senses: Senses) -> Activity:
        events = self._streams.events_between(t_us - STEP_US, t_us)
        self.seeing = shows_motion(events, self._camera)
        if self.activity is Activity.WAITING:
            if self.seeing:
                return Activity.MOVING
            return Activity.BLIND if False in senses else Activity.WAITING
        speed_is_known = t_us - self.sensed_us <= self._settings.stops.speed_known_us
        speed = self.depths_a_second() if speed_is_known else np.inf
        if self._stops.is_halted(events, self.seeing, speed, senses):
            return Activity.HALTED
        return Activity.MOVING if self.seeing else Activity.BLIND

    def _allow_for_the_change(self, before: Activity, senses: Senses) -> None:
        noise = self._settings.motion
        if before is Activity.WAITING or self._is_adrift():
            self._forget_velocity()
        elif before is Activity.HALTED:
            self._estimator.disturb(VELOCITY, diagonal(*noise.setting_off))
        elif self.activity is Activity.BLIND and senses.imu is None:
            # Events that cease at speed are a blackout or a very sudden stop, and the covariance must cover both.
            change = noise.stop_share * self._estimator[VELOCITY]
            self._estimator.disturb(VELOCITY, np.outer(change, change))

    def _follow_events(self, start_us: int, end_us: int, overdue: Overdue) -> Sight:
        sights: set[Sight] = set()
        for slice_us in self._odometry.slice_times(start_us, end_us):
            if sights and overdue():
                break
            if not (piece := self._odometry.slice(self._streams, *slice_us)):
                continue
            self._predict(piece.t_us)
            sight, movement = self._odometry.fuse(piece, self.t_us, overdue)
            sights.add(sight)
            if movement:
                self._followed_us = self.sensed_us = slice_us[1]
                self._stops.saw_motion()
                self._check_sensors(movement)
        return next(
            (sight for sight in (Sight.BROKEN, Sight.INTERRUPTED, Sight.FOLLOWED) if sight in sights), Sight.UNCLEAR
        )

    def _predict(self, t_us: int) -> None:
        if t_us <= self.t_us:
            return
        usable = not (self.seeing and self._inertial.agreement.on_probation)
        if usable and self._inertial.predict(self.t_us, t_us, self._motion.unknown_acceleration()):
            self.sensed_us = t_us
        else:
            self._motion.predict(self._estimator, (t_us - self.t_us) / 1e6)
        self.t_us = t_us

    def _stand(self, t_us: int) -> None:
        self._estimator.add(VELOCITY, np.zeros(6), diagonal(*self._settings.stops.standing_sigma))
        self._estimator.add(ACCELERATION, np.zeros(6), self._motion.unknown_acceleration())
        self._wheels.forget()
        self.t_us = self.sensed_us = t_us

    def _is_adrift(self) -> bool:
        """Whether nothing has measured the motion for so long that the velocity is no guide."""
        return self.t_us - self.sensed_us > 1e6 * self._settings.motion.coasts_s

    def _slow_down(self, seconds: float) -> None:
        velocity = self._estimator[VELOCITY]
        remains = np.exp(-seconds / self._settings.motion.coasts_s)
        slower = Transition(remains * velocity, {VELOCITY: remains * np.eye(6)})
        self._estimator.predict({VELOCITY: slower}, (1 - remains**2) * np.diag(velocity**2))

    def _forget_velocity(self) -> None:
        self._estimator.disturb(VELOCITY, self._motion.unknown_velocity(self.depth))

    def _check_sensors(self, movement: Movement) -> None:
        self._inertial.check(movement)
        if self._wheels.check(movement):
            self._forget_velocity()
