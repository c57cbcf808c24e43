"""A spinning LiDAR."""

from dataclasses import dataclass, field

import numpy as np

from celloc.arrays import Array
from celloc.simulator.intensity import IntensityModel
from celloc.simulator.raycast import MAX_SWELL_METRES, Tracer
from celloc.simulator.solids import LIDAR


@dataclass(frozen=True)
class Lidar:
    beams: int = 64
    lowest_degrees: float = -25.0
    highest_degrees: float = 20.0
    azimuth_step_degrees: float = 0.35
    reach: float = 80.0
    noise: float = 0.01
    swell: float = 0.003
    """Metres by which the width of the beam fattens things."""
    wander_degrees: float = 0.02
    """How far a pulse strays from the direction that is reported for it."""
    intensity: IntensityModel = field(default_factory=IntensityModel)

    @classmethod
    def random(cls, rng: np.random.Generator, indoors: bool) -> "Lidar":
        beams = int(rng.choice([16, 32, 64, 64, 64, 64, 128, 128]))
        lowest = -rng.uniform(15, 30 if beams > 16 else 16)
        return cls(
            beams=beams,
            lowest_degrees=lowest,
            highest_degrees=-lowest if rng.random() < 0.5 else rng.uniform(2, 12),
            azimuth_step_degrees=0.09 * 4 ** rng.random(),
            reach=25 * 5 ** rng.random(),
            noise=0.004 * 7 ** rng.random(),
            swell=MAX_SWELL_METRES * rng.random() ** 2 * (0.3 if indoors else 1),
            wander_degrees=0.1 * rng.random() ** 2,
            intensity=IntensityModel.random(rng),
        )

    def directions(self, rng: np.random.Generator, azimuths: tuple[float, float] = (-np.pi, np.pi)) -> Array:
        """Unit vectors of one sweep, in the LiDAR's frame: x forward, z up."""
        step = np.radians(self.azimuth_step_degrees)
        elevation = np.radians(np.linspace(self.lowest_degrees, self.highest_degrees, self.beams))[:, None]
        elevation = elevation + rng.normal(0, 0.1 * (elevation[1] - elevation[0]), elevation.shape)
        azimuth = np.arange(*azimuths, step) + rng.uniform(0, step, elevation.shape)
        flat = np.cos(elevation)
        up = np.broadcast_to(np.sin(elevation), azimuth.shape)
        return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), up], axis=-1).reshape(-1, 3)

    def measure(self, tracer: Tracer, origins: Array, directions: Array, rng: np.random.Generator) -> Array:
        """(N, 2): the range and the intensity along each unit vector in map axes; NaN where no echo comes back.

        The rays have one origin, or one each.
        """
        strayed = directions + np.radians(self.wander_degrees) * rng.standard_normal(directions.shape, np.float32)
        ranges, hits = tracer.cast(origins, strayed, LIDAR, self.swell)
        echoed = (ranges < self.reach) & (rng.random(len(ranges)) < tracer.solids["echo"][hits])
        echoes = np.full((len(ranges), 2), np.nan, np.float32)
        surfaces = (origins + strayed * ranges[:, None])[echoed]
        echoes[echoed, 1] = self.intensity.of(tracer.solids, hits[echoed], surfaces, strayed[echoed], ranges[echoed])
        echoes[echoed, 0] = (ranges + rng.normal(0, self.noise, len(ranges)))[echoed]
        return echoes

    def sweep(self, tracer: Tracer, T_map_lidar: Array, rng: np.random.Generator) -> Array:
        """One turn's (N, 4) points, in the LiDAR's frame, with their intensity."""
        directions = self.directions(rng)
        echoes = self.measure(tracer, T_map_lidar[:3, 3], directions @ T_map_lidar[:3, :3].T, rng)
        return echo_points(np.zeros(3), directions, echoes)


def echo_points(origin: Array, directions: Array, echoes: Array) -> Array:
    """(N, 4): the position and intensity of each echo that came back."""
    echoed = np.isfinite(echoes[:, 0])
    echoes = echoes[echoed]
    return np.column_stack([origin + directions[echoed] * echoes[:, :1], echoes[:, 1]])
