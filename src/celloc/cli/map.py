"""celloc map"""

from pathlib import Path

from celloc.errors import InputError


def run(
    scans: Path,
    poses: Path,
    out: Path,
    voxel: float = 0.05,
    reach: tuple[float, float] = (0.5, 150.0),
    extrinsic: Path | None = None,
) -> None:
    """Build a map from LiDAR scans and their poses, with one point for each voxel.

    Example: celloc map --scans velodyne/ --poses lidar.tum --out map.ply

    Args:
        scans: A folder with one point cloud for each scan, in the LiDAR's frame, named by its time or its number.
        poses: The LiDAR's poses in the map. Numbered scans need one pose each.
        out: The .ply file to write.
        voxel: The voxel's side, in metres.
        reach: Points nearer or farther than these many metres from the LiDAR are left out.
        extrinsic: A file with T_body_lidar, if the poses are those of a body.
    """
    from celloc.datasets.scans import merged_map, posed_scans, scan_files
    from celloc.formats.clouds.ply import write_ply
    from celloc.formats.read import read_extrinsic, read_poses

    if out.suffix.lower() != ".ply":
        raise InputError(f"{out}: maps are written as PLY. Give a name that ends in .ply.")
    files, trajectory = scan_files(scans), read_poses(poses)
    if out.exists() and any(map(out.samefile, files)):
        raise InputError(f"{out}: this is one of the scans. Give another --out.")
    posed = posed_scans(files, trajectory)
    if extrinsic:
        T_body_lidar = read_extrinsic(extrinsic)
        posed = [(file, T_map_body @ T_body_lidar) for file, T_map_body in posed]
    points = merged_map(posed, voxel, reach)
    write_ply(out, points)
    skipped = f"; {len(files) - len(posed)} outside the poses' times were left out" if len(posed) < len(files) else ""
    print(f"Wrote {len(points):,} points to {out}, from {len(posed)} scans{skipped}.")
