"""The figures of a site's map and calibration, on simulated bags; and of `celloc map` on any real scans.

python benchmarks/one_bag.py --cache DIR [--scenes plaza warehouse] [--seeds 70 71 72] [--seconds 10]
"""

import time
from pathlib import Path

import numpy as np
import tyro
from tabulate import tabulate

import celloc
from celloc.formats.scans.read import read_scans
from celloc.geometry.poses import pose_distance
from celloc.mapping.build import build_map
from celloc.runs.calibrate import MountedCamera, NoCalibration, calibrate, frame_times
from celloc.runs.recording import CalibratedRecording
from celloc.simulator.bag_export import write_bag
from celloc.simulator.recording import Recording, Scenario
from celloc.simulator.rig import Rig, site_visit

MOUNT_ERROR = (0.3, 10.0)
TIME_OFFSET_S = 0.02
HEADERS = ["Site", "Way", "Trajectory, at worst", "Frames", "Mount (sigma)", "Turn (sigma)", "Time offset (sigma)"]


def site_row(bag: Path, model: str, frames: int) -> list[str]:
    built = build_map(read_scans(bag))
    odometry = built.odometry
    truth = celloc.read_poses(f"{bag}#map:lidar").at(odometry.t_us)
    way = pose_distance(truth[:-1], truth[1:])[0].sum()
    row = [bag.name, f"{way:.0f} m", f"{pose_distance(truth, odometry.poses)[0].max() / way:.2%}"]

    recording = CalibratedRecording(bag, extrinsic=f"{bag}#lidar:camera_optical")
    rough = MountedCamera(odometry, recording.T_body_camera, 0.0)
    localizer = celloc.Localizer(celloc.PointMap(built.points[:, :3], built.points[:, 3]), recording.camera, model)
    try:
        found, _ = calibrate(localizer, recording, rough, frame_times(recording, rough.poses(), frames), (0.5, 10))
    except NoCalibration:
        return [*row, "too few"]
    metres, radians = pose_distance(found.T_body_camera, celloc.read_extrinsic(bag / "true_mount.yaml"))
    offset = "not determined"
    if found.time_offset_s is not None:
        offset = f"{1000 * (found.time_offset_s - TIME_OFFSET_S):+.1f} ms ({1000 * found.time_sigma_s:.1f})"
    mount = f"{100 * metres:.1f} cm ({100 * found.sigma_m:.1f})"
    return [*row, str(found.poses), mount, f"{np.degrees(radians):.2f}° ({found.sigma_deg:.2f})", offset]


def time_real_scans(path: Path) -> None:
    started = time.process_time()
    built = build_map(read_scans(path))
    seconds = time.process_time() - started
    drive_s = np.ptp(built.odometry.t_us) / 1e6
    print(f"{path}: {built.scans} scans over {drive_s:.1f} s, mapped in {seconds:.1f} s of processor time.")
    print(f"{len(built.points):,} points.", *built.notes)


def main(
    cache: Path,
    scenes: tuple[str, ...] = ("plaza", "warehouse"),
    seeds: tuple[int, ...] = (70, 71, 72),
    seconds: float = 10.0,
    frames: int = 200,
    model: str = "fast",
    real_scans: tuple[Path, ...] = (),
) -> None:
    """Bags are simulated once, into --cache: about 400 MB each."""
    for path in real_scans:
        time_real_scans(path)
    rows = []
    for scene in scenes:
        for seed in seeds:
            bag = cache / f"{scene}-{seed}-{seconds:g}s"
            if not (bag / "true_mount.yaml").exists():
                write_bag(Rig(Recording(site_visit(Scenario(scene, seed, seconds))), MOUNT_ERROR, TIME_OFFSET_S), bag)
            rows.append(site_row(bag, model, frames))
            print(*rows[-1], sep=", ", flush=True)
    print(tabulate(rows, HEADERS, "github"))


if __name__ == "__main__":
    tyro.cli(main)
