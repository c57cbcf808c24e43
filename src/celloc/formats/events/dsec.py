"""Writing events in the HDF5 layout of DSEC."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.files import replacing
from celloc.formats.parts import FileName

_CHUNK_ROWS = 1 << 16
# DSEC's own times are uint32, which ends after 71 minutes; readers of the layout take either.
_COLUMNS = {"events/t": "i8", "events/x": "u2", "events/y": "u2", "events/p": "u1", "ms_to_idx": "u8"}


class _DeferringFile(io.FileIO):
    """Keeps a failed write from HDF5, which would crash the process as it closed the file."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data)
        try:
            while remaining:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self._error = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return self.tell() if self._error else super().truncate(size)

    def raise_deferred(self) -> None:
        if self._error:
            raise self._error

    def __exit__(self, *_: object) -> None:
        self.close()
        self.raise_deferred()


def write_events(path: FileName, packets: Iterable[Events], size: tuple[int, int] | None = None) -> None:
    """Write packets that follow one another in time, holding only one in memory. `size` is width and height."""
    blosc = hdf5plugin.Blosc(cname="zstd", clevel=1, shuffle=hdf5plugin.Blosc.SHUFFLE)
    with replacing(Path(path)) as partial, _DeferringFile(partial, "w+") as disk, h5py.File(disk, "w") as file:
        t, x, y, p, index = (
            file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(_CHUNK_ROWS,), **blosc)
            for name, dtype in _COLUMNS.items()
        )
        offset_us = 0
        latest_us = 0
        for packet in map(Events.in_order, filter(len, packets)):
            if not len(t):
                offset_us = latest_us = int(packet.t_us[0])
            if packet.t_us[0] < latest_us:
                raise InputError(f"{path}: A packet starts before the last one ended. Give them in order of time.")
            latest_us = int(packet.t_us[-1])
            times = packet.t_us - offset_us
            _append(index, len(t) + np.searchsorted(times, 1000 * np.arange(len(index), times[-1] // 1000 + 1)))
            for column, values in ((t, times), (x, packet.x), (y, packet.y), (p, packet.on.view(np.uint8))):
                _append(column, values)
            disk.raise_deferred()
        _append(index, np.array([len(t)]))
        file["t_offset"] = np.int64(offset_us)
        if size:
            file.attrs["width"], file.attrs["height"] = size


def _append(column: h5py.Dataset, values: Array) -> None:
    start = len(column)
    column.resize((start + len(values),))
    column[start:] = values
