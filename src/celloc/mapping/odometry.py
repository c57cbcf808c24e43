"""The LiDAR's trajectory from its scans alone, by KISS-ICP. No loops are closed."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.scans.scan import Scan
from celloc.geometry.poses import change_between, invert, make_pose, moved
from celloc.geometry.trajectory import Trajectory
from celloc.mapping.deskew import deskewed, middle_s
from celloc.mapping.planes import Planes

_MIN_POINTS = 100
_RUN_UP_SCANS = 8
# Simulated corridors and motorways give up to 5, and other places 17 or more.
_MIN_SUPPORT = 8
_BRIDGED_SCANS = 5
_VOXELS_IN_MEDIAN_RANGE = 12
_VOXEL_METRES = (0.1, 1.0)
_VOXELS_IN_REACH = 100


class _Odometry:
    """KISS-ICP's steps, then a refinement on planes.

    A scan is registered at the middle of its sweep, where an error in the velocity shifts it least. It is then
    corrected again, with the velocity that the registration found.
    """

    def __init__(self, voxel_metres: float, period_s: float, velocity: Array) -> None:
        self.velocity = velocity
        """The six-entry change in a second, in the LiDAR's axes."""
        self.t_us: list[int] = []
        self.poses: list[Array] = []
        self.loose_us: list[int] = []
        """The stamps of the scans whose position no surface fixes, in some direction."""
        self._voxel_metres = voxel_metres
        self._period_s = period_s
        self._kiss = _kiss_icp(voxel_metres)

    def add(self, stamp_us: int, scan: Scan) -> None:
        t_us = stamp_us + round(1e6 * middle_s(scan))
        if not self.t_us:
            self._keep(t_us, np.eye(4), self._thinned(scan)[1])
            return
        if t_us <= self.t_us[-1]:
            return
        # Scans that are stamped on arrival can come almost at once.
        step_s = max((t_us - self.t_us[-1]) / 1e6, self._period_s / 2)
        kiss = self._kiss
        guess = self.poses[-1] @ self._motion(np.array(step_s))
        sparse, dense = self._thinned(scan)
        sigma = kiss.adaptive_threshold.get_threshold()
        pose = kiss.registration.align_points_to_map(sparse, kiss.local_map, guess, 3 * sigma, sigma)
        planes = Planes(kiss.local_map.point_cloud(), self._voxel_metres)
        pose = planes.refined(sparse, pose)
        self.velocity = change_between(np.eye(4), invert(self.poses[-1]) @ pose) / step_s
        if scan.offsets_s is not None:
            sparse, dense = self._thinned(scan)
            pose = planes.refined(sparse, pose)
        if planes.least_support < _MIN_SUPPORT:
            self.loose_us.append(stamp_us)
        kiss.adaptive_threshold.update_model_deviation(invert(guess) @ pose)
        self._keep(t_us, pose, dense)

    def _thinned(self, scan: Scan) -> tuple[Array, Array]:
        """The points to register, and the more that go into the local map."""
        middle = middle_s(scan)
        return self._kiss.voxelize(deskewed(scan, lambda offsets_s: self._motion(offsets_s - middle)))

    def _keep(self, t_us: int, pose: Array, points: Array) -> None:
        self._kiss.local_map.update(points, pose)
        self.t_us.append(t_us)
        self.poses.append(pose)

    def _motion(self, seconds: Array) -> Array:
        return moved(np.eye(4), seconds[..., None] * self.velocity)


def lidar_odometry(t_us: Array, scans: Iterable[Scan], notes: list[str]) -> Trajectory:
    """The LiDAR's pose at each stamp, in the frame of the first. Scans that are nearly empty get none."""
    full = ((int(stamp), scan) for stamp, scan in zip(t_us, scans, strict=True) if len(scan.points) >= _MIN_POINTS)
    run_up = list(islice(full, _RUN_UP_SCANS))
    if len(run_up) < 2:
        raise InputError(f"Odometry needs two scans of {_MIN_POINTS} points or more. Give --poses, or widen --reach.")
    median_range = np.median(np.linalg.norm(run_up[0][1].points, axis=1))
    voxel_metres = float(np.clip(median_range / _VOXELS_IN_MEDIAN_RANGE, *_VOXEL_METRES))
    start = partial(_Odometry, voxel_metres, float(np.median(np.diff(t_us))) / 1e6)
    odometry = start(_first_velocity(run_up, start))
    stamps = []
    for stamp_us, scan in chain(run_up, full):
        odometry.add(stamp_us, scan)
        stamps.append(stamp_us)
    _check_support(odometry.loose_us, stamps, notes)
    poses = _resampled(np.array(odometry.t_us), np.array(odometry.poses), np.array(stamps))
    return Trajectory(np.array(stamps), invert(poses[0]) @ poses)


def _first_velocity(run_up: list[tuple[int, Scan]], start: Callable[[Array], _Odometry]) -> Array:
    """KISS-ICP assumes a start from rest, and at speed it loses its first steps. So the start is run more than once."""
    velocity = np.zeros(6)
    for scans in [run_up, run_up[:2], run_up[:2]]:
        odometry = start(velocity)
        for stamp_us, scan in scans:
            odometry.add(stamp_us, scan)
        velocity = odometry.velocity
    return velocity


def _check_support(loose_us: list[int], stamps: list[int], notes: list[str]) -> None:
    if len(loose_us) <= _BRIDGED_SCANS:
        return
    finding = (
        f"In {len(loose_us)} of {len(stamps)} scans, the first {(loose_us[0] - stamps[0]) / 1e6:.1f} s into the drive, "
        "nothing fixes the position in one direction, as in a bare corridor"
    )
    advice = "Give --poses from a SLAM system that has an IMU or wheels."
    if 2 * len(loose_us) > len(stamps):
        raise InputError(f"{finding}, so odometry cannot map it. {advice}")
    notes.append(f"{finding}: the map's length there may be wrong. {advice}")


def _resampled(t_us: Array, poses: Array, wanted_us: Array) -> Array:
    if np.array_equal(t_us, wanted_us):
        return poses
    seconds = (t_us - t_us[0]) / 1e6
    wanted = (wanted_us - t_us[0]) / 1e6
    turns = RotationSpline(seconds, Rotation.from_matrix(poses[:, :3, :3]))
    return make_pose(turns(wanted).as_matrix(), CubicSpline(seconds, poses[:, :3, 3], bc_type="natural")(wanted))


def _kiss_icp(voxel_metres: float) -> Any:
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    data = {"max_range": _VOXELS_IN_REACH * voxel_metres}
    # About half the time of its defaults. The planes give the precision.
    mapping = {"voxel_size": voxel_metres, "max_points_per_voxel": 10}
    return KissICP(KISSConfig(data=data, mapping=mapping, registration={"convergence_criterion": 3e-3}))
