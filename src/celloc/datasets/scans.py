"""A folder of LiDAR scans, each with its pose, merged into a map."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.parts import MICROSECONDS_IN, reading
from celloc.formats.read import read_points
from celloc.geometry.poses import transform
from celloc.geometry.trajectory import Trajectory
from celloc.maps.voxel_grid import VoxelGrid
from celloc.progress import progress

# In order of preference: a folder of clouds often has notes or times in text files beside them.
_SUFFIXES = [(".pcd", ".ply", ".las", ".laz", ".bin", ".npy", ".xyz"), (".txt", ".csv")]
_SMALLEST_WHOLE_TIME = 10**7


def scan_files(folder: Path) -> list[Path]:
    """In the order of the numbers in their names, so that scan_10 follows scan_9."""
    for suffixes in _SUFFIXES:
        files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes and file.name[0] != "."]
        if scans := [file for file in files if _number(file) is not None]:
            return sorted(scans, key=lambda file: (_number(file), file.name))
    raise InputError(f"{folder}: no scans here. Give a folder of point clouds, each with a number or time in its name.")


def posed_scans(files: Sequence[Path], poses: Trajectory) -> list[tuple[Path, Array]]:
    """Scans named by time get the pose at that time, if there is one. Numbered scans get the poses in order."""
    numbers = [_number(file) or Decimal(0) for file in files]
    if len(set(numbers)) < len(files):
        raise InputError(f"{files[0].parent}: two scans end in the same number. Keep one file for each scan.")
    if not any(number % 1 or number >= _SMALLEST_WHOLE_TIME for number in numbers):
        if len(files) != len(poses):
            raise InputError(
                f"{files[0].parent}: {len(files)} numbered scans, but {len(poses)} poses. "
                "Give one pose for each scan, or name the scans by their times."
            )
        return list(zip(files, poses.poses, strict=True))
    readings = (np.rint(np.array(numbers, np.float64) * scale) for scale in MICROSECONDS_IN.values())
    t_us = max(readings, key=lambda times: poses.covers(times).sum())
    covered = np.flatnonzero(poses.covers(t_us)).tolist()
    if not covered:
        raise InputError(f"{files[0].parent}: no scan's time is within the poses' times. Put both on one clock.")
    return [(files[index], poses.at(int(t_us[index]))) for index in covered]


def merged_map(scans: Sequence[tuple[Path, Array]], voxel_metres: float, reach: tuple[float, float]) -> Array:
    """From files and their `T_map_lidar`. Points are kept if their distance from the LiDAR is within `reach`."""
    grid = VoxelGrid(voxel_metres, scans[0][1][:3, 3])
    for file, T_map_lidar in progress(scans, "Merging scans", unit="scan"):
        for points in (chunk[:, :3] for chunk in read_points(file)):
            distance = np.linalg.norm(points, axis=1)
            with reading(file):
                grid.add(transform(T_map_lidar, points[(reach[0] < distance) & (distance < reach[1])]))
    points = grid.points()
    if not len(points):
        raise InputError(
            f"{scans[0][0].parent}: no point is {reach[0]:g} to {reach[1]:g} m from its LiDAR. "
            "Give scans in metres and in the LiDAR's own frame, or widen --reach."
        )
    return points


def _number(file: Path) -> Decimal | None:
    """The last number in a file's name. Seconds and nanoseconds may be joined by an underscore."""
    found = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<!\d)(\d{10})_(\d{9})(?!\d)", r"\1.\2", file.stem))
    return Decimal(found[-1]) if found else None
