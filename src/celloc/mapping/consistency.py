"""Whether a drive's scans agree with each other, once placed. If not, its poses, mount or timing are wrong."""

from dataclasses import dataclass, replace

import numpy as np

from celloc.geometry.poses import pose_distance
from celloc.mapping.deskew import Timing
from celloc.mapping.drive import Drive
from celloc.mapping.visibility import RangeImage, Votes

DOUBTFUL_CONFLICT = 0.15
_HARMLESS_CONFLICT = 0.02
_PAIRS = 4
# The scans of a pair are this far apart, in median ranges. A turn counts as the way that it moves a point at one.
_BASELINE = 0.6
_LEAST_BASELINE = 0.1
_POINTS_COMPARED = 30_000
_MIN_VOTES = 2000
# Below this share, differences are noise.
_FLOOR = 0.001
_CLEARLY_BETTER = 0.85
_LONGEST_SWEEP_S = 0.21


@dataclass(frozen=True)
class Agreement:
    """How many points of one scan of a pair the other hit, and how many it saw through."""

    hit: int
    seen_through: int

    @property
    def conflict(self) -> float:
        """The share seen through: about 1% in a street. 0 where the scans say too little of each other."""
        checked = self.hit + self.seen_through
        return self.seen_through / checked if checked >= _MIN_VOTES else 0.0

    def beats(self, other: "Agreement") -> bool:
        """By so much that the other's map would be ruined."""
        if self.hit < _MIN_VOTES or self.conflict > DOUBTFUL_CONFLICT:
            return False
        return self.hit > 2 * other.hit or other.conflict > 2 * self.conflict + _HARMLESS_CONFLICT


@dataclass(frozen=True, eq=False)
class Comparison:
    """A few pairs of scans, spread over the drive."""

    pairs: list[tuple[int, int]]

    @classmethod
    def along(cls, drive: Drive) -> "Comparison":
        covered = np.flatnonzero(drive.poses.covers(drive.t_us))
        points = drive.scans[covered[len(covered) // 2]].within(*drive.reach).points
        if len(covered) < 2 or not len(points):
            return cls([])
        poses = drive.poses.at(drive.t_us[covered])
        metres, radians = pose_distance(poses[:-1], poses[1:])
        way = np.append(0, np.cumsum(metres / np.median(np.linalg.norm(points, axis=1)) + radians))
        if way[-1] < _LEAST_BASELINE:
            return cls([(int(covered[0]), int(covered[-1]))])
        baseline = min(_BASELINE, way[-1])
        firsts = np.searchsorted(way, np.linspace(0, way[-1] - baseline, 2 * _PAIRS + 1)[1::2], side="right") - 1
        seconds = np.minimum(np.searchsorted(way, way[firsts] + baseline), len(way) - 1)
        return cls(sorted(set(zip(covered[firsts].tolist(), covered[seconds].tolist(), strict=True))))

    def agreement(self, drive: Drive) -> Agreement:
        hit = seen_through = 0
        for pair in self.pairs:
            first, second = (drive.placed(index, drive.scans[index]) for index in pair)
            if first is None or second is None:
                continue
            for scan, other in ((first, second), (second, first)):
                votes = Votes(scan.points[:: len(scan.points) // _POINTS_COMPARED + 1].copy())
                votes.add(RangeImage(other.points, other.T_map_lidar))
                hit += int(votes.hit.sum())
                seen_through += int(votes.seen_through.sum())
        return Agreement(hit, seen_through)

    def best_timing(self, drive: Drive) -> Timing:
        """Files do not say whether they were corrected for motion, and corrected ones may keep their times."""
        sampled = np.unique(np.linspace(0, len(drive.t_us) - 1, _PAIRS).astype(int))
        if any(drive.scans[index].offsets_s is not None for index in sampled):
            expected = Timing.OWN
            others = [Timing.INSTANT]
        else:
            may_be_sweeps = drive.period_s < _LONGEST_SWEEP_S
            expected = Timing.INSTANT
            others = [Timing.CLOCKWISE, Timing.ANTICLOCKWISE] if may_be_sweeps else []
        drives = [replace(drive, timing=timing) for timing in (expected, *others)]
        conflicts = {each.timing: self.agreement(each).conflict + _FLOOR for each in drives}
        conflicts[expected] *= _CLEARLY_BETTER
        return min(conflicts, key=conflicts.__getitem__)
