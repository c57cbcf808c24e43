"""Leaving out what moved: a place that other scans saw through holds nothing that stays."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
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
_CELL_METRES = 0.15
_ISLAND_METRES = 0.8
_ISLAND_TRAIL_SHARE = 0.25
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
    if not moved.any():
        return points
    trails = KDTree(points[moved, :3], balanced_tree=False)
    chunks = np.array_split(points[:, :3], len(points) // _CHUNK_POINTS + 1)
    distances = np.concatenate([_distances(trails, chunk) for chunk in chunks])
    moved |= _fringe(trails, points, (distances < _NEIGHBOURHOOD_METRES) & (votes.hit <= _MAX_HITS_IN_PASSING))
    return points[~(moved | _islands(points, moved, distances))]


def _distances(trails: KDTree, points: Array) -> Array:
    """To the nearest point of a trail; infinite where that is far."""
    return trails.query(points, distance_upper_bound=_ISLAND_METRES + 2 * _CELL_METRES)[0].astype(np.float32)


def _fringe(trails: KDTree, points: Array, unconfirmed: Array) -> Array:
    """A lorry's roof has only sky behind it, so no ray vouches for it. It goes with the trail that it touches."""
    fringe = unconfirmed.copy()
    distances, _ = trails.query(points[unconfirmed, :3], [_NEIGHBOURS], distance_upper_bound=_NEIGHBOURHOOD_METRES)
    fringe[unconfirmed] = np.isfinite(distances[:, 0])
    return fringe


def _islands(points: Array, moved: Array, distances: Array) -> Array:
    """A slow walker is hit in one place many times. A cluster that is much trail and joins nothing else goes."""
    near = np.flatnonzero(np.isfinite(distances))
    indices = np.floor(points[near, :3] / _CELL_METRES).astype(np.int64)
    indices -= indices.min(axis=0)
    keys = np.ravel_multi_index(tuple(indices.T), indices.max(axis=0) + 1)
    _, firsts, cell_of_point = np.unique(keys, return_index=True, return_inverse=True)
    touching = KDTree(indices[firsts], balanced_tree=False).query_pairs(1, p=np.inf, output_type="ndarray")
    graph = coo_array((np.ones(len(touching), bool), tuple(touching.T)), shape=(len(firsts), len(firsts)))
    cluster = connected_components(graph, directed=False)[1][cell_of_point]
    goes_on = np.bincount(cluster, distances[near] > _ISLAND_METRES) > 0
    much_trail = np.bincount(cluster, moved[near]) > _ISLAND_TRAIL_SHARE * np.bincount(cluster)
    islands = np.zeros(len(points), bool)
    islands[near] = (much_trail & ~goes_on)[cluster]
    return islands
