"""Whether the map holds a shifted copy of what is in view: the next pillar, or walls that SLAM mapped twice.

A few points of the view each vote for every shift that takes them onto another point of the map, seen or hidden. That
finds the one exact shift which a random search would miss.
"""

import numpy as np

from celloc.arrays import Array, compiled
from celloc.maps.point_map import LEVEL_VOXELS, PointMap
from celloc.maps.tiles import TILE_METRES

_VOTERS = 64
_CELL_IN_WRONG_METRES = 0.45
_MAX_REACH_CELLS = 24
# Nearly all voters have a twin at such a shift. At half of it some have none, or it is only a way along a surface.
_MIN_SHARE = 0.85
_MIN_GAP = 0.15
_GAP_FOR_A_MISS = 2


def twin_shift(
    point_map: PointMap, points_map: Array, wrong_metres: float, reach_metres: float, rng: np.random.Generator
) -> Array | None:
    """A shift in the map's axes, of a length between these two, that takes the points onto the map again."""
    level = int(np.count_nonzero(_CELL_IN_WRONG_METRES * wrong_metres < LEVEL_VOXELS))
    cell = float(LEVEL_VOXELS[level])
    reach = min(int(reach_metres / cell) + 2, _MAX_REACH_CELLS)
    if reach * cell <= wrong_metres:
        return None
    voters = points_map[rng.permutation(len(points_map))[:_VOTERS]]
    tiles = point_map.tiles_over(voters[:, :2].min(axis=0) - reach * cell, voters[:, :2].max(axis=0) + reach * cell)
    spans = np.column_stack([point_map.starts[tiles], point_map.level_ends[tiles, level]])
    ballots = np.zeros((2 * reach + 1,) * 3, np.uint64)
    origins = point_map.origins[tiles]
    _snap(voters, point_map.local, origins, spans)
    _vote(ballots, voters, point_map.local, origins, spans, cell)
    # A shift counts for all the eight cells around it.
    for axis in range(3):
        along = ballots.swapaxes(0, axis)
        along[1:] = along[1:] | along[:-1]

    # Of a doubled map, some voters are on one copy and some on the other, so a twin counts either way.
    shares = np.bitwise_count(ballots | ballots[::-1, ::-1, ::-1]) / len(voters)
    cells = np.argwhere(shares >= _MIN_SHARE)
    steps = cells - reach
    gaps = shares[tuple(cells.T)] - shares[tuple((steps // 2 + reach).T)]
    gaps[gaps < _GAP_FOR_A_MISS * (1 - shares[tuple(cells.T)])] = 0
    gaps[np.linalg.norm(steps, axis=1) * cell <= wrong_metres] = 0
    return steps[gaps.argmax()] * cell if gaps.max(initial=0) >= _MIN_GAP else None


@compiled
def _snap(voters: Array, local: Array, origins: Array, spans: Array) -> None:
    """Move each voter to the nearest point of its tile: a rendering's cells lie a little beside their outlines."""
    for voter in voters:
        for tile in range(len(origins)):
            x, y, z = voter[0] - origins[tile, 0], voter[1] - origins[tile, 1], voter[2] - origins[tile, 2]
            if min(x, y, z) >= 0 and max(x, y, z) < TILE_METRES:
                nearest = spans[tile, 0]
                least = np.inf
                for i in range(spans[tile, 0], spans[tile, 1]):
                    square = (local[i, 0] - x) ** 2 + (local[i, 1] - y) ** 2 + (local[i, 2] - z) ** 2
                    if square < least:
                        nearest = i
                        least = square
                for axis in range(3):
                    voter[axis] = origins[tile, axis] + local[nearest, axis]
                break


@compiled
def _vote(ballots: Array, voters: Array, local: Array, origins: Array, spans: Array, cell: float) -> None:
    """Each voter sets its own bit in the cell at the low corner of each of its shifts."""
    side = len(ballots)
    reach = side // 2 * cell
    for voter in range(len(voters)):
        bit = np.uint64(1) << np.uint64(voter)
        for tile in range(len(origins)):
            # From the corner of the voter's box to the tile's.
            dx = origins[tile, 0] - voters[voter, 0] + reach
            dy = origins[tile, 1] - voters[voter, 1] + reach
            dz = origins[tile, 2] - voters[voter, 2] + reach
            if max(dx, dy, dz) > 2 * reach or min(dx, dy, dz) < -TILE_METRES:
                continue
            for i in range(spans[tile, 0], spans[tile, 1]):
                x, y, z = (local[i, 0] + dx) / cell, (local[i, 1] + dy) / cell, (local[i, 2] + dz) / cell
                if min(x, y, z) >= 0 and max(x, y, z) < side - 1:
                    ballots[np.uint32(x), np.uint32(y), np.uint32(z)] |= bit
