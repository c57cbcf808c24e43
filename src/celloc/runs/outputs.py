"""A run's folder. Rows reach the disk as they are made, and earlier results stay until new ones are complete."""

import csv
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.files import replacing
from celloc.formats.parts import Address
from celloc.formats.poses.tum import tum_header, tum_row
from celloc.formats.times import seconds_text
from celloc.geometry.poses import invert
from celloc.localizer import Estimate
from celloc.runs.settings import CommonSettings

POSES, BODY, FRAMES, REPORT, RECORD = RESULTS = "poses.tum", "body.tum", "frames.csv", "report.html", "run.json"
_UPPER = np.triu_indices(6)
_POSE_COLUMNS = ["tx", "ty", "tz", "qx", "qy", "qz", "qw", "sigma_m", "sigma_deg"]
_POSE_COLUMNS += [f"cov_{row}{column}" for row, column in zip(*_UPPER, strict=True)]
COLUMNS = ["time", "status", "reason", *_POSE_COLUMNS, "solve_ms", "read_ms"]


def check_out(settings: CommonSettings) -> Path:
    """The folder for the results, which must not take the place of an input."""
    out = Path(settings.out).expanduser()
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file. Give a folder for --out.")
    earlier = [out / name for name in RESULTS if (out / name).exists()]
    for flag, given in asdict(settings).items():
        if flag in ("out", "device") or not isinstance(given, str | os.PathLike):
            continue
        path = Address.parse(given).path
        if path.exists() and any(map(path.samefile, earlier)):
            raise InputError(f"{path}: this run would replace its own --{flag}. Give another folder for --out.")
    return out


class Outputs:
    """Use it through `writing`. `record` becomes run.json."""

    def __init__(self, folder: Path, record: dict[str, Any], T_body_camera: Array | None, stack: ExitStack) -> None:
        self.folder, self.record, self.rows, self._stack = folder, record, 0, stack
        self._frames = csv.writer(self._open(FRAMES), lineterminator="\n")
        self._frames.writerow(COLUMNS)
        self._trajectories = [(self._open(POSES, tum_header()), np.eye(4))]
        if T_body_camera is not None:
            self._trajectories.append((self._open(BODY, tum_header("body")), invert(T_body_camera)))

    def add(self, estimate: Estimate, read_ms: float) -> None:
        pose, covariance = estimate.T_map_camera, estimate.covariance
        cells = [""] * len(_POSE_COLUMNS)
        if pose is not None and covariance is not None:
            spread = (estimate.sigma_m, estimate.sigma_deg, *covariance[_UPPER])
            cells = [*tum_row(estimate.t_us, pose).split()[1:], *(f"{value:.9g}" for value in spread)]
        timings = (f"{ms:.1f}" for ms in (estimate.solve_ms, read_ms))
        self.rows += 1
        self._frames.writerow([seconds_text(estimate.t_us), estimate.status, estimate.reason, *cells, *timings])
        if estimate.trusted and pose is not None:
            for file, T_camera_frame in self._trajectories:
                file.write(tum_row(estimate.t_us, pose @ T_camera_frame))

    def save_record(self, state: str) -> None:
        with replacing(self.folder / RECORD) as partial:
            partial.write_text(json.dumps({"state": state, **self.record}, indent=2, default=os.fspath) + "\n")

    def _open(self, name: str, header: str = "") -> TextIO:
        file = self._stack.enter_context((self.folder / name).open("x", buffering=1, encoding="utf-8", newline=""))
        file.write(header)
        return file


@contextmanager
def writing(out: Path, record: dict[str, Any], T_body_camera: Array | None) -> Iterator[Outputs]:
    """Write into `out` or, if it holds results, into a folder inside it whose files replace them at the end."""
    out.mkdir(parents=True, exist_ok=True)
    folder = _new_folder(out) if any(os.path.lexists(out / name) for name in RESULTS) else out
    with ExitStack() as stack:
        outputs = Outputs(folder, record, T_body_camera, stack)
        try:
            outputs.save_record("unfinished")
            yield outputs
            outputs.save_record("finished")
        except BaseException as error:
            stack.close()
            with suppress(OSError):
                _abandon(outputs, out, error)
            raise
    if folder != out:
        _move_results(folder, out)


def _new_folder(out: Path) -> Path:
    for number in count(1):
        with suppress(FileExistsError):
            (folder := out / f"unfinished-{number}").mkdir()
            break
    return folder


def _abandon(outputs: Outputs, out: Path, error: BaseException) -> None:
    folder = outputs.folder
    if outputs.rows:
        untouched = f" The results in {out} itself are an earlier run's." if folder != out else ""
        error.add_note(f"The rows made so far ({outputs.rows}) are in {folder}.{untouched}")
        outputs.save_record("interrupted" if isinstance(error, KeyboardInterrupt) else "failed")
        return
    for name in RESULTS:
        (folder / name).unlink(missing_ok=True)
    if folder != out:
        folder.rmdir()


def _move_results(folder: Path, out: Path) -> None:
    """run.json goes first and comes back last, so that it never vouches for a mixture of two runs."""
    for name in reversed(RESULTS):
        (out / name).unlink(missing_ok=True)
    for name in RESULTS:
        if (folder / name).exists():
            (folder / name).replace(out / name)
    with suppress(OSError):
        folder.rmdir()
