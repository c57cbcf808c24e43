"""Where the LiDAR sits on the body whose poses are given. A camera's mount is never taken for it."""

import os
import re
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.calibration.documents import load_document
from celloc.formats.calibration.sections import numbers
from celloc.formats.choosing import candidates
from celloc.formats.detect import format_module
from celloc.formats.parts import Address, FileName, only, reading
from celloc.formats.poses.checked import matrix_pose
from celloc.formats.read import moving_frame, read_extrinsic
from celloc.formats.scans.scan import Scans
from celloc.geometry.poses import invert

_CAMERAS_MOUNT = (
    "This is a camera's mount, and a map needs the LiDAR's. Leave --extrinsic out if the poses are the LiDAR's; "
    "else give T_body_lidar, as a matrix or as a bag's frames ('drive.bag#base_link:lidar')."
)
_CAMERA_FRAME = r"cam|optical|event|dvs|davis"
_BODY = r"(body|base|base_link|imu)"
_LIDAR = r"(lidar|velo|velodyne)"


def lidar_mount(scans: Scans, poses: FileName, extrinsic: FileName | None, notes: list[str]) -> Array:
    """`T_body_lidar`: from `extrinsic`, or else from the /tf_static of the bag, or else none."""
    body = moving_frame(poses)
    if extrinsic is not None:
        address = Address.parse(extrinsic)
        with reading(address.path):
            if os.fspath(extrinsic) == "forward":
                raise InputError(_CAMERAS_MOUNT)
            if format_module(address.path, "extrinsic") == "bags":
                return _from_bag(address, body, scans.frame)
            return _from_file(address)
    if not body or not scans.frame or body == scans.frame:
        return np.eye(4)
    for bag in (scans.path, Address.parse(poses).path):
        try:
            mount = _between(bag, body, scans.frame)
        except InputError:
            continue
        notes.append(f"The LiDAR's mount, from {body} to {scans.frame}, was taken from /tf_static.")
        return mount
    raise InputError(
        f"{poses}: these are the poses of {body}, but the scans are in {scans.frame}, and /tf_static does not connect "
        "the two. Give --extrinsic, a file with T_body_lidar: '0 0 0 0 0 0 1' in it, if they are the same."
    )


def _from_bag(address: Address, body: str, lidar: str) -> Array:
    named_body, _, named_lidar = (frame.strip().lstrip("/") for frame in address.name.partition(":"))
    if named_lidar and named_lidar != lidar and re.search(_CAMERA_FRAME, named_lidar, re.IGNORECASE):
        raise InputError(_CAMERAS_MOUNT)
    if named_lidar and lidar and named_lidar != lidar:
        raise InputError(f"The scans are in the frame {lidar}, not {named_lidar}. Name '{named_body}:{lidar}'.")
    body = named_body or body
    lidar = named_lidar or lidar
    if not body or not lidar:
        example = f"{address.path.name}#{body or 'base_link'}:{lidar or 'lidar'}"
        raise InputError(f"Name the poses' frame and the LiDAR's, as in '{example}'.")
    return _between(address.path, body, lidar)


def _between(bag: Path, body: str, lidar: str) -> Array:
    return read_extrinsic(f"{bag}#{body}:{lidar}")


def _from_file(address: Address) -> Array:
    """A transform whose name says that it is the LiDAR's, or one that has no name."""
    if format_module(address.path, "extrinsic") == "calibration.documents":
        for key, values in load_document(address.path).items():
            if re.fullmatch(f"T_{_BODY}_{_LIDAR}", key, re.IGNORECASE):
                return matrix_pose(numbers(values, "transform"))
            if re.fullmatch(f"T_{_LIDAR}_{_BODY}", key, re.IGNORECASE):
                return invert(matrix_pose(numbers(values, "transform")))
    parts = [part for part in candidates(address, "extrinsic") if part.format == "matrix"]
    if not parts:
        raise InputError(_CAMERAS_MOUNT)
    return only(parts, address.path).load()
