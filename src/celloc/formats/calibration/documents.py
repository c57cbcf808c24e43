"""Calibrations in YAML or JSON: Kalibr, DSEC, ROS `camera_info` and OpenCV."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from celloc.errors import InputError
from celloc.formats.calibration import kalibr
from celloc.formats.calibration.intrinsics import Intrinsics, numbers
from celloc.formats.parts import Address, Kind, Part, decoding
from celloc.formats.poses.checked import matrix_pose

MAX_BYTES = 1 << 20
_LARGEST_TANGENTIAL = 0.005
_POSE_KEYS = {"t", "matrix", "transform", "extrinsic"}
_STEREO_SUFFIXES = ("", "1", "2", "left", "right")
_MATRIX_KEYS = ("cameramatrix", "k", "m", "intrinsicmatrix", "mtx")
_DISTORTION_KEYS = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "distortion", "dist", "d")


class _Loader(yaml.SafeLoader):
    """Safe, and able to read OpenCV's tagged matrices."""


_Loader.add_multi_constructor("tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, True))


def load_document(path: Path, any_size: bool = False) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES and not any_size:
        raise InputError("It is over 1 MB, too large for a calibration. Check that this is the right file.")
    text = path.read_text("utf-8-sig", errors="replace").replace("\t", "  ")
    # OpenCV's first line is not YAML, and its older releases leave out the space after a colon.
    text = re.sub(r"(?m)^( *\w+):(?=[\d\[])", r"\1: ", re.sub(r"\A\s*%YAML.*", "", text))
    with decoding("YAML"):
        document = next((found for found in yaml.load_all(text, _Loader) if found is not None), None)
        _check_size(document)
    return {str(key): value for key, value in document.items()} if isinstance(document, dict) else {"matrix": document}


def _check_size(document: Any) -> None:
    """YAML's aliases can nest a few lines into billions of values, or into a loop."""
    waiting, count = [document], 0
    while waiting:
        value = waiting.pop()
        inside = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list | tuple) else []
        if (count := count + len(inside)) > MAX_BYTES:
            raise InputError("Its aliases expand to over a million values. Check that this is the right file.")
        waiting += inside


def parts(address: Address, kind: Kind | None) -> list[Part]:
    document = load_document(address.path)
    found = [*kalibr.parts(document), *_dsec_parts(document), *_matrix_parts(document)]
    if not found:
        raise InputError(
            "It has no camera or transform in a known layout. "
            "Give a Kalibr camera chain, a ROS camera_info, or a calibration from OpenCV or DSEC."
        )
    return found


def _dsec_parts(document: Mapping[str, Any]) -> Iterator[Part]:
    cameras = document.get("intrinsics")
    for name, entry in cameras.items() if isinstance(cameras, dict) else ():
        if isinstance(entry, dict) and "camera_matrix" in entry:
            raw_events = entry.get("camera_type") == "event" and not entry.get("is_rectified")
            label = f"events/{entry.get('camera_location')}" if raw_events else ""
            yield Part("camera", "DSEC", partial(Intrinsics.from_kalibr, entry), str(name), label, name == "cam0")


def _matrix_parts(document: Mapping[str, Any]) -> Iterator[Part]:
    """ROS and OpenCV, whose keys differ from tool to tool mostly in case and underscores."""
    fields = {key.lower().replace("_", ""): value for key, value in document.items()}
    format = "ROS camera_info" if "distortionmodel" in fields else "OpenCV"
    for camera in _STEREO_SUFFIXES:
        if any(isinstance(fields.get(key + camera), list | dict) for key in _MATRIX_KEYS):
            yield Part("camera", format, partial(_matrix_calibration, fields, camera), camera)
    if (
        len(fields) == 1
        and isinstance(matrix := next(iter(fields.values())), list | dict)
        and fields.keys() <= _POSE_KEYS
    ):
        yield Part("extrinsic", "matrix", lambda: matrix_pose(numbers(matrix, "transform")))


def _matrix_calibration(fields: Mapping[str, Any], camera: str) -> Intrinsics:
    def first(*keys: str) -> Any:
        return next((fields[key + end] for end in (camera, "") for key in keys if key + end in fields), None)

    distortion = first(*_DISTORTION_KEYS)
    if distortion is None:
        raise InputError("It has a camera matrix but no distortion_coefficients. Add them, as zeros if there are none.")
    fisheye, values = first("fisheyemodel", "fisheye"), numbers(distortion, "distortion coefficients")
    model = first("distortionmodel") or ("fisheye" if fisheye else None)
    # OpenCV's radtan calibration gives five coefficients or more, and its fisheye calibration four.
    if not model and fisheye is None and len(values) == 4 and abs(values[2:]).max() > _LARGEST_TANGENTIAL:
        raise InputError(
            "Its four distortion coefficients could be of either of OpenCV's models. "
            "Add the line 'distortion_model: fisheye' or 'distortion_model: radtan'."
        )
    size = [first("imagewidth", "width"), first("imageheight", "height")]
    return Intrinsics.of(
        first(*_MATRIX_KEYS),
        model,
        distortion,
        size if any(size) else first("imagesize", "resolution", "cameraresolution"),
    )
