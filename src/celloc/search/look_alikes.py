"""The poses from which the map has the same shape as from a known one. Neither events nor the network play a part.

A few hundred spots that the known view shows to be solid or empty are tried against the map's voxels, at every
position and heading. Nearly all poses fail within a few spots.
"""

import math
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.poses import rotation_matrix
from celloc.maps.point_map import PointMap
from celloc.maps.tiles import TILE_METRES
from celloc.search.ground import Place
from celloc.search.region import Region

_SOLID_SPOTS = 150
_VOXEL_SHARE_OF_DEPTH = 0.08
_VOXEL_LIMITS_METRES = (0.2, 1.0)
_FURTHEST_IN_DEPTHS = 2.5
_EMPTY_AT_SHARE_OF_THE_RAY = 0.7
# Two floors alike may be found a layer apart.
_HEIGHT_DOUBT_METRES = 0.25
_SECTORS = 8
_MOST_MISSED_SHARE = 0.3
_MISSES_FOR_FREE = 3
_BITS_FOR_A_POINT = 64
_MOST_BITS = 2**31


class LookAlike(NamedTuple):
    share: float
    """Of the spots, those that agree."""
    eye: Array
    turn: Array
    """The rotation about the vertical from the known pose."""


class ViewShape:
    """`seen` holds the known view's (N, 3) points from its `eye`, `height` above the floor. All is in level axes."""

    def __init__(
        self, point_map: PointMap, level: Array, region: Region, seen: Array, eye: Array, height: float, depth: float
    ) -> None:
        self.voxel = float(np.clip(_VOXEL_SHARE_OF_DEPTH * depth, *_VOXEL_LIMITS_METRES))
        self._height = height
        reach = _FURTHEST_IN_DEPTHS * depth
        around = np.flatnonzero(region.reaches((point_map.origins @ level.T)[:, :2], 2 * (reach + 2 * TILE_METRES)))
        points = point_map.points(self.voxel / 2, around) @ level.T / self.voxel
        bits = min(2 ** (_BITS_FOR_A_POINT * (len(points) + 1)).bit_length(), _MOST_BITS)
        self._solid = np.zeros(bits // 8, np.uint8)
        _mark(self._solid, points)

        # The floor is solid everywhere, and what is far needs finer steps of heading than it is worth.
        telling = (seen[:, 2] > self.voxel - height) & (np.linalg.norm(seen, axis=1) < reach)
        solid = seen[telling][:_SOLID_SPOTS] / self.voxel
        empty = _EMPTY_AT_SHARE_OF_THE_RAY * solid
        empty = empty[np.array([not _is_solid(self._solid, *spot) for spot in empty + eye / self.voxel], bool)]
        spots = np.vstack([solid, empty])
        self._expected = np.arange(len(spots)) < len(solid)
        headings = _SECTORS * math.ceil(2 * math.pi * reach / self.voxel / _SECTORS / 2)
        self._turns = rotation_matrix(np.outer(np.arange(headings), [0, 0, 2 * math.pi / headings]))
        self._spots = spots @ self._turns.mT

    def best_at(self, place: Place) -> list[LookAlike]:
        """The best pose in each sector of headings that has a good one."""
        if not len(self._expected):
            return []
        steps = math.ceil(place.spacing / self.voxel)
        across = place.spacing * ((np.arange(steps) + 0.5) / steps - 0.5)
        heights = _HEIGHT_DOUBT_METRES * np.array([-1, 0, 1] if self.voxel < 2 * _HEIGHT_DOUBT_METRES else [0])
        eyes = np.stack(np.meshgrid(place.x + across, place.y + across, place.z + self._height + heights), -1)
        eyes = eyes.reshape(-1, 3)
        shares = np.zeros((len(self._turns), len(eyes)))
        _agreement(shares, self._solid, eyes / self.voxel, self._spots, self._expected)
        best = []
        for turns, in_sector in zip(np.split(self._turns, _SECTORS), np.split(shares, _SECTORS), strict=True):
            turn, eye = divmod(int(in_sector.argmax()), len(eyes))
            if in_sector[turn, eye] > 0:
                best.append(LookAlike(float(in_sector[turn, eye]), eyes[eye], turns[turn]))
        return best


@compiled
def _bit(x: float, y: float, z: float, bits: int) -> int:
    """A voxel's place in a table of bits. The table is so sparse that few voxels share one."""
    mixed = int(np.floor(x)) * 0x1E3779B97F4A7C15 + int(np.floor(y)) * 0x42B2AE3D27D4EB4F
    mixed += int(np.floor(z)) * 0x165667B19E3779F9
    return (mixed >> 32) & (bits - 1)


@compiled
def _mark(solid: Array, points: Array) -> None:
    """Each point marks the eight voxels around it, which allows for the steps between the poses that are tried."""
    for n in range(len(points)):
        for x in (points[n, 0] - 0.5, points[n, 0] + 0.5):
            for y in (points[n, 1] - 0.5, points[n, 1] + 0.5):
                for z in (points[n, 2] - 0.5, points[n, 2] + 0.5):
                    bit = _bit(x, y, z, 8 * len(solid))
                    solid[bit >> 3] |= 1 << (bit & 7)


@compiled
def _is_solid(solid: Array, x: float, y: float, z: float) -> bool:
    bit = _bit(x, y, z, 8 * len(solid))
    return solid[bit >> 3] >> (bit & 7) & 1 == 1


@compiled
def _agreement(shares: Array, solid: Array, eyes: Array, spots: Array, expected: Array) -> None:
    for turn in range(len(spots)):
        for n in range(len(eyes)):
            misses = 0
            for i in range(len(expected)):
                x, y, z = spots[turn, i, 0], spots[turn, i, 1], spots[turn, i, 2]
                misses += _is_solid(solid, eyes[n, 0] + x, eyes[n, 1] + y, eyes[n, 2] + z) != expected[i]
                if misses > _MISSES_FOR_FREE + _MOST_MISSED_SHARE * i:
                    break
            else:
                shares[turn, n] = 1 - misses / len(expected)
