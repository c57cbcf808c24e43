"""The kinds of scene that the shipped model never trains on."""

import math

from celloc.simulator import furniture as indoor
from celloc.simulator import outdoor_things as outdoor
from celloc.simulator.layout import Route, Thing, ground, hall, line, road, scatter
from celloc.simulator.solids import BOX, CYLINDER, DOME, Builder


def _rack(b: Builder) -> None:
    steel = b.material()
    beam = b.material()
    pitch = b.uniform(0.9, 1.4)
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
    steps = b.randint(4, 10)
    width = b.uniform(1, 2.2)
    stone = b.material()
    for step in range(steps):
        b.block((0, 0.28 * (step - steps / 2), 0), (width, 0.28, 0.17 * (step + 1)), stone)
    b.rod((width / 2, -0.14 * steps, 1), (width / 2, 0.14 * steps, 1 + 0.17 * steps), 0.025, b.material())


def warehouse(b: Builder, length: float) -> Route:
    half_x, half_y, height = b.uniform(5, 8), b.uniform(4.5, 6), b.uniform(4.3, 6)
    route = Route(b.uniform(1.3, 1.8), True, 2.2)
    hall(b, half_x, half_y, height, 0.3, [_rack, _rack, _stairs, indoor.boxes])
    scatter(b, route, [indoor.boxes, indoor.machine, indoor.table], 45, (-half_x, half_x, -half_y, half_y), 1)
    pipe = b.material()
    for _ in range(5):
        y, z = b.uniform(-half_y, half_y), height - b.uniform(0.2, 1.2)
        b.rod((-half_x, y, z), (half_x, y, z), b.scale(0.04, 0.25), pipe)
    return route


def _pavilion(b: Builder) -> None:
    stone = b.material()
    radius = b.uniform(1.2, 2.2)
    height = b.uniform(2.3, 3.5)
    count = b.randint(4, 8)
    for i in range(count):
        with b.at(0, 0, 0, 2 * math.pi * i / count):
            b.block((radius, 0, 0), (0.22, 0.22, height), stone, CYLINDER)
    b.block((0, 0, height), (2.5 * radius, 2.5 * radius, b.uniform(0.4, 1.5)), b.material(), DOME)


def _containers(b: Builder) -> None:
    for level in range(b.randint(1, 2)):
        b.block((b.gauss(0, 0.3), 0, 2.5 * level), (6, 2.4, 2.5), b.material("stripes", 6))


def plaza(b: Builder, length: float) -> Route:
    route = Route(b.uniform(1.2, 2))
    end = length + 50
    ground(b, b.material("tiles", b.scale(3, 12)))
    scatter(b, route, [_pavilion, _containers, _stairs, outdoor.tree], end / 2.5, (-10, end, -18, 18), 4.5)
    small: list[Thing] = [outdoor.pole, indoor.person, indoor.sofa, outdoor.street_fitting, _rack]
    scatter(b, route, small, end, (-10, end, -12, 12), 2.4)
    for y in (18, -18):
        line(b, [lambda b: outdoor.building(b, b.uniform(10, 18))], end, (y, 1.3 * y), (14, 24))
    return route


def corridor(b: Builder, length: float) -> Route:
    """Bare, so the position along it is free."""
    with b.at(length / 2, 0):
        hall(b, length / 2 + 150, b.uniform(1.2, 2.5), b.uniform(2.5, 3.5), 0, [])
    return Route(1.4, True)


def motorway(b: Builder, length: float) -> Route:
    end = length + 200
    half_road = b.uniform(4, 8)
    road(b, end, half_road)
    for side in (-1, 1):
        b.block((end / 2, side * half_road, 0), (end + 80, 0.4, b.uniform(0.6, 1)), b.material(echo=1))
        b.block((end / 2, side * (half_road + 4), 0), (end + 80, 0.4, b.uniform(2, 5)), b.material(echo=1))
    return Route(1.6)


def colonnade(b: Builder, length: float) -> Route:
    """Alike every metre or so along the route."""
    route = corridor(b, length)
    stone = b.material(echo=1, contrast=0.05)
    pitch = b.uniform(0.7, 1)
    for i in range(-10, int((length + 80) / pitch)):
        for y in (-1.1, 1.1):
            b.block((i * pitch, y, 0), (0.2, 0.2, 2.4), stone)
        b.block((i * pitch, 0, 2.3), (0.2, 2.4, 0.2), stone)
    return route
