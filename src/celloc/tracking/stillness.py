"""Telling a window of sensor noise from one that shows something."""

import numpy as np

from celloc.events.packet import Events
from celloc.geometry.camera import Camera

_ENOUGH_EVENTS = 200_000
_MIN_EXTRA_PAIRS = 10


def shows_motion(events: Events, camera: Camera) -> bool:
    """Moving edges fire neighbouring pixels; noise and hot pixels do so only by chance. The events must fit."""
    fired = np.zeros((camera.height, camera.width), bool)
    fired[events.y[-_ENOUGH_EVENTS:], events.x[-_ENOUGH_EVENTS:]] = True
    share = np.count_nonzero(fired) / fired.size
    pairs = np.count_nonzero(fired[1:] & fired[:-1]) + np.count_nonzero(fired[:, 1:] & fired[:, :-1])
    by_chance = 2 * fired.size * share**2
    return bool(share > 0.5 or pairs > by_chance * (1 + 0.1 * (1 - share)) + 5 * by_chance**0.5 + _MIN_EXTRA_PAIRS)
