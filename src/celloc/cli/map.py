"""`celloc map`."""

from pathlib import Path

import tyro

from celloc.errors import InputError
from celloc.extras import require
from celloc.files import check_replaceable


def run(
    scans: Path,
    out: Path,
    poses: Path | None = None,
    extrinsic: Path | None = None,
    voxel: float = 0.05,
    reach: tuple[float, float] = (0.5, 150.0),
    keep_moving: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Build a map from LiDAR scans: corrected for motion, with their intensity, and without what moved.

    Without --poses, KISS-ICP finds them, and they are written beside the map as a .tum file. It closes no loops.

    Example: celloc map --scans 'drive.bag#/velodyne_points' --out map.ply

    Args:
        scans: A bag, with its topic after # if it has several; or a folder with one point cloud for each scan.
        out: The .ply file to write.
        poses: The poses of the LiDAR, or of the body that carries it. Numbered scans need one each.
        extrinsic: The LiDAR's mount, T_body_lidar; not the camera's. A bag's /tf_static supplies it by itself.
        voxel: The map keeps one point for each cube of this side, in metres.
        reach: Points nearer or farther than these many metres from the LiDAR are left out.
        keep_moving: Keep the trails of what moved.
    """
    from celloc.formats.clouds.ply import write_ply
    from celloc.formats.poses.tum import tum_header, write_tum
    from celloc.formats.scans.read import read_scans
    from celloc.mapping.build import build_map

    if out.suffix.lower() != ".ply":
        raise InputError(f"{out}: maps are written as PLY. Give a name that ends in .ply.")
    trajectory_file = out.with_suffix(".tum")
    if poses is None:
        require("odometry", "celloc map without --poses")
        check_replaceable(trajectory_file, tum_header("lidar"))
    source = read_scans(scans)
    if out.exists() and any(map(out.samefile, source.files)):
        raise InputError(f"{out}: this is one of the scans. Give another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)

    built = build_map(source, poses, extrinsic, voxel, reach, keep_moving)
    write_ply(out, built.points)
    print(f"Wrote {len(built.points):,} points to {out}, from {built.scans} scans.")
    if built.odometry is not None:
        write_tum(trajectory_file, built.odometry, "lidar")
        print(f"Wrote the LiDAR's poses to {trajectory_file}, in the frame of the first scan.")
    print(*built.notes, sep="\n")
