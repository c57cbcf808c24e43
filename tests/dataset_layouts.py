"""One small simulated drive, written as M3ED and DSEC write theirs. It uses none of celloc's readers."""

from functools import cache

import cv2
import h5py
import hdf5plugin
import numpy as np
import yaml

from celloc import Camera, Trajectory
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.clouds.ply import write_ply
from celloc.formats.events.dsec import write_events
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, offset_pose
from celloc.maps.occlusion import visible_depth
from celloc.simulator.lidar import Lidar
from celloc.simulator.recording import Recording, Scenario

inv = np.linalg.inv
CAMERA = Camera(160, 120, 130.0, 131.0, 81.0, 58.5, "radtan", (-0.09, 0.04, 0.0004, -0.0002))
T_LEFT_LIDAR = offset_pose(np.array([0.06, -0.13, -0.1, 0.02, -0.01, 0.03])) @ inv(T_BODY_FORWARD_CAMERA)
T_LEFT_RIGHT = offset_pose(np.array([0.12, 0.001, 0.0, 0.0, 0.004, 0.001]))
T_RECTIFIED_CAMERA = offset_pose(np.array([0, 0, 0, 0.02, 0.05, 0.01]))
DSEC_OFFSET_US = 36_607_300_656
SMALL_CELL = [
    *("network.width=0.125", "inputs.crop=64,64", "inputs.binning=2", "inputs.noise_filters=false"),
    *("training.iterations=2", "inference.iterations=2"),
]


@cache
def drive():
    lidar = Lidar(beams=32, azimuth_step_degrees=0.7)
    return Recording(Scenario("street", seed=3, seconds=1.4, camera=CAMERA, lidar=lidar, start_us=0))


def all_events():
    return drive().events.between(0, 10**9)


def write_own(folder):
    write_events(folder / "events.h5", [all_events()])
    write_ply(folder / "map.ply", drive().points)
    write_camera(folder / "camera.yaml", CAMERA)
    write_tum(folder / "truth.tum", drive().truth)
    return folder


