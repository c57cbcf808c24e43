"""One sweep of a LiDAR, and a drive's worth of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.formats.parts import MICROSECONDS_IN
from celloc.formats.points import Records, points_from

# Ouster's, Velodyne's, that of Hesai, RoboSense and Livox, and those of other drivers.
_TIME_FIELDS = ("t", "time", "timestamp", "offset_time", "time_stamp", "timestamps", "time_offset", "stamps")
# The units are a thousand apart, so at most one of them gives a sweep a length in this range.
_SWEEP_SECONDS = (0.001, 1.0)
_STRAY_PERCENT = 1
_TIME_SAMPLES = 5000


@dataclass(frozen=True, eq=False)
class Scan:
    points: Array
    """(N, 3) and finite, each in the LiDAR's frame at its own time."""
    intensity: Array | None = None
    offsets_s: Array | None = None
    """Each point's time, from the scan's stamp."""

    @classmethod
    def measured(cls, records: Records, stamp_us: int) -> "Scan":
        """From a driver's fields. Pulses with no echo, which drivers write as NaN or as zeros, are left out."""
        columns = next(points_from([records]))
        with np.errstate(invalid="ignore", over="ignore"):
            squares = np.einsum("ni,ni->n", columns[:, :3], columns[:, :3])
        echoed = np.flatnonzero((squares > 0) & (squares < np.inf))
        times = next((records[name] for name in _TIME_FIELDS if name in records), None)
        offsets_s = None if times is None else _offsets(times[echoed], stamp_us)
        intensity = np.nan_to_num(columns[echoed, 3], posinf=0, neginf=0) if columns.shape[1] > 3 else None
        scan = cls(columns[echoed, :3], intensity, offsets_s)
        return scan if offsets_s is None else scan.where(np.isfinite(offsets_s))

    def where(self, wanted: Array) -> "Scan":
        if wanted.all():
            return self
        intensity = None if self.intensity is None else self.intensity[wanted]
        offsets_s = None if self.offsets_s is None else self.offsets_s[wanted]
        return Scan(self.points[wanted], intensity, offsets_s)

    def within(self, nearest: float, farthest: float) -> "Scan":
        squares = np.einsum("ni,ni->n", self.points, self.points)
        return self.where((nearest**2 < squares) & (squares < farthest**2))


class Scans(ABC):
    """Scans in order of time, each read when it is asked for."""

    path: Path
    t_us: Array | None
    """Their stamps, or None where they are only numbered."""
    files: Sequence[Path] = ()
    """Those of a folder."""
    frame = ""
    """The LiDAR's frame in a bag."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Scan: ...

    def __iter__(self) -> Iterator[Scan]:
        return map(self.__getitem__, range(len(self)))


def _offsets(times: Array, stamp_us: int) -> Array | None:
    """Seconds from the stamp, and NaN for a stray time. None if the driver left the field unfilled.

    Drivers count in any unit, and from the stamp or from an epoch; a field's name does not say which.
    """
    times = times.astype(np.float64)
    sample = times[:: len(times) // _TIME_SAMPLES + 1]
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return None
    early, late = np.percentile(sample, [_STRAY_PERCENT, 100 - _STRAY_PERCENT])
    shortest, longest = _SWEEP_SECONDS
    units_s = [scale / 1e6 for scale in MICROSECONDS_IN.values() if shortest < (late - early) * scale / 1e6 <= longest]
    if not units_s:
        return None
    middle = (early + late) / 2
    from_middle_s = (times - middle) * units_s[0]
    from_middle_s[~(np.abs(from_middle_s) < (late - early) * units_s[0])] = np.nan
    # The middle of the sweep from the stamp, were the times counted from the stamp, or from the stamp's own epoch.
    readings_s = (middle * units_s[0], middle * units_s[0] - stamp_us / 1e6)
    middle_s = min(readings_s, key=abs)
    if abs(middle_s) > longest:
        # They are on the LiDAR's own clock. Such drivers stamp the first point.
        middle_s = -np.nanmin(from_middle_s)
    return from_middle_s + middle_s
