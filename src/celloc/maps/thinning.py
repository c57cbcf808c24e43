"""Telling from a map's points whether they are the means of the voxels of a grid, and of which."""

from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.maps.tiles import Tiles

LEAST_PITCH_METRES = 0.07
_PROBES = 48
_GRID_NEIGHBOURS = 4
# People choose round sizes. The distances between neighbours give the pitch to within this factor.
_ROUND_PITCHES = np.union1d(np.arange(70, 601, 10), np.arange(75, 601, 25)) / 1000
_PITCH_DOUBT = 1.35
_POINTS_TRIED = 2000
_PITCHES_TRIED = 2
_SHIFTS = np.arange(32) / 32
_MOST_SHARED_VOXELS = 0.025
# It is 1 if all points lie in the middles of their voxels, and 0 where each voxel has kept a point at random.
_LEAST_CENTRING = 0.1


class Grid(NamedTuple):
    """Its axes are the map's."""

    pitch: float
    corner: Array
    """Of any one voxel."""


def voxel_grid_of(tiles: Tiles) -> Grid | None:
    """None for a finer grid than the least pitch, too."""
    rows, homes = tiles.probes(_PROBES)
    pitches = [pitch_at(tiles.rows_of(home), tiles.rows[row]) for row, home in zip(rows, homes, strict=True)]
    rough = np.quantile(pitches, 0.5, method="lower")
    likely = _ROUND_PITCHES[(rough / _PITCH_DOUBT < _ROUND_PITCHES) & (rough * _PITCH_DOUBT > _ROUND_PITCHES)]
    points = _of_whole_tiles(tiles, np.unique(homes))
    for pitch in sorted(likely, key=lambda pitch: -np.abs(_rhythm(points / pitch)).sum())[:_PITCHES_TRIED]:
        shift = _parting_shift(points / pitch)
        places = points / pitch - shift
        # Along one axis, a floor may lie anywhere in its voxels.
        centring = np.median(-_rhythm(places).real)
        if _shared_voxels(places) <= _MOST_SHARED_VOXELS and centring >= _LEAST_CENTRING:
            return Grid(float(pitch), pitch * shift)
    return None


def pitch_at(points: Array, place: Array) -> float:
    """How far the point nearest to the place is from its neighbours: on a grid, its pitch. Infinite among few."""
    if len(points) <= _GRID_NEIGHBOURS:
        return np.inf
    nearest = points[np.square(points - place).sum(axis=1).argmin()]
    squares = np.partition(np.square(points - nearest).sum(axis=1), _GRID_NEIGHBOURS)
    return float(np.sqrt(squares[_GRID_NEIGHBOURS - 1]))


def _of_whole_tiles(tiles: Tiles, chosen: Array) -> Array:
    """Enough points to try grids on. A part of a tile would be sparser than the map."""
    enough = np.searchsorted(np.diff(tiles.starts)[chosen].cumsum(), _POINTS_TRIED) + 1
    return np.concatenate([tiles.origins[tile] + tiles.rows_of(tile) for tile in chosen[:enough]])


def _rhythm(places: Array) -> Array:
    """For each axis, how much and where in their voxels these places gather. They are in pitches, here and below."""
    return np.exp(2j * np.pi * places).mean(axis=0)


def _parting_shift(places: Array) -> Array:
    """That of the grid in which the fewest share a voxel. PCL's has none, and Open3D's follows the cloud's corner."""
    if _shared_voxels(places) <= _MOST_SHARED_VOXELS:
        return np.zeros(3)
    shift = np.angle(-_rhythm(places)) / (2 * np.pi)
    for axis in np.eye(3)[::-1]:
        shift = min(shift + _SHIFTS[:, None] * axis, key=lambda shift: _shared_voxels(places - shift))
    return shift


def _shared_voxels(places: Array) -> float:
    """The share of them that are not the first in their voxel."""
    # Any large odd factors will do: two voxels hardly ever get the same number.
    numbers = np.sort(np.floor(places).astype(np.int64) @ [1, 1_000_003, 1_000_000_000_039])
    return np.count_nonzero(numbers[1:] == numbers[:-1]) / len(numbers)
