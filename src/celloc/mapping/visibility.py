"""What a scan says of other points: that it hit them too, or that its rays went through where they were."""

import math

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.poses import invert, transform

_REACH_METRES = 60.0
_PIXEL = math.radians(0.2)
_COLUMNS = round(2 * math.pi / _PIXEL)
_ROWS = _COLUMNS // 2
# Wide enough for a ray on either side at 1024 columns a turn, and tall enough for the 2 degrees between 16 beams.
_SIDE_PIXELS = 2
_MAX_GAP_PIXELS = 13
_GAPS_BETWEEN_BEAMS = 0.95
_OWN, _BELOW, _ABOVE = range(3)
_MARGIN_METRES = 0.15
_MARGIN_SHARE = 0.01
_TILE_METRES = 8.0


class RangeImage:
    """For each direction: the echo in it, the next below it and the next above it, or 0 where there is none."""

    def __init__(self, points_map: Array, T_map_lidar: Array) -> None:
        self.T_lidar_map = invert(T_map_lidar)
        self.origin = T_map_lidar[:3, 3]
        self.ranges = np.zeros((_ROWS, _COLUMNS, 3), np.float32)
        gap_counts = np.zeros(_MAX_GAP_PIXELS + 1, np.int64)
        lowest, highest = _draw(self.ranges, np.ascontiguousarray(transform(self.T_lidar_map, points_map)))
        drawn = self.ranges[lowest : highest + 1]
        _count_gaps(gap_counts, drawn)
        # A gap wider than that between the beams is something that gave no echo, such as a black car: not free space.
        beam_gap = int(np.searchsorted(np.cumsum(gap_counts), _GAPS_BETWEEN_BEAMS * gap_counts.sum()))
        _carry_up(drawn, _BELOW, beam_gap)
        _carry_up(drawn[::-1], _ABOVE, beam_gap)


class Votes:
    """For each point, how many scans hit it and how many saw through it."""

    def __init__(self, points: Array) -> None:
        """Sorts the (N, 3 or more) points by tile, so that a scan visits only those near it."""
        tiles = [np.floor(points[:, axis] / _TILE_METRES).astype(np.int32) for axis in range(3)]
        order = np.lexsort(tiles)
        for column in points.T:
            column[:] = column[order]
        cells = np.column_stack([axis[order] for axis in tiles])
        starts = np.flatnonzero(np.diff(cells, axis=0, prepend=cells[:1] - 1).any(axis=1))
        self.points = points
        self._runs = np.column_stack([starts, np.append(starts[1:], len(points))])
        self._centres = (cells[starts] + 0.5) * _TILE_METRES
        self.hit = np.zeros(len(points), np.uint32)
        self.seen_through = np.zeros(len(points), np.uint32)

    def add(self, image: RangeImage) -> None:
        near = np.linalg.norm(self._centres - image.origin, axis=1) < _REACH_METRES + _TILE_METRES
        _vote(self.hit, self.seen_through, self.points, self._runs[near], image.T_lidar_map, image.ranges)


@compiled
def _angle(y: float, x: float) -> float:
    """arctan2 to 0.04 degrees, and several times as fast."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-30)
    square = ratio * ratio
    angle = ratio * (0.995354 + square * (-0.288679 + square * 0.079331))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    angle = math.pi - angle if x < 0 else angle
    return -angle if y < 0 else angle


@compiled
def _pixel(x: float, y: float, z: float) -> tuple[int, int]:
    row = int((_angle(z, math.sqrt(x * x + y * y)) + math.pi / 2) / _PIXEL)
    column = int((_angle(y, x) + math.pi) / _PIXEL)
    return min(max(row, 0), _ROWS - 1), min(max(column, 0), _COLUMNS - 1)


@compiled
def _draw(ranges: Array, points: Array) -> tuple[int, int]:
    """Each echo covers a few pixels of its row, and the nearest wins. Gives the first and the last row drawn on."""
    lowest = _ROWS
    highest = 0
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        row, column = _pixel(x, y, z)
        lowest = min(lowest, row)
        highest = max(highest, row)
        distance = math.sqrt(x * x + y * y + z * z)
        for step in range(-_SIDE_PIXELS, _SIDE_PIXELS + 1):
            beside = (column + step) % _COLUMNS
            if ranges[row, beside, _OWN] == 0 or distance < ranges[row, beside, _OWN]:
                ranges[row, beside, _OWN] = distance
    return lowest, highest


@compiled
def _count_gaps(counts: Array, ranges: Array) -> None:
    """A histogram of the rows from each echo to the next above it."""
    last_row = np.full(_COLUMNS, -_ROWS)
    for row in range(len(ranges)):
        for column in range(_COLUMNS):
            if ranges[row, column, _OWN] > 0:
                if row - last_row[column] < len(counts):
                    counts[row - last_row[column]] += 1
                last_row[column] = row


@compiled
def _carry_up(ranges: Array, channel: int, most_rows: int) -> None:
    """Give each pixel the last echo before it in its column, if that is near enough."""
    last_range = np.zeros(_COLUMNS, np.float32)
    last_row = np.full(_COLUMNS, -_ROWS)
    for row in range(len(ranges)):
        for column in range(_COLUMNS):
            if row - last_row[column] <= most_rows:
                ranges[row, column, channel] = last_range[column]
            if ranges[row, column, _OWN] > 0:
                last_range[column] = ranges[row, column, _OWN]
                last_row[column] = row


@compiled
def _vote(hit: Array, seen_through: Array, points: Array, runs: Array, T: Array, ranges: Array) -> None:
    """All the rays around a point must pass it. So ground at a grazing angle stays: the ray below it ends sooner."""
    for run in range(len(runs)):
        for n in range(runs[run, 0], runs[run, 1]):
            x = T[0, 0] * points[n, 0] + T[0, 1] * points[n, 1] + T[0, 2] * points[n, 2] + T[0, 3]
            y = T[1, 0] * points[n, 0] + T[1, 1] * points[n, 1] + T[1, 2] * points[n, 2] + T[1, 3]
            z = T[2, 0] * points[n, 0] + T[2, 1] * points[n, 1] + T[2, 2] * points[n, 2] + T[2, 3]
            distance = math.sqrt(x * x + y * y + z * z)
            if distance > _REACH_METRES:
                continue
            row, column = _pixel(x, y, z)
            own = ranges[row, column, _OWN]
            below = ranges[row, column, _BELOW]
            above = ranges[row, column, _ABOVE]
            margin = _MARGIN_METRES + _MARGIN_SHARE * distance
            if min(below, above) > distance + margin and (own == 0 or own > distance + margin):
                seen_through[n] += 1
            elif min(abs(own - distance), abs(below - distance), abs(above - distance)) < margin:
                hit[n] += 1
