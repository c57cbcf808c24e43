"""Telling sensor noise from events that show something, and a stop from a blackout."""

from collections import deque
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.tracking.settings import STEP_US, StopSettings

_ENOUGH_EVENTS = 40_000
_MIN_EXTRA_PAIRS = 10
_CHANCE_SIGMAS = 5.0
_UNEVEN_NOISE = 0.1
_SATURATED_SHARE = 0.5
_RECENT_STEPS = 1_000_000 // STEP_US
_SETTLING_STEPS = 6
_TILES = 4
_CREEP_SHARE = 0.2


def activity(events: Events, camera: Camera) -> float:
    """Above 1, the events show motion: edges fire neighbouring pixels, and noise does so only by chance."""
    fired = np.zeros((camera.height, camera.width), bool)
    _mark(fired, events)
    return _activity(fired)


def shows_motion(events: Events, camera: Camera) -> bool:
    return activity(events, camera) > 1


def _mark(fired: Array, events: Events) -> None:
    rows = events.y[-_ENOUGH_EVENTS:].astype(np.intp)
    fired.ravel()[rows * fired.shape[1] + events.x[-_ENOUGH_EVENTS:]] = True


def _activity(fired: Array) -> float:
    share = np.count_nonzero(fired) / fired.size
    if share > _SATURATED_SHARE:
        return np.inf
    pairs = np.count_nonzero(fired[1:] & fired[:-1]) + np.count_nonzero(fired[:, 1:] & fired[:, :-1])
    by_chance = 2 * fired.size * share**2
    margin = by_chance * _UNEVEN_NOISE * (1 - share) + _CHANCE_SIGMAS * by_chance**0.5 + _MIN_EXTRA_PAIRS
    return float((pairs - by_chance) / margin)


class Senses(NamedTuple):
    """Whether the other sensors feel that the camera is still; None for one that is not in use."""

    imu: bool | None
    wheels: bool | None


class StopDetector:
    """A camera is halted if it slowed until the events ceased, and something has shown ever since that it is still."""

    def __init__(self, camera: Camera, settings: StopSettings) -> None:
        self._settings = settings
        self._halted = False
        self._speeds: deque[float] = deque([0.0], _RECENT_STEPS)
        self._noise_counts: list[int] = []
        self._recent_counts: deque[int] = deque(maxlen=_SETTLING_STEPS)
        self._fired = np.zeros((camera.height, camera.width), bool)
        self._marked_steps = 0
        self._noise_is_spoilt = False

    def saw_motion(self) -> None:
        """The odometry has followed the view, so the sensor sees, and its next silence can be judged afresh."""
        self._noise_counts.clear()
        self._fired[:] = False
        self._noise_is_spoilt = self._halted = False

    def is_halted(self, events: Events, seeing: bool, speed: float, senses: Senses) -> bool:
        """Judge one step's events, given the speed that the track predicts, in depths and radians a second."""
        settings = self._settings
        slowed = speed < max(settings.creeping_speed, max(self._speeds) / 2)
        slow = self._halted or (speed < settings.halting_speed and (slowed or senses.wheels))
        if speed < np.inf:
            self._speeds.append(speed)
        if False in senses or not slow:
            self._halted = False
        elif seeing:
            # An IMU cannot tell a steady speed from none, so it can only show that a halt goes on.
            felt_still = senses.wheels or (senses.imu and self._halted)
            self._halted = bool(felt_still) and self._moving_share(events) <= settings.passer_by_share
        else:
            self._halted = True in senses or self._noise_is_unchanged(events)
        return self._halted

    def _moving_share(self, events: Events) -> float:
        fired = np.zeros_like(self._fired)
        _mark(fired, events)
        tiles = [tile for band in np.array_split(fired, _TILES) for tile in np.array_split(band, _TILES, axis=1)]
        return float(np.mean([_activity(tile) > 1 for tile in tiles]))

    def _noise_is_unchanged(self, events: Events) -> bool:
        """Covering a sensor changes its noise, and creeping shows in a second's events though not in a step's."""
        settings = self._settings
        counts = self._noise_counts
        self._recent_counts.append(len(events))
        if len(counts) < _SETTLING_STEPS:
            counts.append(len(events))
            self._marked_steps = 0
        else:
            usual = float(np.median(counts))
            allowed = settings.noise_tolerance * usual + _CHANCE_SIGMAS * np.sqrt(usual / _SETTLING_STEPS)
            self._noise_is_spoilt |= abs(np.mean(self._recent_counts) - usual) > allowed or self._creeps(events)
        audible = len(events) > 0 and np.median(counts) >= settings.least_noise_events
        return bool(audible and not self._noise_is_spoilt)

    def _creeps(self, events: Events) -> bool:
        _mark(self._fired, events)
        self._marked_steps += 1
        if self._marked_steps < _RECENT_STEPS and np.count_nonzero(self._fired) < _CREEP_SHARE * self._fired.size:
            return False
        creeps = _activity(self._fired) > 1
        self._fired[:] = False
        self._marked_steps = 0
        return creeps
