"""A run's own `frames.csv`, of which only the trusted rows are poses."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from celloc.errors import InputError
from celloc.formats.parts import Address, Kind, Part, decoding
from celloc.formats.poses.checked import from_quaternions, trajectory_from
from celloc.formats.times import microseconds
from celloc.geometry.trajectory import Trajectory

_COLUMNS = ("time", "tx", "ty", "tz", "qx", "qy", "qz", "qw")


def parts(address: Address, kind: Kind | None) -> list[Part]:
    return [Part("poses", "frames.csv, trusted rows", lambda: _trusted_poses(address.path))]


def _trusted_poses(path: Path) -> Trajectory:
    trusted, untrusted_times = [], []
    lines = path.read_text("utf-8-sig", errors="replace").lower().splitlines()
    header = next(index for index, line in enumerate(lines) if "status" in line and "time" in line)
    delimiter = max(",;\t|", key=lines[header].count)
    with decoding("frames.csv"):
        rows = csv.DictReader(lines[header:], delimiter=delimiter, restval="", skipinitialspace=True)
        for row in rows:
            if row["status"].strip() == "ok":
                trusted.append([_number(row[name]) for name in _COLUMNS])
            elif row["status"].strip():
                untrusted_times.append(_number(row["time"]))
    if not trusted:
        raise InputError("None of its rows has the status ok, so it holds no trusted pose. Give other poses.")
    values = np.array(trusted)
    poses = trajectory_from(microseconds(values[:, 0], "s"), from_quaternions(values[:, 1:4], values[:, 4:]))
    # Nothing is interpolated across a row that is not trusted.
    rows_before = np.searchsorted(np.sort(microseconds(np.array(untrusted_times), "s")), poses.t_us)
    assert poses.gaps is not None
    return replace(poses, gaps=poses.gaps | (np.diff(rows_before) > 0))


def _number(cell: str) -> float:
    """A spreadsheet may have saved it with a decimal comma."""
    return float(cell.replace(",", "."))
