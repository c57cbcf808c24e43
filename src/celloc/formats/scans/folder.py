"""A folder with one point cloud for each scan."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.choosing import candidates
from celloc.formats.detect import bag_paths
from celloc.formats.parts import MICROSECONDS_IN, Address, only, reading
from celloc.formats.points import Records
from celloc.formats.scans.scan import Scan, Scans
from celloc.formats.times import microseconds

# In order of preference: a folder of clouds often has notes or times in text files beside them.
_SUFFIXES = [(".pcd", ".ply", ".las", ".laz", ".bin", ".npy", ".xyz"), (".txt", ".csv")]
_SMALLEST_WHOLE_TIME = 10**7
# From a LiDAR's fastest rate to keyframes; less than a factor of a thousand, so that one unit fits.
_STEP_US = (9_000, 9_000_000)
_KITTI_TIMES = ("times.txt", "timestamps.txt")


class ScanFolder(Scans):
    def __init__(self, address: Address) -> None:
        self.path = address.path
        self.files = _scan_files(self.path)
        self._numbers = [_number(file) or Decimal(0) for file in self.files]
        if len(set(self._numbers)) < len(self.files):
            raise InputError("Two scans end in the same number. Keep one file for each scan.")
        self._unit = address.unit
        named_by_time = self._unit or any(number % 1 or number >= _SMALLEST_WHOLE_TIME for number in self._numbers)
        self.t_us = min(self.possible_times(), key=_unlike_a_lidars_rate) if named_by_time else None

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Scan:
        file = self.files[index]
        with reading(file):
            part = only(candidates(Address(file), "map"), file)
            runs = list(part.records() if part.records else map(_as_records, part.load()))
            runs = runs or [_as_records(np.empty((0, 3)))]
            records = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
            return Scan.measured(records, 0 if self.t_us is None else int(self.t_us[index]))

    def possible_times(self) -> list[Array]:
        """The files' numbers as microseconds, in each unit that they could be in."""
        scales = [MICROSECONDS_IN[self._unit]] if self._unit else MICROSECONDS_IN.values()
        readings = [[round(number * Decimal(str(scale))) for number in self._numbers] for scale in scales]
        if not (fitting := [np.array(times) for times in readings if times[-1] < np.iinfo(np.int64).max]):
            raise InputError("The numbers in the scans' names are too large to be times. Rename the scans.")
        return fitting

    def listed_times(self) -> Array | None:
        """The times of numbered scans, where a file in or beside the folder lists them, as KITTI's do."""
        for folder in (self.path, self.path.resolve().parent):
            for file in filter(Path.is_file, (folder / name for name in _KITTI_TIMES)):
                with reading(file):
                    t_us = _listed_times(file)
                rows = np.arange(len(self)) if len(t_us) == len(self) else np.array(self._numbers, np.int64)
                if rows[-1] < len(t_us) and (np.diff(t_us[rows]) > 0).all():
                    return t_us[rows]
        return None


def is_scan_folder(folder: Path) -> bool:
    """Whether it is a folder, and not one of a bag's files. A bag may lie among the scans that were taken from it."""
    suffixes = [file.suffix.lower() for file in folder.iterdir()] if folder.is_dir() else []
    bags = len(bag_paths(folder)) if folder.is_dir() else 0
    clouds = sum(suffix in _SUFFIXES[0] for suffix in suffixes)
    return folder.is_dir() and (not bags or (clouds > bags + 1 and not (folder / "metadata.yaml").exists()))


def _scan_files(folder: Path) -> list[Path]:
    """In the order of the numbers in their names, so that scan_10 follows scan_9."""
    for suffixes in _SUFFIXES:
        files = [file for file in folder.iterdir() if file.suffix.lower() in suffixes and file.name[0] != "."]
        if scans := [file for file in files if _number(file) is not None]:
            return sorted(scans, key=lambda file: (_number(file), file.name))
    raise InputError("No scans are here. Give a bag, or a folder of point clouds with a number or time in each name.")


def _as_records(points: Array) -> Records:
    return dict(zip(("x", "y", "z", "intensity"), points.T, strict=False))


def _number(file: Path) -> Decimal | None:
    """The last number in a file's name. Seconds and nanoseconds may be joined by an underscore."""
    found = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<!\d)(\d{10})_(\d{9})(?!\d)", r"\1.\2", file.stem))
    return Decimal(found[-1]) if found else None


def _unlike_a_lidars_rate(t_us: Array) -> bool:
    return len(t_us) > 1 and not _STEP_US[0] <= np.median(np.diff(t_us)) < _STEP_US[1]


def _listed_times(file: Path) -> Array:
    """Seconds, or dates and times of day. Empty for any other text."""
    lines = [line.strip() for line in file.read_text("utf-8-sig", errors="replace").splitlines() if line.strip()]
    try:
        if lines and ":" in lines[0]:
            return np.array(lines, "datetime64[us]").astype(np.int64)
        return microseconds(np.array(lines, np.float64), "s")
    except ValueError:
        return np.empty(0, np.int64)
