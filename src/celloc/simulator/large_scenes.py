"""Scenes of several places, for a search of the whole map. The mapping run visits them all."""

import math
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.simulator.layout import Route
from celloc.simulator.solids import Builder
from celloc.simulator.training_scenes import room, street

STREET_METRES = 500.0
_STREETS_IN_A_DISTRICT = 5
_STREET_PITCH_METRES = 110.0
_SECOND_DISTRICT = (1250.0, 0.0, math.radians(75))
_ROOM_PITCH_METRES = 17.0


@dataclass(frozen=True)
class Tour(Route):
    """The same route in each of several frames in turn. It jumps from the end of one to the start of the next."""

    frames: tuple[tuple[float, float, float], ...] = ((0.0, 0.0, 0.0),)
    """x, y and yaw."""
    start_metres: float = 0.0

    def at(self, metres: Array) -> tuple[Array, Array]:
        legs, along = np.divmod(
            (metres + self.start_metres) % self.mapped_metres, self.mapped_metres / len(self.frames)
        )
        x, y, yaw = np.array(self.frames)[legs.astype(int)].T
        positions, headings = super().at(along)
        turned = (positions[..., 0] + 1j * positions[..., 1]) * np.exp(1j * yaw)
        return np.stack([x + turned.real, y + turned.imag, positions[..., 2]], axis=-1), headings + yaw


def town(b: Builder, length: float) -> Route:
    """Ten streets of 500 m, in two districts that are turned against each other."""
    frames = []
    for x, y, yaw in ((0.0, 0.0, 0.0), _SECOND_DISTRICT):
        for across in _STREET_PITCH_METRES * np.arange(_STREETS_IN_A_DISTRICT):
            frames.append((x - across * math.sin(yaw), y + across * math.cos(yaw), yaw))
            with b.at(*frames[-1][:2], 0, yaw):
                route = street(b, STREET_METRES)
    return Tour(route.height, mapped_metres=STREET_METRES * len(frames), frames=tuple(frames))


def twin_rooms(b: Builder, length: float) -> Route:
    """Two rooms with the same things in the same places. The second is turned."""
    frames = ((0.0, 0.0, 0.0), (_ROOM_PITCH_METRES, 0.0, math.pi / 2))
    dice = b.getstate()
    for x, y, yaw in frames:
        b.setstate(dice)
        with b.at(x, y, 0, yaw):
            route = room(b, length)
    return Tour(route.height, True, route.radius, mapped_metres=2 * math.pi * route.radius * len(frames), frames=frames)
