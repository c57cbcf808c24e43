"""A camera as a file gives it, which may be without the sensor's size."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.calibration.sections import numbers, plain
from celloc.geometry.camera import Camera, Lens

_LENS_NAMES: dict[Lens, str] = {
    "pinhole": r"none|nodistortion|",
    "radtan": r"radtan8?|radialtangential8?|plumbbob|rationalpolynomial|brownconrady|full",
    "equidistant": r"equi(distant)?(camera)?|(opencv)?fisheye|kannalabrandt[48]?|kb4",
}
_MOST_COEFFICIENTS = {"pinhole": 0, "radtan": 8, "equidistant": 4}
_LEAST_COEFFICIENTS = 4
# How far leaving out the skew may move a pixel at the image's edge.
_MAX_SKEW_PIXELS = 1.0


@dataclass(frozen=True)
class Intrinsics:
    """`size` is None where the file states none; the width and height of `optics` then mean nothing."""

    optics: Camera
    size: tuple[int, int] | None

    @classmethod
    def of(cls, values: Array, lens: Lens | None, coefficients: Array, size: Any) -> "Intrinsics":
        """`values` are fx, fy, cx and cy, or a 3x3 matrix by rows. `lens` is None where the file names none."""
        fx, fy, cx, cy = _without_skew(values).tolist()
        lens = lens or _lens_of(coefficients)
        if lens == "radtan" and len(coefficients) < _LEAST_COEFFICIENTS:
            coefficients = np.pad(coefficients, (0, _LEAST_COEFFICIENTS - len(coefficients)))
        if lens == "radtan" and len(coefficients) in (6, 7):
            coefficients = np.pad(coefficients, (0, _MOST_COEFFICIENTS[lens] - len(coefficients)))
        # Some tools pad the coefficients with zeros, to ROS's five or OpenCV's fourteen.
        if not coefficients[_MOST_COEFFICIENTS[lens] :].any():
            coefficients = coefficients[: _MOST_COEFFICIENTS[lens]]
        sides = _sides(size)
        return cls(Camera(*sides or (1, 1), fx, fy, cx, cy, lens, tuple(coefficients)), sides)

    def camera(self, size: tuple[int, int]) -> Camera:
        return replace(self.optics, width=size[0], height=size[1])


def from_camera_info(message: Any, topic: str) -> Intrinsics:
    """From a `sensor_msgs/CameraInfo` of ROS 1 or ROS 2."""
    matrix, distortion = (message.K, message.D) if hasattr(message, "K") else (message.k, message.d)
    matrix = numbers(matrix, "intrinsics")
    distortion = numbers(distortion, "distortion coefficients")
    size = message.width, message.height
    check_calibrated(matrix, distortion, size, topic)
    lens = lens_named(message.distortion_model)
    if message.distortion_model and not lens:
        raise refuse_lens(f"The lens model {message.distortion_model[:40]!r} is unknown.")
    roi = message.roi
    region = np.array([roi.x_offset, roi.y_offset, roi.width, roi.height])
    binning = np.array([message.binning_x, message.binning_y])
    return as_streamed(Intrinsics.of(matrix, lens, distortion, size).optics, region, binning)


def as_streamed(camera: Camera, region: Array, binning: Array) -> Intrinsics:
    """ROS calibrates the whole sensor, of which a driver may send a region (x, y, width, height), and bin that."""
    if not np.isfinite([*region, *binning]).all() or (len(region), len(binning)) != (4, 2):
        raise InputError("Its region of interest or its binning is not valid. Correct the file.")
    left, top, width, height = map(int, region)
    if width and height:
        camera = camera.cropped(left, top, width, height)
    across, down = (max(int(each), 1) for each in binning)
    if across > 1 or down > 1:
        camera = camera.resized(camera.width // across, camera.height // down)
    return Intrinsics(camera, (camera.width, camera.height))


def check_calibrated(values: Array, coefficients: Array, size: Any, source: str) -> None:
    """Without a calibration ROS sends zeros, and iniVation's drivers an ideal lens with fx = fy = the width."""
    is_placeholder = not values.any() or values.tolist() == np.eye(3).ravel().tolist()
    if not is_placeholder and (sides := _sides(size)) and not coefficients.any():
        width, height = sides
        is_placeholder = _without_skew(values).tolist() == [width, width, width / 2, height / 2]
    if is_placeholder:
        raise InputError(
            f"{source} holds only the placeholder of a camera that was never calibrated. Give a calibration file "
            "(--camera); for a simulated camera with just these values, write them as a Kalibr file."
        )


def lens_named(word: object) -> Lens | None:
    """Many tools put "pinhole" before the lens's name."""
    if not word or not plain(word):
        return None
    name = plain(word).removeprefix("pinhole")
    return next((lens for lens, names in _LENS_NAMES.items() if re.fullmatch(names, name)), None)


def refuse_lens(cause: str) -> InputError:
    return InputError(
        f"{cause} Calibrate it as a pinhole camera with radtan (plumb_bob) or equidistant (fisheye) distortion."
    )


def _lens_of(coefficients: Array) -> Lens:
    """OpenCV's radtan calibration gives five coefficients or more, and its fisheye calibration four, of any size."""
    if not len(coefficients):
        return "pinhole"
    if len(coefficients) == _MOST_COEFFICIENTS["equidistant"] and coefficients.any():
        raise InputError(
            "Its four distortion coefficients could be of either of OpenCV's models. Add '#fisheye' or '#radtan' to "
            "the file's name, or in YAML the line 'distortion_model: fisheye' or 'distortion_model: radtan'."
        )
    return "radtan"


def _without_skew(values: Array) -> Array:
    if len(values) == 9 and np.allclose(values[[3, 6, 7, 8]], [0, 0, 0, 1]):
        fx, skew, cx, _, fy, cy = values[:6].tolist()
        if abs(skew * cy) > _MAX_SKEW_PIXELS * abs(fy):
            raise InputError(
                f"The camera matrix has a skew of {skew:g}, which moves the image's edge by over a pixel and is not "
                "supported. Calibrate with skew fixed at 0."
            )
        return np.array([fx, fy, cx, cy])
    if len(values) != 4:
        raise InputError("The intrinsics are neither fx, fy, cx, cy nor a 3x3 camera matrix by rows. Correct them.")
    return values


def _sides(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = numbers(size, "resolution")
    if len(sides) != 2 or not np.isfinite(sides).all() or (sides != np.floor(sides)).any():
        raise InputError("The resolution is not two whole numbers. Give the width and the height.")
    return int(sides[0]), int(sides[1])
