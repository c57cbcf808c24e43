"""A frame as a row of frames.csv, and as lines of the pose files."""

import csv
import io
from collections.abc import Iterable

import numpy as np

from celloc.arrays import Array
from celloc.formats.poses.tum import tum_header, tum_row
from celloc.formats.times import seconds_text
from celloc.geometry.poses import invert
from celloc.report.results import Frame

POSES = "poses.tum"
BODY = "body.tum"
FRAMES = "frames.csv"
_UPPER = np.triu_indices(6)
_POSE = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]
_UNCERTAINTY = ["sigma_m", "sigma_deg", *(f"cov_{row}{column}" for row, column in zip(*_UPPER, strict=True))]
_VELOCITY = ["vx", "vy", "vz", "wx", "wy", "wz"]
_ERRORS = ["error_m", "error_deg"]
COLUMNS = ["time", "status", "reason", *_POSE, *_UNCERTAINTY, "solve_ms", "read_ms"]
COLUMNS += [*_VELOCITY, "probability", "since_confirmed_s"]


class RowFormat:
    """Its methods give text by the name of the file that gets it."""

    def __init__(self, T_body_camera: Array | None, with_errors: bool) -> None:
        self._T_camera_body = None if T_body_camera is None else invert(T_body_camera)
        self._columns = COLUMNS + _ERRORS if with_errors else COLUMNS

    def headers(self) -> dict[str, str]:
        headers = {FRAMES: _csv_line(self._columns), POSES: tum_header()}
        return headers if self._T_camera_body is None else headers | {BODY: tum_header("body")}

    def rows(self, frame: Frame, errors: Array | None = None) -> dict[str, str]:
        """Only a trusted pose goes to the pose files."""
        estimate = frame.estimate
        pose = estimate.T_map_camera
        lines = {}
        cells = {"time": seconds_text(estimate.t_us), "status": estimate.status, "reason": estimate.reason}
        cells |= {"solve_ms": f"{estimate.solve_ms:.1f}", "read_ms": f"{frame.read_ms:.1f}"}
        cells |= _cells(["probability", "since_confirmed_s"], [estimate.probability, estimate.since_confirmed_s])
        if pose is not None and estimate.covariance is not None:
            line = tum_row(estimate.t_us, pose)
            cells |= zip(_POSE, line.split()[1:], strict=True)
            cells |= _cells(_UNCERTAINTY, [estimate.sigma_m, estimate.sigma_deg, *estimate.covariance[_UPPER].tolist()])
            if estimate.trusted:
                lines[POSES] = line
            if estimate.trusted and self._T_camera_body is not None:
                lines[BODY] = tum_row(estimate.t_us, pose @ self._T_camera_body)
        if estimate.velocity is not None:
            cells |= _cells(_VELOCITY, estimate.velocity.tolist())
        if errors is not None and np.isfinite(errors).all():
            cells |= _cells(_ERRORS, errors.tolist())
        return {FRAMES: _csv_line(cells.get(name, "") for name in self._columns), **lines}


def _cells(names: list[str], values: Iterable[float | None]) -> dict[str, str]:
    return {name: f"{value:.9g}" for name, value in zip(names, values, strict=True) if value is not None}


def _csv_line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(cells)
    return line.getvalue()
