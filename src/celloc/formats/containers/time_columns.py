"""Where a table of poses or IMU samples has its times."""

from dataclasses import dataclass

from celloc.arrays import Array
from celloc.formats.containers.table import TextTable
from celloc.formats.times import TIME_NAME, microseconds, unit_in_name

_PREFIX = r"([\w./]*[._/])?"
_WHOLE_SECONDS = f"{_PREFIX}(secs?|seconds)"
_FRACTIONS = {"ns": f"{_PREFIX}(nsecs?|nanosecs?|nanoseconds)", "us": f"{_PREFIX}(usecs?|microsecs?|microseconds)"}


@dataclass(frozen=True)
class TimeColumns:
    """`unit` is None where the table does not state it. ROS splits a time into whole seconds and a `fraction`."""

    column: int
    unit: str | None = None
    fraction: tuple[int, str] | None = None

    @classmethod
    def of(cls, table: TextTable) -> "TimeColumns":
        """A message's own stamp goes before the time at which it arrived, which ROS's tools put first."""
        seconds = table.column(_WHOLE_SECONDS)
        for unit, name in _FRACTIONS.items():
            if seconds is not None and (fraction := table.column(name)) is not None:
                return cls(seconds, "s", (fraction, unit))
        stamp = table.column(f"{_PREFIX}header[._/]stamp")
        if stamp is not None and table.first_rows[:, stamp].any():
            return cls(stamp, "ns" if table.names[stamp].startswith("field.") else None)
        column = table.column(f"_*{TIME_NAME}")
        if column is None:
            column = table.column(f"{_PREFIX}(time|time_?stamp|stamp|secs?|seconds)(_[mun]?s)?") or 0
        if any(name.startswith("field.") for name in table.names):
            return cls(column, "ns")
        return cls(column, unit_in_name(table.names[column]) if table.names else None)

    def microseconds(self, rows: Array, unit: str) -> Array:
        if self.fraction is None:
            return microseconds(rows[:, self.column], unit)
        column, fraction_unit = self.fraction
        return microseconds(rows[:, self.column], "s") + microseconds(rows[:, column], fraction_unit)
