"""Events in a file, read lazily: by bisection where rows can be addressed, and by blocks where they cannot."""

import bisect
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US, Events
from celloc.events.source import EventSource
from celloc.formats.parts import reading

MAX_WINDOW_EVENTS = 200_000_000
# Real sensors deliver events a little out of order.
DISORDER_US = 10_000
_PAGE_ROWS = 1 << 15
_BLOCK_ROWS = 1 << 21
NO_EVENTS = "It holds no events. Check that the camera was recording."


class EventRecording(EventSource):
    """`name` is the topic or group that the events come from, in a file that can hold several streams."""

    path: Path
    name: str = ""
    time_shift_us: int = 0
    """What the maker's own tools subtract from these times, so that users' poses may be on that clock."""

    @cached_property
    def _known_span(self) -> tuple[int, int]:
        with reading(self.path):
            return self._span()

    @property
    def span_us(self) -> tuple[int, int]:
        return self._known_span

    def between(self, start_us: int, end_us: int) -> Events:
        with reading(self.path):
            pieces, count = [], 0
            for block in self._blocks(int(start_us), int(end_us)):
                pieces.append(block.in_order().between(start_us, end_us))
                if (count := count + len(pieces[-1])) > MAX_WINDOW_EVENTS:
                    raise InputError(
                        f"More than {MAX_WINDOW_EVENTS:,} events lie in the {(end_us - start_us) / 1e6:g} s asked for. "
                        "Check the unit of their times, or read them with packets()."
                    )
            return pieces[0] if len(pieces) == 1 else Events.concatenate(pieces, int(end_us)).in_order()

    def packets(self, start_us: int | None = None) -> Iterator[Events]:
        """Of a silence only the first window is given, so that one stray time cannot cost hours."""
        first, last = self.span_us
        start = first if start_us is None else max(first, start_us)
        while start <= last:
            yield (packet := self.between(start, start + WINDOW_US))
            start += WINDOW_US
            if not len(packet):
                start += (self._next_event_us(start) - start) // WINDOW_US * WINDOW_US

    def _next_event_us(self, start_us: int) -> int:
        last = self.span_us[1]
        with reading(self.path):
            later = (block.t_us[block.t_us >= start_us] for block in self._blocks(start_us, last + 1))
            return next((int(times.min()) for times in later if len(times)), max(last + WINDOW_US, start_us))

    def blocks(self) -> Iterator[Events]:
        """Every event once, in the file's own order, a bounded number at a time."""
        with reading(self.path):
            yield from self._blocks(self.span_us[0], self.span_us[1] + 1)

    @abstractmethod
    def _span(self) -> tuple[int, int]: ...

    @abstractmethod
    def _blocks(self, start_us: int, end_us: int) -> Iterator[Events]:
        """Blocks that together hold at least the events in [start, end)."""


class BlockRecording(EventRecording):
    """Blocks that can be decoded one by one, given the (N, 2) times of each one's first and last event."""

    def __init__(self, path: Path, spans: Array, decode: Callable[[int], Events], size: tuple[int, int] | None) -> None:
        self.size = size
        self.path, self._spans, self._decode = path, spans.reshape(-1, 2), lru_cache(maxsize=4)(decode)
        self._filled = self._spans[:, 0] <= self._spans[:, 1]
        if not self._filled.any():
            raise InputError(NO_EVENTS)

    def _span(self) -> tuple[int, int]:
        return int(self._spans[self._filled].min()), int(self._spans[self._filled].max())

    def _blocks(self, start_us: int, end_us: int) -> Iterator[Events]:
        wanted = self._filled & (self._spans[:, 0] < end_us) & (self._spans[:, 1] >= start_us)
        return map(self._decode, np.flatnonzero(wanted).tolist())


class RowRecording(EventRecording):
    """`count` rows in order of time, of which `rows(slice)` reads any run, and `times(slice)` only the times."""

    def __init__(
        self,
        path: Path,
        count: int,
        rows: Callable[[slice], Events],
        times: Callable[[slice], Array] | None = None,
        size: tuple[int, int] | None = None,
    ) -> None:
        if not count:
            raise InputError(NO_EVENTS)
        self.path, self.size, self._count, self._rows = path, size, count, rows
        self._times = times or (lambda run: rows(run).t_us)
        self._pages = range(0, count, _PAGE_ROWS)
        self._page_span = lru_cache(maxsize=1 << 16)(self._read_page_span)
        _check_order(np.array([self._page_span(row) for row in self._pages[:: len(self._pages) // 32 + 1]]).ravel())

    def _read_page_span(self, row: int) -> tuple[int, int]:
        times = self._times(slice(row, min(row + _PAGE_ROWS, self._count)))
        if len(self._pages) > 1:
            _check_order(times)
        return span_of(times)

    def _span(self) -> tuple[int, int]:
        ends = [time for row in (*self._pages[:2], *self._pages[-2:]) for time in self._page_span(row)]
        _check_order(np.array([ends[0], ends[-1]]))
        return min(ends), max(ends)

    def _blocks(self, start_us: int, end_us: int) -> Iterator[Events]:
        first = bisect.bisect_left(self._pages, start_us - DISORDER_US, key=lambda row: self._page_span(row)[1])
        last = bisect.bisect_left(self._pages, end_us + DISORDER_US, first, key=lambda row: self._page_span(row)[0])
        while first < last and self._page_span(self._pages[first])[1] < start_us:
            first += 1
        while first < last and self._page_span(self._pages[last - 1])[0] >= end_us:
            last -= 1
        stop = min(last * _PAGE_ROWS, self._count)
        for row in range(first * _PAGE_ROWS, stop, _BLOCK_ROWS):
            block = self._rows(slice(row, min(row + _BLOCK_ROWS, stop)))
            if len(self._pages) > 1:
                _check_order(block.t_us)
            yield block


def span_of(t_us: Array) -> tuple[int, int]:
    """The earliest and the latest time; backwards if there are none."""
    return (int(t_us.min()), int(t_us.max())) if len(t_us) else (0, -1)


def _check_order(t_us: Array) -> None:
    if (t_us[1:] >= t_us[:-1]).all():
        return
    behind = np.maximum.accumulate(t_us) - t_us
    if behind.max() > DISORDER_US:
        raise InputError(
            f"The events' times jump back by {behind.max() / 1e6:g} s, to {t_us[behind.argmax()] / 1e6:.6f} s. "
            "Sort them by time, or split the recording where its clock was reset."
        )
