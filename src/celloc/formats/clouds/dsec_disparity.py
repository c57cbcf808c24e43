"""DSEC's disparity images, as points in front of the rectified left event camera."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.calibration.documents import load_document
from celloc.formats.calibration.sections import numbers
from celloc.formats.parts import COPY_AGAIN, decoding, reading
from celloc.geometry.poses import checked_pose, make_pose

_STEPS_PER_PIXEL = 256


class Rectification(NamedTuple):
    T_rectified_camera: Array
    disparity_to_depth: Array
    """OpenCV's 4x4 Q."""


def read_rectification(cam_to_cam: Path) -> Rectification:
    with reading(cam_to_cam):
        document = load_document(cam_to_cam)
        try:
            rotation = numbers(document["extrinsics"]["R_rect0"], "rectification").reshape(3, 3)
            q = numbers(document["disparity_to_depth"]["cams_03"], "disparity-to-depth matrix").reshape(4, 4)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"It needs extrinsics.R_rect0 and disparity_to_depth.cams_03. {COPY_AGAIN}") from error
        return Rectification(checked_pose(make_pose(rotation, np.zeros(3)), "R_rect0"), q)


def read_disparity_times(path: Path) -> Array:
    """Microseconds. They already hold the events' `t_offset`."""
    with reading(path), decoding("timestamps"):
        return np.array(path.read_text("utf-8-sig").split(), np.int64)


def read_disparity_points(path: Path, disparity_to_depth: Array) -> Array:
    with reading(path), decoding("PNG"):
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        if image is None or image.dtype != np.uint16 or image.ndim != 2:
            raise InputError(f"It is not a whole 16-bit grey PNG. {COPY_AGAIN}")
    rows, columns = np.nonzero(image)
    scaled = disparity_to_depth @ [columns, rows, image[rows, columns] / _STEPS_PER_PIXEL, np.ones(len(rows))]
    return (scaled[:3] / scaled[3]).T
