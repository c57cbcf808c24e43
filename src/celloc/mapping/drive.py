"""Scans together with the poses that place them in the map."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from celloc.arrays import Array
from celloc.formats.scans.scan import Scan, Scans
from celloc.geometry.poses import change_between, moved
from celloc.geometry.trajectory import Trajectory
from celloc.mapping.deskew import Timing, deskewed, middle_s

_VELOCITY_SPAN_US = 100_000


@dataclass(frozen=True, eq=False)
class PlacedScan:
    t_us: int
    points: Array
    """In the map's frame, corrected for motion."""
    intensity: Array | None
    T_map_lidar: Array
    """At the middle of the sweep."""


@dataclass(frozen=True, eq=False)
class Drive:
    scans: Scans
    t_us: Array
    """Each scan's stamp, on the poses' clock."""
    poses: Trajectory
    """`T_map_body`."""
    reach: tuple[float, float]
    T_body_lidar: Array = field(default_factory=lambda: np.eye(4))
    timing: Timing = Timing.OWN

    @cached_property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.t_us))) / 1e6 if len(self.t_us) > 1 else 0.0

    def __iter__(self) -> Iterator[PlacedScan]:
        return filter(None, map(self.placed, range(len(self.t_us)), self.scans))

    def placed(self, index: int, scan: Scan) -> PlacedScan | None:
        """None if the poses do not cover the scan."""
        stamp_us = int(self.t_us[index])
        scan = self.timing.applied(scan.within(*self.reach), self.period_s)
        if not len(scan.points) or not self.poses.covers(stamp_us):
            return None

        def poses_at(offsets_s: Array) -> Array:
            return self._body_poses(stamp_us, np.rint(1e6 * offsets_s).astype(np.int64)) @ self.T_body_lidar

        return PlacedScan(stamp_us, deskewed(scan, poses_at), scan.intensity, poses_at(np.array([middle_s(scan)]))[0])

    def _body_poses(self, stamp_us: int, offsets_us: Array) -> Array:
        """Where a sweep runs past the end of the poses, or into a gap, the velocity at its stamp carries on."""
        covered = self.poses.covers(stamp_us + offsets_us)
        if covered.all():
            return self.poses.at(stamp_us + offsets_us)
        around_us = stamp_us + np.array([-_VELOCITY_SPAN_US, 0, _VELOCITY_SPAN_US])
        around_us = around_us[self.poses.covers(around_us)]
        change_per_us = change_between(*self.poses.at(around_us[[0, -1]])) / max(np.ptp(around_us), 1)
        poses = moved(self.poses.at(stamp_us), offsets_us[:, None] * change_per_us)
        if covered.any():
            poses[covered] = self.poses.at(stamp_us + offsets_us[covered])
        return poses
