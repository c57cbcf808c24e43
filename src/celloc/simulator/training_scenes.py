"""The kinds of scene that the shipped model learns from."""

import math

from celloc.simulator import furniture as indoor
from celloc.simulator import outdoor_things as outdoor
from celloc.simulator.layout import Route, Thing, ground, hall, line, road, scatter
from celloc.simulator.solids import BALL, BOX, CYLINDER, DOME, Builder

_BEYOND_ROUTE = 70.0


def room(b: Builder, length: float) -> Route:
    half_x = b.scale(3, 7)
    half_y = b.scale(2.6, 5)
    height = b.uniform(2.4, 3.8)
    route = Route(b.uniform(1.3, 1.7), True, min(half_x, half_y) - 1.6)
    tall: list[Thing] = [indoor.cabinet, indoor.shelves, indoor.lamp, indoor.plant, indoor.machine, indoor.person]
    low: list[Thing] = [indoor.table, indoor.table, indoor.chair, indoor.sofa, indoor.boxes, indoor.trinket]
    hall(b, half_x, half_y, height, b.uniform(0.25, 0.6), [*tall, *low, indoor.cabinet, indoor.cabinet])
    area = (-half_x, half_x, -half_y, half_y)
    crowd = half_x * half_y * b.scale(0.25, 1)
    scatter(b, route, low, crowd, area, 0.3)
    scatter(b, route, tall, crowd / 2, area, 1.2)
    for _ in range(b.randint(0, 6)):
        with b.at(b.uniform(-half_x, half_x), b.uniform(-half_y, half_y), height - 0.3, b.randrange(2) * math.pi / 2):
            size = (b.scale(0.3, 8), b.scale(0.1, 0.4), b.uniform(0.1, 0.3))
            b.block((0, 0, 0.3 - size[2]), size, b.material(albedo=b.uniform(-1, 2.5)), b.choice([BOX, BOX, BALL]))
    return route


def _bridge(b: Builder, x: float, half_span: float) -> None:
    concrete = b.material(echo=1)
    height = b.uniform(4.5, 7)
    with b.at(x, 0, 0, b.gauss(0, 0.2)):
        b.block((0, 0, height), (b.scale(0.4, 9), 5 * half_span, b.uniform(0.5, 1.6)), concrete)
        for side in (-1, 1):
            b.block((0, side * half_span, 0), (1, 0.8, height), concrete, b.choice([BOX, CYLINDER]))


def _downtown(b: Builder, end: float, half_road: float) -> None:
    """What fills a city's events and is not in its map: towers, traffic, and markings across the road."""
    for side in (-1, 1):
        line(b, [outdoor.tower], end + 100, (side * (half_road + 22), side * (half_road + 35)), (20, 60))
    with b.at(end + b.uniform(30, 100), 0, 0, math.pi / 2):
        outdoor.tower(b)
    for _ in range(b.randint(0, 8)):
        with b.at(b.uniform(0, end), b.choice([-1, 1]) * b.uniform(2.6, half_road), mapped=False):
            outdoor.car(b)
    paint = b.material(albedo=b.uniform(0.8, 1.8), contrast=0.3, echo=1)
    for _ in range(b.randint(0, 3)):
        x = b.uniform(0, end / 2)
        pitch = b.uniform(0.8, 1.5)
        length = b.uniform(1, 5)
        for i in range(int(2 * half_road / pitch)):
            b.block((x, i * pitch - half_road, 0), (length, pitch / 2, 0.004), paint)


def street(b: Builder, length: float) -> Route:
    end = length + _BEYOND_ROUTE
    half_road = b.uniform(3.4, 8)
    road(b, end, half_road)
    vehicles: list[Thing] = [*[outdoor.car] * 5, outdoor.lorry]
    kerbside: list[Thing] = [outdoor.pole, outdoor.pole, outdoor.tree, outdoor.street_fitting, indoor.person]
    for side in (-1, 1):
        front = half_road + b.scale(1.2, 12)
        built = b.choice([0.2, 0.8, 1, 1])
        b.block((end / 2, side * (half_road + 40), 0), (end + 80, 80, b.uniform(0.02, 0.17)), b.material(echo=1))
        x = -25.0
        while x < end:
            width = b.scale(5, 24)
            y = side * (front + b.scale(0.1, 5))
            yaw = (math.pi if side < 0 else 0) + b.gauss(0, 0.05)
            with b.at(x + width / 2, y, 0, yaw, mapped=b.chance(0.93)):
                if b.chance(built):
                    outdoor.building(b, width)
                else:
                    scatter(b, Route(0), [outdoor.tree, outdoor.tree, outdoor.bush], width / 2, (-8, 8, 1, 15), 0)
            x += width + b.scale(0.1, 8)
        line(b, vehicles, end, (side * 2.6, side * half_road), (5.2, b.scale(7, 60)))
        line(b, kerbside, end, (side * half_road, side * (half_road + 1.5)), (2, b.scale(6, 30)))
        line(b, [outdoor.fence, outdoor.bush], end, (side * (half_road + 0.8), side * front), (4, b.scale(10, 50)))
    for _ in range(b.randint(0, 3)):
        with b.at(length + b.uniform(7, 40), b.uniform(-2, 2), 0, b.gauss(0, 0.1), movable=True):
            b.choice(vehicles)(b)
    if b.chance(0.4):
        _downtown(b, end, half_road)
    if b.chance(0.2):
        _bridge(b, b.uniform(10, end), half_road + 1)
    if b.chance(0.6):
        with b.at(length + b.uniform(25, _BEYOND_ROUTE), b.uniform(-10, 10), 0, b.gauss(-math.pi / 2, 0.4)):
            outdoor.building(b, b.uniform(12, 40))
    return Route(b.uniform(1.2, 2.1))


def forest(b: Builder, length: float) -> Route:
    route = Route(b.uniform(0.7, 2.2))
    end = length + 45
    soil = b.material("grain", b.scale(2, 10), contrast=b.uniform(0.4, 1.5), echo=1)
    ground(b, soil)
    for _ in range(int(end / 4)):
        x, y = b.uniform(-10, end), b.choice([-1, 1]) * b.uniform(6, 25)
        b.block((x, y, -0.2), (b.uniform(6, 16), b.uniform(4, 10), b.uniform(0.4, 1.4)), soil, DOME)
    area = (-12, end, -22, 22)
    scatter(b, route, [outdoor.tree], end * b.scale(0.8, 3), area, 2.2)
    scatter(b, route, [outdoor.bush, outdoor.rock], end * b.scale(0.4, 2), area, 3.2)
    return route


def yard(b: Builder, length: float) -> Route:
    """Nameless machines and everything else, mixed."""
    route = Route(b.uniform(0.8, 2))
    end = length + 22
    ground(b, b.material())
    things: list[Thing] = [lambda b: indoor.machine(b, b.scale(0.5, 1.6))] * 4
    things += [outdoor.car, outdoor.pole, outdoor.street_fitting, outdoor.bush, indoor.boxes, indoor.table]
    scatter(b, route, things, end * b.scale(1, 3), (-8, end, -11, 11), 2.6)
    line(b, [lambda b: outdoor.building(b, 12), outdoor.tree], end, (11, 15), (8, 16))
    line(b, [lambda b: outdoor.building(b, 12), outdoor.tree], end, (-11, -15), (8, 16))
    return route