def write_m3ed(root, sequence, poses=15):
    """More poses are squeezed into the same time. The right camera gets the left one's events, inverted."""
    folder, events = root / sequence, all_events()
    folder.mkdir(parents=True)
    with h5py.File(folder / f"{sequence}_data.h5", "w") as file:
        for side, on, T_left_camera in (("left", events.on, np.eye(4)), ("right", ~events.on, T_LEFT_RIGHT)):
            group = file.create_group(f"prophesee/{side}")
            for name, column in {"x": events.x, "y": events.y, "t": events.t_us, "p": on.astype("i1")}.items():
                group.create_dataset(name, data=column, chunks=(40_000,), maxshape=(None,), compression="lzf")
            group["ms_map_idx"] = np.searchsorted(events.t_us, 1000 * np.arange(events.t_us[-1] // 1000)).astype("u8")
            group["calib/intrinsics"] = CAMERA.intrinsics + (side == "right")
            group["calib/distortion_coeffs"], group["calib/resolution"] = CAMERA.distortion, [160, 120]
            group["calib/camera_model"], group["calib/distortion_model"] = "pinhole", "radtan"
            group["calib/T_to_prophesee_left"] = T_left_camera
        file["ouster/calib/T_to_prophesee_left"] = T_LEFT_LIDAR

    t_us = m3ed_times(poses)
    T_world_odometry = drive().truth.at(0) @ T_LEFT_LIDAR @ offset_pose(np.array([0.3, 0.2, 0, 0, 0, 0.1]))
    Ln_T_L0 = inv(drive().truth.at(t_us) @ T_LEFT_LIDAR) @ T_world_odometry
    with h5py.File(folder / f"{sequence}_pose_gt.h5", "w") as file:
        file["ts"], file["Ln_T_L0"] = t_us.astype(float), Ln_T_L0
        file["Cn_T_C0"] = T_LEFT_LIDAR @ Ln_T_L0 @ inv(T_LEFT_LIDAR)
        file["ts_map_prophesee_left"] = np.searchsorted(events.t_us, t_us).astype("u8")

    rows = np.zeros((len(drive().points), 8), "<f4")
    rows[:, :3] = (drive().points - T_world_odometry[:3, 3]) @ T_world_odometry[:3, :3]
    header = (
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\n"
        f"FIELDS x y z intensity normal_x normal_y normal_z curvature\nSIZE{' 4' * 8}\nTYPE{' F' * 8}\n"
        f"COUNT{' 1' * 8}\nWIDTH {len(rows)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(rows)}\nDATA binary\n"
    )
    (folder / f"{sequence}_global.pcd").write_bytes(header.encode() + rows.tobytes() + bytes(100))
    return folder


def m3ed_times(poses):
    return np.linspace(0, 1_400_000, poses).round().astype(np.int64)


def write_dsec(root, sequence, layout="bulk"):
    paths = {
        "bulk": [
            f"train/{sequence}/{path}"
            for path in ("events/left", "calibration", "disparity/event", "disparity/timestamps.txt")
        ],
        "flat": [sequence, sequence, sequence, f"{sequence}/{sequence}_disparity_timestamps.txt"],
        "named": [
            f"{sequence}_{name}"
            for name in ("events_left", "calibration", "disparity_event", "disparity_timestamps.txt")
        ],
    }
    events_folder, calibration_folder, images, timestamps = (root / path for path in paths[layout])
    for folder in (events_folder, calibration_folder, images):
        folder.mkdir(parents=True, exist_ok=True)

    events, blosc = all_events(), hdf5plugin.Blosc(cname="zstd", clevel=1)
    with h5py.File(events_folder / "events.h5", "w") as file:
        columns = {"x": events.x, "y": events.y, "t": events.t_us.astype("u4"), "p": events.on.astype("u1")}
        for name, column in columns.items():
            file.create_dataset(f"events/{name}", data=column, **blosc)
        file.create_dataset("ms_to_idx", data=np.searchsorted(events.t_us, 1000 * np.arange(1401)), **blosc)
        file["t_offset"] = np.int64(DSEC_OFFSET_US)

    rectified, baseline = Camera(160, 120, 136.0, 136.0, 78.0, 61.0), 0.6
    q = [[1, 0, 0, -rectified.cx], [0, 1, 0, -rectified.cy], [0, 0, 0, rectified.fx], [0, 0, 1 / baseline, 0]]
    left = {"camera_type": "event", "camera_location": "left", "camera_model": "pinhole", "resolution": [160, 120]}
    lens = {"distortion_model": "radtan", "distortion_coeffs": list(CAMERA.distortion)}
    document = {
        "intrinsics": {
            "cam0": left | lens | {"is_rectified": False, "camera_matrix": CAMERA.intrinsics.tolist()},
            "camRect0": left | {"is_rectified": True, "camera_matrix": rectified.intrinsics.tolist()},
        },
        "extrinsics": {"R_rect0": T_RECTIFIED_CAMERA[:3, :3].tolist()},
        "disparity_to_depth": {"cams_03": q},
    }
    (calibration_folder / "cam_to_cam.yaml").write_text(yaml.safe_dump(document))

    truth = Trajectory(m3ed_times(15), drive().truth.at(m3ed_times(15)))
    timestamps.write_text("".join(f"{t_us + DSEC_OFFSET_US}\n" for t_us in truth.t_us))
    for index, T_world_camera in enumerate(truth.poses):
        depth = visible_depth(drive().point_map, rectified, T_world_camera @ inv(T_RECTIFIED_CAMERA), far=50)
        disparity = np.divide(rectified.fx * baseline, depth, out=np.zeros_like(depth), where=depth > 0.5)
        cv2.imwrite(str(images / f"{2 * index:06d}.png"), np.round(256 * disparity).astype(np.uint16))
    return root
