"""What all scenes are laid out with: a route, and ways to put things beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.simulator import furniture as indoor
from celloc.simulator.solids import BOX, CYLINDER, Builder, Material

Thing = Callable[[Builder], None]


@dataclass(frozen=True)
class Route:
    """Along x from the origin, or, given a radius, in a circle about it."""

    height: float
    indoors: bool = False
    radius: float = 0.0
    mapped_metres: float = 0.0
    """How far the mapping run goes, if not once around the circle, or as far as the camera."""

    def at(self, metres: Array) -> tuple[Array, Array]:
        """Positions and headings. On a circle the camera looks across the room."""
        if not self.radius:
            return np.stack([metres, 0 * metres, 0 * metres + self.height], axis=-1), 0 * metres
        angle = metres / self.radius
        position = [self.radius * np.cos(angle), self.radius * np.sin(angle), 0 * angle + self.height]
        return np.stack(position, axis=-1), angle + 2.5

    def clearance(self, x: float, y: float) -> float:
        return abs(math.hypot(x, y) - self.radius) if self.radius else abs(y)


def scatter(b: Builder, route: Route, things: list[Thing], count: float, area: tuple, clearance: float) -> None:
    """Put things at random in (x from, x to, y from, y to), away from the route."""
    for _ in range(int(count)):
        x, y = b.uniform(*area[:2]), b.uniform(*area[2:])
        if route.clearance(x, y) > clearance:
            yaw = b.uniform(0, 2 * math.pi) if b.chance(0.5) else b.randrange(4) * math.pi / 2
            with b.at(x, y, 0, yaw, movable=True):
                b.choice(things)(b)


def line(b: Builder, things: list[Thing], end: float, y: tuple[float, float], gap: tuple[float, float]) -> None:
    """A row of things along x, turned to face the middle."""
    x = -15 + b.uniform(0, gap[1])
    while x < end:
        with b.at(x, b.uniform(*y), 0, (math.pi if y[0] < 0 else 0) + b.gauss(0, 0.04), movable=True):
            b.choice(things)(b)
        x += b.scale(*gap)


def ground(b: Builder, material: Material) -> None:
    b.solid((0, 0, -1), (3000, 3000, 1), material._replace(echo=1))


def hall(
    b: Builder, half_x: float, half_y: float, height: float, fittings_per_metre: float, things: list[Thing]
) -> None:
    ground(b, b.material())
    b.block((0, 0, height), (2 * half_x + 1, 2 * half_y + 1, 0.3), b.material(echo=1))
    paint = b.material(echo=1)
    skirting = b.material()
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


def road(b: Builder, end: float, half_width: float) -> None:
    ground(b, b.material(b.choice(["grain", "grain", "stains", "tiles"]), b.scale(3, 25), contrast=b.scale(0.08, 0.8)))
    paint = b.material(albedo=b.uniform(1, 1.8), contrast=0.1, echo=1)
    for _ in range(b.randint(0, 4)):
        y = b.uniform(-half_width, half_width)
        pitch = b.uniform(4, 12)
        dash = b.choice([0.35, 0.5, 1.0])
        for i in range(-2, int(end / pitch)):
            b.block((i * pitch, y, 0), (dash * pitch, 0.14, 0.003), paint)
    for _ in range(int(end / 15)):
        with b.at(b.uniform(0, end), b.uniform(-half_width, half_width), 0, b.gauss(0, 0.3)):
            b.block((0, 0, 0), (b.scale(0.4, 5), b.scale(0.4, 4), 0.002), b.material(echo=1), b.choice([BOX, CYLINDER]))
