"""The one kind of solid that scenes are made of: a box, cut by a quadric, with a material."""

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from celloc.arrays import Array
from celloc.simulator.textures import PATTERNS, SIZE, VARIANTS

Vector = tuple[float, float, float]
Shape = tuple[float, float, float, float, float]
# Within the cube [-1, 1]^3, a shape (a, b, c, d, e) keeps a x^2 + b y^2 + c z^2 + d z <= e.
BOX: Shape = (0, 0, 0, 0, 1)
CYLINDER: Shape = (1, 1, 0, 0, 1)
BALL: Shape = (1, 1, 1, 0, 1)
ROUNDED: Shape = (1, 1, 1, 0, 2)
DOME: Shape = (1, 1, 0, 0.5, 0.5)
CABIN: Shape = (1, 0.6, 0, 0.6, 1.05)
SHAPES = (BOX, BOX, CYLINDER, BALL, ROUNDED, DOME)

CAMERA = 1
LIDAR = 2

SOLID = np.dtype(
    [
        ("axes", "f4", (3, 3)),
        ("centre", "f4", 3),
        ("half", "f4", 3),
        ("shape", "f4", 5),
        ("seen_by", "i4"),
        ("texture", "i4"),
        *(
            (name, "f4")
            for name in ("albedo", "contrast", "texels_per_metre", "grain", "gloss", "gaps", "echo", "fray")
        ),
    ]
)


class Material(NamedTuple):
    texture: int
    albedo: float
    """Log reflectance."""
    contrast: float
    texels_per_metre: float
    grain: float
    gloss: float = 0.0
    gaps: float = 0.0
    """Above 0 the solid is foliage, and this much of it is air."""
    echo: float = 1.0
    """The share of LiDAR pulses that return."""
    fray: float = 0.0
    """How much more of foliage is air at its rim, which makes its outline ragged."""


class Builder(random.Random):
    """Collects solids, z up, and draws the random numbers for them."""

    def __init__(self, seed: int, change_share: float = 0.03) -> None:
        super().__init__(seed)
        self._change_share = change_share
        self._rows: list[tuple[float, ...]] = []
        self._frame = (0.0, 0.0, 0.0, 0.0, float(CAMERA | LIDAR))

    def scale(self, low: float, high: float) -> float:
        """A size, uniform in its logarithm."""
        return low * (high / low) ** self.random()

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def sometimes(self, value: float, probability: float) -> float:
        """The value, or else 0."""
        return value if self.chance(probability) else 0.0

    def material(self, pattern: str = "", metres: float = 0.0, **fixed: float) -> Material:
        """A random material; `metres` is the size at which its pattern repeats."""
        plain = not pattern and self.chance(0.45)
        texture = PATTERNS.index(pattern or self.choice(PATTERNS)) * VARIANTS + self.randrange(VARIANTS)
        drawn = {
            "albedo": self.uniform(-1.1, 1.1),
            "contrast": self.scale(0.02, 0.2) if plain else self.scale(0.2, 1.4),
            "texels_per_metre": SIZE / (metres or self.scale(0.8, 10)),
            "grain": self.scale(0.02, 0.4),
            "gloss": self.sometimes(self.uniform(0.1, 0.8), 0.15),
            "echo": self.uniform(0, 0.7) if self.chance(0.04) else 1.0,
        }
        return Material(texture, **(drawn | fixed))

    @contextmanager
    def at(
        self, x: float, y: float, z: float = 0.0, yaw: float = 0.0, movable: bool = False, mapped: bool = True
    ) -> Iterator[None]:
        """Build in a local frame. A movable thing may have come or gone since the map was made."""
        outer = left, forward, up, turn, seen_by = self._frame
        if movable and self.chance(2 * self._change_share):
            seen_by = self.choice([CAMERA, LIDAR])
        if not mapped:
            seen_by = CAMERA
        cos = math.cos(turn)
        sin = math.sin(turn)
        self._frame = (left + cos * x - sin * y, forward + sin * x + cos * y, up + z, turn + yaw, seen_by)
        yield
        self._frame = outer

    def solid(
        self, centre: Vector, half: Vector, material: Material, shape: Shape = BOX, angles: Vector = (0, 0, 0)
    ) -> None:
        self._rows.append((*self._frame, *centre, *half, *angles, *shape, *material))

    def block(self, foot: Vector, size: Vector, material: Material, shape: Shape = BOX) -> None:
        """A solid of this full size that stands on `foot`."""
        self.solid((foot[0], foot[1], foot[2] + size[2] / 2), (size[0] / 2, size[1] / 2, size[2] / 2), material, shape)

    def rod(self, start: Vector, end: Vector, radius: float, material: Material, shape: Shape = CYLINDER) -> None:
        x, y, z = (b - a for a, b in zip(start, end, strict=True))
        centre = (start[0] + x / 2, start[1] + y / 2, start[2] + z / 2)
        angles = (0, math.atan2(math.hypot(x, y), z), math.atan2(y, x))
        self.solid(centre, (radius, radius, (math.hypot(x, y, z) + radius) / 2), material, shape, angles)

    def near(self, point: Vector, reach: float) -> Vector:
        x, y, z = (value + self.uniform(-reach, reach) for value in point)
        return x, y, z

    def solids(self) -> Array:
        origin, yaw, seen_by, centre, half, angles, shape, material = np.hsplit(
            np.array(self._rows), [3, 4, 5, 8, 11, 14, 19]
        )
        frames = Rotation.from_rotvec(yaw * [0, 0, 1])
        solids = np.zeros(len(origin), SOLID)
        solids["axes"] = (frames * Rotation.from_euler("xyz", angles)).as_matrix().mT
        solids["centre"] = origin + frames.apply(centre)
        solids["half"] = half
        solids["shape"] = shape
        solids["seen_by"] = seen_by[:, 0]
        for name, column in zip(Material._fields, material.T, strict=True):
            solids[name] = column
        return solids
