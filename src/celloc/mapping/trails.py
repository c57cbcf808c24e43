"""Leaving out what moved: a place that other scans saw through holds nothing that stays."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import KDTree

from celloc.arrays import Array
from celloc.mapping.drive import PlacedScan
from celloc.mapping.visibility import RangeImage, Votes

# Every other scan of a LiDAR at 10 Hz says as much as all of them.
_VOTING_STEP_US = 150_000
_MIN_SEEN_THROUGH = 2
_MAX_HITS_IN_PASSING = 1
_NEIGHBOURS = 3
_NEIGHBOURHOOD_METRES = 0.5
_CHUNK_POINTS = 1 << 20


def without_trails(points: Array, scans: Iterable[PlacedScan]) -> Array:
    """The rows of a map, (N, 3 or more), that did not move while these scans were made. Reorders `points`."""
    votes = Votes(points)
    last_us = None
    for scan in scans:
        if last_us is None or scan.t_us - last_us >= _VOTING_STEP_US:
            votes.add(RangeImage(scan.points, scan.T_map_lidar))
            last_us = scan.t_us
    moved = (votes.seen_through >= _MIN_SEEN_THROUGH) & (votes.seen_through > votes.hit)
    return points[~(moved | _fringe(points, moved, votes))]


def _fringe(points: Array, moved: Array, votes: Votes) -> Array:
    """A lorry's roof has only sky behind it, so no ray vouches for it. It goes with the trail that it touches."""
    trails = KDTree(points[moved, :3], balanced_tree=False)
    unconfirmed = np.flatnonzero(~moved & (votes.hit <= _MAX_HITS_IN_PASSING))
    fringe = np.zeros(len(points), bool)
    for start in range(0, len(unconfirmed), _CHUNK_POINTS):
        rows = unconfirmed[start : start + _CHUNK_POINTS]
        distances, _ = trails.query(points[rows, :3], [_NEIGHBOURS], distance_upper_bound=_NEIGHBOURHOOD_METRES)
        fringe[rows] = np.isfinite(distances[:, 0])
    return fringe
