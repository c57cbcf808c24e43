"""A run's own `frames.csv`, of which only the trusted rows are poses."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from celloc.errors import InputError
from celloc.formats.parts import Address, Kind, Part, decoding
from celloc.formats.poses.checked import from_quaternions, trajectory_from
from celloc.formats.times import microseconds
from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Status

_COLUMNS = ("time", "tx", "ty", "tz", "qx", "qy", "qz", "qw")


def parts(address: Address, kind: Kind | None) -> list[Part]:
    return [Part("poses", "frames.csv, trusted rows", lambda: _trusted_poses(address.path))]


def _trusted_poses(path: Path) -> Trajectory:
    trusted = []
    untrusted_times = []
    lines = path.read_text("utf-8-sig", errors="replace").lower().splitlines()
    with decoding("frames.csv"):
        header = next(index for index, line in enumerate(lines) if "status" in line and "qw" in line)
        rows = csv.reader(lines[header:], delimiter=max(",;\t|", key=lines[header].count), skipinitialspace=True)
        names = [name.strip() for name in next(rows)]
        for cells in rows:
            row = dict(zip(names, map(str.strip, cells), strict=False))
            if row.get("status") == "ok":
                trusted.append([_number(row, name) for name in _COLUMNS])
            elif row.get("status") in get_args(Status):
                untrusted_times.append(_number(row, "time"))
            elif row.get("status") and re.search(r"\d", row.get("time", "")):
                raise InputError(f"The status {row['status'][:40]!r} is none that celloc writes. Correct it.")
    if not trusted:
        raise InputError("None of its rows has the status ok, so it holds no trusted pose. Give other poses.")
    values = np.array(trusted)
    poses = trajectory_from(microseconds(values[:, 0], "s"), from_quaternions(values[:, 1:4], values[:, 4:]))
    # Nothing is interpolated across a row that is not trusted.
    rows_before = np.searchsorted(np.sort(microseconds(np.array(untrusted_times), "s")), poses.t_us)
    assert poses.gaps is not None
    return replace(poses, gaps=poses.gaps | (np.diff(rows_before) > 0))


def _number(row: dict[str, str], name: str) -> float:
    cell = row.get(name, "")
    try:
        # A spreadsheet may have saved it with a decimal comma.
        return float(cell.replace(",", "."))
    except ValueError:
        raise InputError(f"A row has {cell[:40]!r} for {name}, which is not a number. Correct it.") from None
