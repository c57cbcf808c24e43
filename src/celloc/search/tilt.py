"""How a camera leans: all of its orientation but the heading."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from celloc.arrays import Array
from celloc.geometry.poses import level_camera, rotation_matrix

_PITCH_STEP = math.radians(45)
_ROLL_STEP = math.radians(90)


@dataclass(frozen=True)
class Tilt:
    """Radians: up from the horizon, and then about the line of sight."""

    pitch: float = 0.0
    roll: float = 0.0

    @classmethod
    def from_up(cls, up_camera: Array) -> Self:
        """From the direction that is up, in the camera's axes."""
        x, y, z = up_camera
        return cls(math.atan2(z, math.hypot(x, y)), math.atan2(-x, -y))

    def rounded(self) -> Self:
        """Cameras that lean about alike share the map's renderings."""
        pitch = round(self.pitch / _PITCH_STEP) * _PITCH_STEP
        looks_along_the_vertical = abs(pitch) > math.pi / 2 - _PITCH_STEP / 2
        return type(self)(pitch, 0.0 if looks_along_the_vertical else round(self.roll / _ROLL_STEP) % 4 * _ROLL_STEP)

    @property
    def is_on_its_side(self) -> bool:
        return abs(math.sin(self.roll)) > abs(math.cos(self.roll))

    def rotation(self, heading: float = 0.0) -> Array:
        """From the camera's axes to level ones."""
        pitched, rolled = rotation_matrix(np.array([[self.pitch, 0, 0], [0, 0, self.roll]]))
        return level_camera(np.zeros(3), heading)[:3, :3] @ pitched @ rolled
