"""Taking most of a known turn out of a window of events.

A turn moves all things alike, however far they are. To take out a step, the map would have to give the depth of each
event, and where it is wrong, as behind a trail, that smears them more.
"""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.events.packet import WINDOW_US, Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import rotation_matrix
from celloc.geometry.resampling import smoothly

# A network reads from an edge's trail where that edge is now, so some of it is left.
_PIXELS_LEFT = 10.0
_PIXELS_WORTH_THE_TIME = 15.0
_SAMPLE_STEP = 64
_STEP_US = 1000


def with_slower_turn(events: Events, camera: Camera, angular_velocity: Array) -> Events:
    """As if the camera had turned slowly into the same last pose. The velocity is in rad/s, in its own axes."""
    turn = rotation_matrix(angular_velocity * _STEP_US / 1e6)

    def pixels_per_us(pixels: Array) -> Array:
        rays = camera.rays(pixels)
        return (camera.project(rays @ turn) - camera.project(rays)) / _STEP_US

    pixels = WINDOW_US * np.median(np.linalg.norm(pixels_per_us(camera.pixel_grid(_SAMPLE_STEP)), axis=-1))
    if not pixels > _PIXELS_WORTH_THE_TIME:
        return events
    flow = smoothly(pixels_per_us, camera) * np.float32(1 - _PIXELS_LEFT / pixels)
    x, y = np.empty((2, len(events)), np.uint16)
    inside = np.empty(len(events), bool)
    _move(x, y, inside, events.x, events.y, events.t_us, events.end_us, flow)
    return Events(events.t_us, x, y, events.on, events.end_us)[inside]


@compiled
def _move(new_x: Array, new_y: Array, inside: Array, x: Array, y: Array, t_us: Array, end_us: int, flow: Array) -> None:
    height, width, _ = flow.shape
    for i in range(len(t_us)):
        age_us = np.float32(end_us - t_us[i])
        column = np.float32(x[i]) + np.float32(0.5) + age_us * flow[y[i], x[i], 0]
        row = np.float32(y[i]) + np.float32(0.5) + age_us * flow[y[i], x[i], 1]
        inside[i] = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        new_x[i] = int(column) if inside[i] else 0
        new_y[i] = int(row) if inside[i] else 0
