"""A camera as a file gives it, which may be without the sensor's size."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.geometry.camera import Camera, Lens

_LENSES: dict[str, Lens] = {
    "none": "pinhole",
    "pinhole": "pinhole",
    "radtan": "radtan",
    "radial_tangential": "radtan",
    "plumb_bob": "radtan",
    "rational_polynomial": "radtan",
    "equidistant": "equidistant",
    "equi": "equidistant",
    "fisheye": "equidistant",
    "kannala_brandt": "equidistant",
}
_RECALIBRATE = "Calibrate it as a pinhole camera with radtan (plumb_bob) or equidistant (fisheye) distortion."


@dataclass(frozen=True)
class Intrinsics:
    """`optics` is a camera whose width and height mean nothing; `size` holds them, if the file does."""

    optics: Camera
    size: tuple[int, int] | None

    @classmethod
    def of(cls, intrinsics: Any, model: Any, distortion: Any, size: Any) -> "Intrinsics":
        """`intrinsics` is fx, fy, cx, cy or a 3x3 matrix."""
        values, coefficients = numbers(intrinsics, "intrinsics"), numbers(distortion, "distortion coefficients")
        if len(values) == 9 and np.allclose(values[[3, 6, 7, 8]], [0, 0, 0, 1]):
            if abs(values[1]) > 1e-3 * abs(values[0]):
                raise InputError("The camera matrix has skew, which is not supported. Calibrate with skew fixed at 0.")
            values = values[[0, 4, 2, 5]]
        if len(values) != 4:
            raise InputError("The intrinsics are neither fx, fy, cx, cy nor a 3x3 camera matrix by rows. Correct them.")
        lens = _LENSES.get(str(model or "radtan").strip().lower().replace("-", "_"))
        if lens is None:
            raise InputError(f"The lens model {model!r} is unknown. {_RECALIBRATE}")
        if lens != "equidistant" and not coefficients.any() and (lens == "pinhole" or not len(coefficients)):
            lens, coefficients = "pinhole", coefficients[:0]
        # Some tools pad the coefficients with zeros, to ROS's five or OpenCV's fourteen.
        most = 4 if lens == "equidistant" else 8
        coefficients = coefficients if coefficients[most:].any() else coefficients[:most]
        fx, fy, cx, cy = values.tolist()
        calibration = cls(Camera(1, 1, fx, fy, cx, cy, lens, tuple(coefficients)), None)
        if size is None:
            return calibration
        sides = numbers(size, "resolution")
        if len(sides) != 2 or not np.isfinite(sides).all() or (sides != np.floor(sides)).any():
            raise InputError("The resolution is not two whole numbers. Give the width and the height.")
        camera = calibration.camera((int(sides[0]), int(sides[1])))
        return cls(camera, (camera.width, camera.height))

    @classmethod
    def from_kalibr(cls, entry: Mapping[str, Any]) -> "Intrinsics":
        """From the keys that Kalibr, DSEC and M3ED share."""
        if str(entry.get("camera_model", "pinhole")).strip().lower() != "pinhole":
            raise InputError(f"The camera model {entry['camera_model']!r} is not supported. {_RECALIBRATE}")
        model, distortion = (
            entry.get("distortion_model"),
            entry.get("distortion_coeffs", entry.get("distortion_coefficients")),
        )
        if model not in (None, "none") and distortion is None:
            raise InputError("The camera has a distortion_model but no distortion_coeffs. Add them.")
        intrinsics = entry.get("intrinsics", entry.get("camera_matrix"))
        if distortion is not None and not model:
            raise InputError("The camera has distortion_coeffs but no distortion_model. Add radtan or equidistant.")
        return cls.of(intrinsics, model, distortion, entry.get("resolution"))

    def camera(self, size: tuple[int, int]) -> Camera:
        return replace(self.optics, width=size[0], height=size[1])


def from_camera_info(message: Any, topic: str) -> Intrinsics:
    """From a `sensor_msgs/CameraInfo` of ROS 1 or ROS 2, with its binning and its region of interest applied."""
    matrix, distortion = (message.K, message.D) if hasattr(message, "K") else (message.k, message.d)
    if not matrix[0]:
        raise never_calibrated(topic)
    camera = Intrinsics.of(matrix, message.distortion_model, distortion, (message.width, message.height)).optics
    if is_inivations_placeholder(camera):
        raise never_calibrated(topic)
    region = message.roi
    if region.width and region.height:
        camera = camera.cropped(region.x_offset, region.y_offset, region.width, region.height)
    if message.binning_x > 1 or message.binning_y > 1:
        camera = camera.resized(camera.width // max(message.binning_x, 1), camera.height // max(message.binning_y, 1))
    return Intrinsics(camera, (camera.width, camera.height))


def is_inivations_placeholder(camera: Camera) -> bool:
    """What its drivers publish, and save, in place of a calibration."""
    made_up = [camera.width, camera.width, camera.width / 2, camera.height / 2]
    return camera.intrinsics.tolist() == made_up and not any(camera.distortion)


def never_calibrated(source: str) -> InputError:
    return InputError(
        f"{source} holds only the placeholder of a camera that was never calibrated. Give a calibration file "
        "(--camera); for a simulated camera with just these values, write them as a Kalibr file."
    )


def numbers(values: Any, what: str) -> Array:
    """A flat array from nested lists, or from a matrix in the style of ROS and OpenCV."""
    values = values.get("data") if isinstance(values, Mapping) else values
    try:
        return np.asarray([] if values is None else values, np.float64).ravel()
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"The {what} must be a list of numbers. Correct the file.") from None
