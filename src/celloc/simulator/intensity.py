"""How strongly a LiDAR's pulse comes back. It follows what a camera sees only loosely, as in real maps."""

from dataclasses import dataclass

import numpy as np

from celloc.arrays import Array
from celloc.simulator.shading import surface_properties
from celloc.simulator.textures import atlas

_SPOT_METRES = 0.02
_FOLIAGE_GAIN = 0.8
_RETROREFLECTOR_GAIN = 2.0
_RETROREFLECTOR_SHARE = 0.03
_BEAMS_PER_RADIAN = 130


@dataclass(frozen=True)
class IntensityModel:
    """The first four fields are in log intensity."""

    infrared_spread: float = 0.4
    """How much materials differ between visible light and the laser's."""
    beam_spread: float = 0.05
    """How much the beams' gains differ."""
    noise: float = 0.15
    foliage_gain: float = _FOLIAGE_GAIN
    """Leaves are bright in the near infrared."""
    albedo_share: float = 0.8
    """How much of a material's visible brightness shows."""
    pattern_share: float = 0.7
    """At most this much of a material's pattern shows: many inks are clear to the laser."""
    incidence_power: float = 0.2
    range_power: float = 0.1
    gamma: float = 0.7

    @classmethod
    def random(cls, rng: np.random.Generator) -> "IntensityModel":
        return cls(
            infrared_spread=rng.uniform(0.1, 0.7),
            beam_spread=0.35 * rng.random() ** 2,
            noise=0.05 * 14 ** rng.random(),
            foliage_gain=_FOLIAGE_GAIN * rng.uniform(0, 1.6),
            albedo_share=rng.uniform(0.35, 1.1),
            pattern_share=rng.uniform(0.2, 1.2),
            incidence_power=0.7 * rng.random() ** 2,
            range_power=0.8 * rng.random() ** 3,
            gamma=rng.uniform(0.4, 1),
        )

    def of(self, solids: Array, hits: Array, points: Array, directions: Array, ranges: Array) -> Array:
        """The intensity, about 1, of pulses along unit `directions` that hit these solids at these points."""
        points = np.ascontiguousarray(points, np.float32)
        directions = np.ascontiguousarray(directions, np.float32)
        patterns, facings = np.empty((2, len(hits)), np.float32)
        surface_properties(patterns, facings, points, directions, hits, solids, atlas(), _SPOT_METRES)

        albedo = solids["albedo"]
        material = self.albedo_share * albedo + self.infrared_spread * _centred(_hashed(albedo, 1))
        material[solids["gaps"] > 0] += self.foliage_gain
        is_small = solids["half"].max(axis=1) < 1
        material[is_small & (_hashed(albedo, 2) < _RETROREFLECTOR_SHARE)] += _RETROREFLECTOR_GAIN
        shown = self.pattern_share * np.sqrt(_hashed(albedo, 3))

        log_intensity = material[hits] + shown[hits] * patterns
        log_intensity += self.incidence_power * np.log(facings + 0.05) - self.range_power * np.log(ranges / 10)
        log_intensity += self.beam_spread * _centred(_hashed(np.round(_BEAMS_PER_RADIAN * directions[:, 2]), 4))
        log_intensity += self.noise * _centred(_hashed(ranges, 5))
        return np.exp(self.gamma * log_intensity)


def _hashed(values: Array, salt: int) -> Array:
    """Numbers in [0, 1) that look random, and are equal for equal values: a material keeps them from scan to scan."""
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32) + np.uint32(salt)
    for _ in range(2):
        bits = (bits ^ bits >> 15) * np.uint32(2654435761)
    return bits.astype(np.float32) / np.float32(2**32)


def _centred(uniform: Array) -> Array:
    """With a mean of 0 and a variance of 1."""
    return (uniform - 0.5) * 12**0.5
