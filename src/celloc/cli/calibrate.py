"""`celloc calibrate`."""

import sys
from pathlib import Path

from celloc.cli.main import NOTHING_TRUSTED
from celloc.errors import InputError
from celloc.files import check_replaceable


def run(
    map: Path,
    events: Path,
    poses: Path,
    out: Path,
    camera: Path | None = None,
    extrinsic: str = "forward",
    time_offset: float | None = None,
    init_error: tuple[float, float] = (0.5, 10.0),
    frames: int = 200,
    model: str = "fast",
    device: str = "cpu",
    seed: int = 0,
) -> int:
    """Fit the camera's mount and the time offset, from a drive whose LiDAR or body poses are known in the map.

    --out gets a file that --extrinsic reads. Beside it, a .tum file gets the camera's poses on the events' clock.
    The exit status is 3 if too few frames are found in the map, and 2 for bad input.

    Example: celloc calibrate --map map.ply --events drive.bag --poses map.tum --extrinsic forward --out mount.yaml

    Args:
        map: The point cloud, in metres.
        events: The recording. Drive with turns and changes of speed, or the time offset cannot be found.
        poses: The poses of the LiDAR or the body in the map, such as those that celloc map writes.
        out: The .yaml file to write.
        camera: The calibration of the lens. May be left out where the recording holds it.
        extrinsic: A rough T_body_camera: a file, a bag's frames (drive.bag#lidar:camera), or "forward".
        time_offset: A rough number of seconds to add to the poses' times, to put them on the events' clock.
        init_error: How far the rough mount may be off on each axis, in metres and degrees.
        frames: The most frames to fit to. They are spread over the whole recording.
        model: The shipped model, or the path of a checkpoint.
        device: Where the network runs: cpu, cuda, cuda:1 and so on.
        seed: The same seed gives the same result.
    """
    from celloc.formats.calibration.mount import MOUNT_HEADER, write_mount
    from celloc.formats.poses.tum import tum_header, write_tum
    from celloc.formats.read import read_map, read_poses
    from celloc.localizer import Localizer, guess_covariance
    from celloc.runs.calibrate import MountedCamera, NoCalibration, calibrate, frame_times
    from celloc.runs.recording import CalibratedRecording

    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{out}: the mount is written as YAML. Give a name that ends in .yaml.")
    poses_file = out.with_suffix(".tum")
    check_replaceable(out, MOUNT_HEADER)
    # Poses with no mount beside them are another command's results.
    check_replaceable(poses_file, tum_header() if out.exists() else MOUNT_HEADER)
    guess_covariance(*init_error)
    recording = CalibratedRecording(events, camera, extrinsic, time_offset, poses)
    recording.poses_during(poses)
    assert recording.T_body_camera is not None
    rough = MountedCamera(read_poses(poses), recording.T_body_camera, recording.time_offset_us / 1e6)
    t_us = frame_times(recording, rough.poses(), frames)
    out.parent.mkdir(parents=True, exist_ok=True)

    localizer = Localizer(read_map(map), recording.camera, model, device, seed)
    try:
        calibration, notes = calibrate(localizer, recording, rough, t_us, init_error)
    except NoCalibration as failure:
        print(f"celloc: {failure}", file=sys.stderr)
        return NOTHING_TRUSTED
    fitted = rough.fitted(calibration)
    facts = calibration.as_dict()
    facts["time_offset_s"] = fitted.time_offset_s
    write_mount(out, **facts, body=str(poses))
    write_tum(poses_file, fitted.poses())
    print(*notes, calibration, sep="\n")
    print(f"Wrote the camera's poses to {poses_file}, on the events' clock.")
    print(f"For the poses of this body, give --extrinsic {out}, which holds the time offset too.")
    return 0
