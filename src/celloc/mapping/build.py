"""Scans to a map: find or read their poses, check that they agree, merge them, and leave out what moved."""

from dataclasses import dataclass, replace

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.parts import FileName, reading
from celloc.formats.scans.mount import lidar_mount
from celloc.formats.scans.scan import Scans
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert
from celloc.geometry.trajectory import Trajectory
from celloc.mapping.consistency import DOUBTFUL_CONFLICT, Comparison
from celloc.mapping.drive import Drive
from celloc.mapping.odometry import lidar_odometry
from celloc.mapping.stamps import own_stamps, posed_stamps
from celloc.mapping.trails import without_trails
from celloc.maps.voxel_grid import VoxelGrid, check_voxel
from celloc.progress import progress

_RUINOUS_CONFLICT = 0.4
# Those of REP 105, and that of LOAM and FAST-LIO.
_FIXED_FRAMES = ("map", "odom", "world", "camera_init")


@dataclass(frozen=True, eq=False)
class BuiltMap:
    points: Array
    """(N, 3), or (N, 4) with intensity."""
    scans: int
    odometry: Trajectory | None
    """The LiDAR's poses, if they were found here."""
    notes: list[str]


def build_map(
    scans: Scans,
    poses: FileName | None = None,
    extrinsic: FileName | None = None,
    voxel: float = 0.05,
    reach: tuple[float, float] = (0.5, 150.0),
    keep_moving: bool = False,
) -> BuiltMap:
    """The arguments are the flags of `celloc map`. The scans are read up to three times, and never held together."""
    check_voxel(voxel)
    if not 0 <= reach[0] < reach[1]:
        raise InputError(f"--reach is {reach[0]:g} to {reach[1]:g} m. Give the nearest, then the farthest distance.")
    if poses is None and extrinsic is not None:
        raise InputError("--extrinsic places the LiDAR on the body of --poses. Give --poses too, or leave it out.")
    if scans.frame.rpartition("/")[2] in _FIXED_FRAMES:
        raise InputError(
            f"{scans.path}: these scans are already placed in the frame {scans.frame}. "
            "Give the topic of the LiDAR's driver, whose points are in its own frame."
        )
    notes: list[str] = []
    drive = _by_odometry(scans, reach, notes) if poses is None else _posed(scans, poses, extrinsic, reach, notes)

    comparison = Comparison.along(drive)
    drive = replace(drive, timing=comparison.best_timing(drive))
    notes.append(f"The scans were {drive.timing.value}.")
    with reading(scans.path):
        _check_agreement(drive, comparison, poses is not None, keep_moving, notes)
        points, count = _merged(drive, voxel)
    if count < len(scans):
        notes.append(f"{len(scans) - count} scans were left out: they are empty, or outside the poses' times.")
    if not keep_moving:
        merged = len(points)
        points = without_trails(points, progress(drive, "Finding what moved", count, "scan"))
        notes.append(f"{merged - len(points):,} points of things that moved were left out.")
    return BuiltMap(points, count, drive.poses if poses is None else None, notes)


def _by_odometry(scans: Scans, reach: tuple[float, float], notes: list[str]) -> Drive:
    t_us = own_stamps(scans, notes)
    with reading(scans.path):
        poses = lidar_odometry(t_us, (scan.within(*reach) for scan in progress(scans, "Odometry", unit="scan")), notes)
    notes.append("KISS-ICP closes no loops: where the drive meets itself, look for doubled walls.")
    return Drive(scans, t_us, poses, reach)


def _posed(
    scans: Scans, poses: FileName, extrinsic: FileName | None, reach: tuple[float, float], notes: list[str]
) -> Drive:
    T_body_lidar = lidar_mount(scans, poses, extrinsic, notes)
    return Drive(scans, *posed_stamps(scans, poses), reach, T_body_lidar)


def _check_agreement(drive: Drive, comparison: Comparison, posed: bool, keep_moving: bool, notes: list[str]) -> None:
    """A wrong mount or wrong poses would give a map that looks like any other file, and in which nothing is found."""
    agreement = comparison.agreement(drive)
    for T_body_lidar, mistake in _other_mounts(drive.T_body_lidar) if posed else ():
        if comparison.agreement(replace(drive, T_body_lidar=T_body_lidar)).beats(agreement):
            raise InputError(f"Placed by these poses, the scans contradict each other. {mistake}")
    if agreement.conflict <= DOUBTFUL_CONFLICT:
        return
    finding = f"The scans contradict each other: {agreement.conflict:.0%} of their points lie where others saw nothing."
    advice = "The odometry may have lost its way: give --poses from a SLAM system."
    if posed:
        advice = "Check that the poses are the LiDAR's, or give --extrinsic, and that the scans are in its own frame."
    if agreement.conflict > _RUINOUS_CONFLICT and not keep_moving:
        raise InputError(f"{finding} {advice} If that much really moved, --keep-moving builds the map anyway.")
    notes.append(f"{finding} {advice}")


def _other_mounts(T_body_lidar: Array) -> list[tuple[Array, str]]:
    """The usual mistakes, each with the mount that undoes it."""
    if np.allclose(T_body_lidar, np.eye(4)):
        return [(invert(T_BODY_FORWARD_CAMERA), "The poses seem to be a camera's. Give --extrinsic, T_camera_lidar.")]
    return [
        (np.eye(4), "They agree without --extrinsic. Leave it out: here it is the LiDAR's mount, not the camera's."),
        (invert(T_body_lidar), "They agree with the inverse of --extrinsic. Give T_body_lidar."),
    ]


def _merged(drive: Drive, voxel: float) -> tuple[Array, int]:
    """One point for each voxel, and the number of scans that went in."""
    grid = VoxelGrid(voxel, drive.poses.poses[0, :3, 3])
    count = 0
    has_intensity = True
    for scan in progress(drive, "Merging scans", len(drive.scans), "scan"):
        has_intensity &= scan.intensity is not None
        grid.add(
            np.column_stack([scan.points, np.zeros(len(scan.points)) if scan.intensity is None else scan.intensity])
        )
        count += 1
    if not count:
        raise InputError(
            f"No point is {drive.reach[0]:g} to {drive.reach[1]:g} m from its LiDAR. "
            "Give scans in metres and in the LiDAR's own frame, or widen --reach."
        )
    return grid.points()[:, : 4 if has_intensity else 3], count
