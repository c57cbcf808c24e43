"""Procedural places, each with a route that is free of obstacles."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.simulator import furniture as indoor
from celloc.simulator import outdoor_things as outdoor
from celloc.simulator.solids import BALL, BOX, CYLINDER, DOME, Builder, Material

Thing = Callable[[Builder], None]
_BEYOND_ROUTE = 70.0


@dataclass(frozen=True)
class Route:
    """Along x from the origin, or, given a radius, in a circle about it."""

    height: float
    indoors: bool = False
    radius: float = 0.0

    def at(self, metres: Array) -> tuple[Array, Array]:
        """Positions and headings. On a circle the camera looks across the room."""
        if not self.radius:
            return np.stack([metres, 0 * metres, 0 * metres + self.height], axis=-1), 0 * metres
        angle = metres / self.radius
        position = [self.radius * np.cos(angle), self.radius * np.sin(angle), 0 * angle + self.height]
        return np.stack(position, axis=-1), angle + 2.5

    def clearance(self, x: float, y: float) -> float:
        return abs(math.hypot(x, y) - self.radius) if self.radius else abs(y)


def _scatter(b: Builder, route: Route, things: list[Thing], count: float, area: tuple, clearance: float) -> None:
    """Put things at random in (x from, x to, y from, y to), away from the route."""
    for _ in range(int(count)):
        x, y = b.uniform(*area[:2]), b.uniform(*area[2:])
        if route.clearance(x, y) > clearance:
            yaw = b.uniform(0, 2 * math.pi) if b.chance(0.5) else b.randrange(4) * math.pi / 2
            with b.at(x, y, 0, yaw, movable=True):
                b.choice(things)(b)


def _line(b: Builder, things: list[Thing], end: float, y: tuple[float, float], gap: tuple[float, float]) -> None:
    """A row of things along x, turned to face the middle."""
    x = -15 + b.uniform(0, gap[1])
    while x < end:
        with b.at(x, b.uniform(*y), 0, math.pi * (y[0] < 0) + b.gauss(0, 0.04), movable=True):
            b.choice(things)(b)
        x += b.scale(*gap)


def _ground(b: Builder, material: Material) -> None:
    b.solid((0, 0, -1), (3000, 3000, 1), material._replace(echo=1))


def _hall(
    b: Builder, half_x: float, half_y: float, height: float, fittings_per_metre: float, things: list[Thing]
) -> None:
    _ground(b, b.material())
    b.block((0, 0, height), (2 * half_x + 1, 2 * half_y + 1, 0.3), b.material(echo=1))
    paint, skirting = b.material(echo=1), b.material()
    for side in range(4):
        away, along = (half_y, half_x) if side % 2 else (half_x, half_y)
        with b.at(0, 0, 0, side * math.pi / 2), b.at(-away, 0):
            b.block((-0.15, 0, 0), (0.3, 2 * along, height), b.material(echo=1) if b.chance(0.25) else paint)
            b.block((0, 0, 0), (0.03, 2 * along, 0.1), skirting)
            for _ in range(round(2 * along * fittings_per_metre)):
                with b.at(0, b.uniform(-along, along)):
                    indoor.wall_fitting(b)
                with b.at(0.35, b.uniform(-along, along), movable=True):
                    b.choice(things)(b)
            if fittings_per_metre and b.chance(0.5):
                b.block((0, b.uniform(-along, along), 0), (b.scale(0.2, 1.8), b.scale(0.2, 2), height), paint)


def room(b: Builder, length: float) -> Route:
    half_x, half_y, height = b.scale(3, 7), b.scale(2.6, 5), b.uniform(2.4, 3.8)
    route = Route(b.uniform(1.3, 1.7), True, min(half_x, half_y) - 1.6)
    tall: list[Thing] = [indoor.cabinet, indoor.shelves, indoor.lamp, indoor.plant, indoor.machine, indoor.person]
    low: list[Thing] = [indoor.table, indoor.table, indoor.chair, indoor.sofa, indoor.boxes, indoor.trinket]
    _hall(b, half_x, half_y, height, b.uniform(0.25, 0.6), [*tall, *low, indoor.cabinet, indoor.cabinet])
    area, crowd = (-half_x, half_x, -half_y, half_y), half_x * half_y * b.scale(0.25, 1)
    _scatter(b, route, low, crowd, area, 0.3)
    _scatter(b, route, tall, crowd / 2, area, 1.2)
    for _ in range(b.randint(0, 6)):
        with b.at(b.uniform(-half_x, half_x), b.uniform(-half_y, half_y), height - 0.3, b.randrange(2) * math.pi / 2):
            size = (b.scale(0.3, 8), b.scale(0.1, 0.4), b.uniform(0.1, 0.3))
            b.block((0, 0, 0.3 - size[2]), size, b.material(albedo=b.uniform(-1, 2.5)), b.choice([BOX, BOX, BALL]))
    return route


def _road(b: Builder, end: float, half_width: float) -> None:
    _ground(b, b.material(b.choice(["grain", "grain", "stains", "tiles"]), b.scale(3, 25), contrast=b.scale(0.08, 0.8)))
    paint = b.material(albedo=b.uniform(1, 1.8), contrast=0.1, echo=1)
    for _ in range(b.randint(0, 4)):
        y, pitch, dash = b.uniform(-half_width, half_width), b.uniform(4, 12), b.choice([0.35, 0.5, 1.0])
        for i in range(-2, int(end / pitch)):
            b.block((i * pitch, y, 0), (dash * pitch, 0.14, 0.003), paint)
    for _ in range(int(end / 15)):
        with b.at(b.uniform(0, end), b.uniform(-half_width, half_width), 0, b.gauss(0, 0.3)):
            b.block((0, 0, 0), (b.scale(0.4, 5), b.scale(0.4, 4), 0.002), b.material(echo=1), b.choice([BOX, CYLINDER]))


def _bridge(b: Builder, x: float, half_span: float) -> None:
    concrete, height = b.material(echo=1), b.uniform(4.5, 7)
    with b.at(x, 0, 0, b.gauss(0, 0.2)):
        b.block((0, 0, height), (b.scale(0.4, 9), 5 * half_span, b.uniform(0.5, 1.6)), concrete)
        for side in (-1, 1):
            b.block((0, side * half_span, 0), (1, 0.8, height), concrete, b.choice([BOX, CYLINDER]))


def street(b: Builder, length: float) -> Route:
    end, half_road = length + _BEYOND_ROUTE, b.uniform(3.4, 8)
    _road(b, end, half_road)
    vehicles: list[Thing] = [*[outdoor.car] * 5, outdoor.lorry]
    kerbside: list[Thing] = [outdoor.pole, outdoor.pole, outdoor.tree, outdoor.street_fitting, indoor.person]
    for side in (-1, 1):
        front, built = half_road + b.scale(1.2, 12), b.choice([0.2, 0.8, 1, 1])
        b.block((end / 2, side * (half_road + 40), 0), (end + 80, 80, b.uniform(0.02, 0.17)), b.material(echo=1))
        x = -25.0
        while x < end:
            width = b.scale(5, 24)
            with b.at(x + width / 2, side * (front + b.scale(0.1, 5)), 0, math.pi * (side < 0) + b.gauss(0, 0.05)):
                if b.chance(built):
                    outdoor.building(b, width)
                else:
                    _scatter(b, Route(0), [outdoor.tree, outdoor.tree, outdoor.bush], width / 2, (-8, 8, 1, 15), 0)
            x += width + b.scale(0.1, 8)
        _line(b, vehicles, end, (side * 2.6, side * half_road), (5.2, b.scale(7, 60)))
        _line(b, kerbside, end, (side * half_road, side * (half_road + 1.5)), (2, b.scale(6, 30)))
        _line(b, [outdoor.fence, outdoor.bush], end, (side * (half_road + 0.8), side * front), (4, b.scale(10, 50)))
    for _ in range(b.randint(0, 3)):
        with b.at(length + b.uniform(7, 40), b.uniform(-2, 2), 0, b.gauss(0, 0.1), movable=True):
            b.choice(vehicles)(b)
    if b.chance(0.2):
        _bridge(b, b.uniform(10, end), half_road + 1)
    if b.chance(0.6):
        with b.at(length + b.uniform(25, _BEYOND_ROUTE), b.uniform(-10, 10), 0, b.gauss(-math.pi / 2, 0.4)):
            outdoor.building(b, b.uniform(12, 40))
    return Route(b.uniform(1.2, 2.1))


def forest(b: Builder, length: float) -> Route:
    route, end = Route(b.uniform(0.7, 2.2)), length + 45
    soil = b.material("grain", b.scale(2, 10), contrast=b.uniform(0.4, 1.5), echo=1)
    _ground(b, soil)
    for _ in range(int(end / 4)):
        x, y = b.uniform(-10, end), b.choice([-1, 1]) * b.uniform(6, 25)
        b.block((x, y, -0.2), (b.uniform(6, 16), b.uniform(4, 10), b.uniform(0.4, 1.4)), soil, DOME)
    area = (-12, end, -22, 22)
    _scatter(b, route, [outdoor.tree], end * b.scale(0.8, 3), area, 2.2)
    _scatter(b, route, [outdoor.bush, outdoor.rock], end * b.scale(0.4, 2), area, 3.2)
    return route


def yard(b: Builder, length: float) -> Route:
    """Nameless machines and everything else, mixed."""
    route, end = Route(b.uniform(0.8, 2)), length + 22
    _ground(b, b.material())
    things: list[Thing] = [lambda b: indoor.machine(b, b.scale(0.5, 1.6))] * 4
    things += [outdoor.car, outdoor.pole, outdoor.street_fitting, outdoor.bush, indoor.boxes, indoor.table]
    _scatter(b, route, things, end * b.scale(1, 3), (-8, end, -11, 11), 2.6)
    _line(b, [lambda b: outdoor.building(b, 12), outdoor.tree], end, (11, 15), (8, 16))
    _line(b, [lambda b: outdoor.building(b, 12), outdoor.tree], end, (-11, -15), (8, 16))
    return route


def _rack(b: Builder) -> None:
    steel, beam, pitch = b.material(), b.material(), b.uniform(0.9, 1.4)
    for x in (-0.4, 0.4):
        for y in (-1.2, 1.2):
            b.block((x, y, 0), (0.08, 0.08, 3 * pitch), steel)
        b.rod((x, 1.2, 0.2), (-x, 1.2, 2 * pitch), 0.02, steel)
    for level in range(3):
        b.block((0, 0, 0.15 + level * pitch), (0.9, 2.4, 0.1), beam)
        for y in (-0.8, 0, 0.8):
            size = (b.uniform(0.4, 0.8), b.uniform(0.3, 0.7), b.uniform(0.2, 0.8) * pitch)
            if b.chance(0.7):
                b.block((0, y, 0.25 + level * pitch), size, b.material(), b.choice([BOX, BOX, CYLINDER]))


def _stairs(b: Builder) -> None:
    steps, width, stone = b.randint(4, 10), b.uniform(1, 2.2), b.material()
    for step in range(steps):
        b.block((0, 0.28 * (step - steps / 2), 0), (width, 0.28, 0.17 * (step + 1)), stone)
    b.rod((width / 2, -0.14 * steps, 1), (width / 2, 0.14 * steps, 1 + 0.17 * steps), 0.025, b.material())


def warehouse(b: Builder, length: float) -> Route:
    half_x, half_y, height = b.uniform(5, 8), b.uniform(4.5, 6), b.uniform(4.3, 6)
    route = Route(b.uniform(1.3, 1.8), True, 2.2)
    _hall(b, half_x, half_y, height, 0.3, [_rack, _rack, _stairs, indoor.boxes])
    _scatter(b, route, [indoor.boxes, indoor.machine, indoor.table], 45, (-half_x, half_x, -half_y, half_y), 1)
    pipe = b.material()
    for _ in range(5):
        y, z = b.uniform(-half_y, half_y), height - b.uniform(0.2, 1.2)
        b.rod((-half_x, y, z), (half_x, y, z), b.scale(0.04, 0.25), pipe)
    return route


def _pavilion(b: Builder) -> None:
    stone, radius, height, count = b.material(), b.uniform(1.2, 2.2), b.uniform(2.3, 3.5), b.randint(4, 8)
    for i in range(count):
        with b.at(0, 0, 0, 2 * math.pi * i / count):
            b.block((radius, 0, 0), (0.22, 0.22, height), stone, CYLINDER)
    b.block((0, 0, height), (2.5 * radius, 2.5 * radius, b.uniform(0.4, 1.5)), b.material(), DOME)


def _containers(b: Builder) -> None:
    for level in range(b.randint(1, 2)):
        b.block((b.gauss(0, 0.3), 0, 2.5 * level), (6, 2.4, 2.5), b.material("stripes", 6))


def plaza(b: Builder, length: float) -> Route:
    route, end = Route(b.uniform(1.2, 2)), length + 50
    _ground(b, b.material("tiles", b.scale(3, 12)))
    _scatter(b, route, [_pavilion, _containers, _stairs, outdoor.tree], end / 2.5, (-10, end, -18, 18), 4.5)
    small: list[Thing] = [outdoor.pole, indoor.person, indoor.sofa, outdoor.street_fitting, _rack]
    _scatter(b, route, small, end, (-10, end, -12, 12), 2.4)
    for y in (18, -18):
        _line(b, [lambda b: outdoor.building(b, b.uniform(10, 18))], end, (y, 1.3 * y), (14, 24))
    return route


def corridor(b: Builder, length: float) -> Route:
    """Bare, so the position along it is free."""
    with b.at(length / 2, 0):
        _hall(b, length / 2 + 150, b.uniform(1.2, 2.5), b.uniform(2.5, 3.5), 0, [])
    return Route(1.4, True)


def motorway(b: Builder, length: float) -> Route:
    end, half_road = length + 200, b.uniform(4, 8)
    _road(b, end, half_road)
    for side in (-1, 1):
        b.block((end / 2, side * half_road, 0), (end + 80, 0.4, b.uniform(0.6, 1)), b.material(echo=1))
        b.block((end / 2, side * (half_road + 4), 0), (end + 80, 0.4, b.uniform(2, 5)), b.material(echo=1))
    return Route(1.6)


def colonnade(b: Builder, length: float) -> Route:
    """Alike every metre or so along the route."""
    route, stone, pitch = corridor(b, length), b.material(echo=1, contrast=0.05), b.uniform(0.7, 1)
    for i in range(-10, int((length + 80) / pitch)):
        for y in (-1.1, 1.1):
            b.block((i * pitch, y, 0), (0.2, 0.2, 2.4), stone)
        b.block((i * pitch, 0, 2.3), (0.2, 2.4, 0.2), stone)
    return route


SCENES = {
    scene.__name__: scene for scene in (room, street, forest, yard, warehouse, plaza, corridor, motorway, colonnade)
}
# The shipped model never trains on the other kinds.
TRAINING_SCENES = ("room", "room", "room", "street", "street", "street", "street", "forest", "yard")
VALIDATION_SCENES = ("warehouse", "plaza")
