"""The size of a sensor that neither its calibration nor its recording states."""

import numpy as np

from celloc.events.packet import WINDOW_US
from celloc.events.source import EventSource
from celloc.geometry.camera import Camera

# Those on the market, from the smallest.
_SENSORS = [(128, 128), (240, 180), (304, 240), (320, 240), (346, 260), (320, 320), (480, 360), (640, 480), (1280, 720)]
# As shares of a side. The Event-Camera Dataset's principal point is 0.115 from the centre.
_OFF_CENTRE = 0.15
_QUIET_MARGIN = 0.05
_WINDOWS = 12
# So many would have come near the sensor's edges.
_ENOUGH_EVENTS = 200_000


def likely_size(optics: Camera, events: EventSource | None) -> tuple[int, int] | None:
    """A known size that is centred as the lens is: one whose edges the events reach, or the only one. Else None."""
    count, extent = _extent(events) if events is not None else (0, (0, 0))
    fitting = [
        size
        for size in _SENSORS
        if np.less_equal(extent, size).all() and (np.abs(optics.intrinsics[2:] / size - 0.5) < _OFF_CENTRE).all()
    ]
    if reached := [size for size in fitting if (np.divide(extent, size) >= 1 - _QUIET_MARGIN).all()]:
        return reached[0]
    return fitting[0] if len(fitting) == 1 and count < _ENOUGH_EVENTS else None


def _extent(events: EventSource) -> tuple[int, tuple[int, int]]:
    """How many events were looked at, from all over the recording, and the smallest sensor that holds them."""
    first, last = events.span_us
    count = width = height = 0
    for start in range(first, last + 1, max((last - first) // _WINDOWS, WINDOW_US)):
        window = events.between(start, start + WINDOW_US)
        if len(window):
            count += len(window)
            width = max(width, int(window.x.max()) + 1)
            height = max(height, int(window.y.max()) + 1)
        if (width, height) in _SENSORS and count >= _ENOUGH_EVENTS:
            break
    return count, (width, height)
