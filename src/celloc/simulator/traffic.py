"""Vehicles and people that move through a place while it is mapped, and so leave trails in the map."""

import math

import numpy as np

from celloc.arrays import Array
from celloc.simulator import outdoor_things as outdoor
from celloc.simulator.furniture import person
from celloc.simulator.layout import Route, Thing
from celloc.simulator.solids import Builder

_LEADER_CHANCE = 0.3
_LANE_METRES = 3.2


def _tram(b: Builder) -> None:
    b.block((0, 0, 0.3), (b.uniform(10, 30), 2.4, b.uniform(2.4, 3.2)), b.material("windows", 8))


class Traffic:
    """Things that move in straight lines. Their clock is the number of metres that the mapping run has come."""

    def __init__(self, seed: int, route: Route) -> None:
        self._solids: list[Array] = []
        self._velocities: list[Array] = []
        b = Builder(seed)
        if route.indoors:
            self._add_people(b, route)
        else:
            self._add_road_users(b)

    def solids_at(self, metres: float) -> Array:
        moved = [solids.copy() for solids in self._solids]
        for solids, velocity in zip(moved, self._velocities, strict=True):
            solids["centre"] += metres * velocity
        return np.concatenate(moved)

    def _add_people(self, b: Builder, route: Route) -> None:
        reach = route.radius + 1
        for _ in range(b.randint(1, 3)):
            heading = b.uniform(0, 2 * math.pi)
            x = b.gauss(-reach * math.cos(heading), 1)
            y = b.gauss(-reach * math.sin(heading), 1)
            self._add(b, person, x, y, heading, b.uniform(0.15, 0.6))

    def _add_road_users(self, b: Builder) -> None:
        vehicles: list[Thing] = [outdoor.car, outdoor.car, outdoor.car, outdoor.lorry, _tram]
        if b.chance(_LEADER_CHANCE):
            self._add(b, b.choice(vehicles[:-1]), b.uniform(8, 35), b.gauss(0, 0.4), 0, b.uniform(0.85, 1.15))
        for _ in range(b.randint(1, 3)):
            y = b.choice([-1, 1]) * _LANE_METRES * b.choice([1, 1, 2, 3]) + b.gauss(0, 0.3)
            if b.chance(0.25):
                self._add(b, person, b.uniform(0, 30), y, b.gauss(0, 0.3), b.uniform(-0.5, 0.5))
            elif b.chance(0.5):
                self._add(b, b.choice(vehicles), b.uniform(-10, 25), y, 0, b.uniform(0.5, 1.5))
            else:
                self._add(b, b.choice(vehicles), b.uniform(10, 80), y, math.pi, b.uniform(0.5, 1.5))

    def _add(self, b: Builder, thing: Thing, x: float, y: float, heading: float, pace: float) -> None:
        """`pace` is its speed over that of the mapping run."""
        own = Builder(b.getrandbits(32))
        with own.at(x, y, 0, heading):
            thing(own)
        solids = own.solids()
        # A vehicle's shadow is a flat solid, which must not be left on the road.
        self._solids.append(solids[solids["centre"][:, 2] > 0])
        self._velocities.append(pace * np.array([math.cos(heading), math.sin(heading), 0]))
