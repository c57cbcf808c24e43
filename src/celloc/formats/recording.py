"""Events in a file, read lazily: by bisection where rows can be addressed, and by blocks where they cannot."""

import bisect
import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US, Events
from celloc.events.source import EventSource
from celloc.formats.parts import reading
from celloc.formats.strays import DISORDER_US, MOST_STRAYS, are_few, find_strays

MAX_WINDOW_EVENTS = 200_000_000
NO_EVENTS = "It holds no events. Check that the camera was recording."
NO_SPAN = (0, -1)
_PAGE_ROWS = 1 << 15
_BLOCK_ROWS = 1 << 21
_PAGES_CHECKED_AT_ONCE = 32
_OVERLAP_US = 3 * DISORDER_US
_MOST_OVERLAPS = 200
_CONTEXT_EVENTS = 8 * MOST_STRAYS


class EventRecording(EventSource):
    """Close it, or use it in a `with` block, to let go of its file before it is collected."""

    name: str = ""
    """The topic or group that the events come from, in a file that can hold several streams."""
    time_shift_us: int = 0
    """What the vendor's own tools subtract from this file's times."""
    _keeps_blocks = True

    def __init__(self, path: Path, size: tuple[int, int] | None) -> None:
        self.path = path
        self.size = size
        self.resources = ExitStack()
        self._strays: dict[int, int] = {}
        self._closed = False

    def close(self) -> None:
        self._closed = True
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def stray_count(self) -> int:
        """The events left out, of those read so far, because their times are far out of order."""
        return sum(self._strays.values())

    @cached_property
    def _known_span(self) -> tuple[int, int]:
        with reading(self.path):
            self._check_open()
            return self._span()

    @property
    def span_us(self) -> tuple[int, int]:
        return self._known_span

    def between(self, start_us: int, end_us: int) -> Events:
        pieces = []
        count = 0
        with reading(self.path):
            self._check_open()
            for block in self._blocks(int(start_us), int(end_us)):
                pieces.append(block.between(start_us, end_us))
                count += len(pieces[-1])
                if count > MAX_WINDOW_EVENTS:
                    raise InputError(
                        f"More than {MAX_WINDOW_EVENTS:,} events lie in the {(end_us - start_us) / 1e6:g} s asked for. "
                        "Check the unit of their times, or read them with packets()."
                    )
        # Joining also copies, so that the caller cannot change a block that is kept for later reads.
        if len(pieces) == 1 and not self._keeps_blocks:
            return pieces[0]
        pieces = list(filter(len, pieces))
        events = Events.concatenate(pieces, int(end_us))
        overlap = any(later.t_us[0] < earlier.t_us[-1] for earlier, later in zip(pieces, pieces[1:], strict=False))
        return events.in_order() if overlap else events

    def packets(self, start_us: int | None = None) -> Iterator[Events]:
        """Of a silence only the first window is given, so that one stray time cannot cost hours."""
        first, last = self.span_us
        start = first if start_us is None else max(first, start_us)
        while start <= last:
            packet = self.between(start, start + WINDOW_US)
            yield packet
            start += WINDOW_US
            if not len(packet):
                start += (self._next_event_us(start) - start) // WINDOW_US * WINDOW_US

    def blocks(self) -> Iterator[Events]:
        """Every event once, a bounded number at a time, to be looked at and not changed."""
        first, last = self.span_us
        with reading(self.path):
            self._check_open()
            yield from self._blocks(first, last + 1)

    def _next_event_us(self, start_us: int) -> int:
        last = self.span_us[1]
        with reading(self.path):
            self._check_open()
            later = (block.t_us[block.t_us >= start_us] for block in self._blocks(start_us, last + 1))
            return next((int(times[0]) for times in later if len(times)), max(last + WINDOW_US, start_us))

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("The recording has been closed. Open it again with read_events.")

    def _count_strays(self, place: int, count: int) -> None:
        """`place` is any number that tells this part of the file from the others, so that none counts twice."""
        if count and not self._strays:
            logging.getLogger(__name__).warning(
                "%s: leaving out single events whose times are far out of order; 'celloc inspect' counts them.",
                self.path,
            )
        if count:
            self._strays[place] = count

    @abstractmethod
    def _span(self) -> tuple[int, int]: ...

    @abstractmethod
    def _blocks(self, start_us: int, end_us: int) -> Iterator[Events]:
        """Blocks, each in order of time, that together hold at least the events in [start, end)."""


class BlockRecording(EventRecording):
    """Blocks that can be decoded one by one, given the (N, 2) times of each one's first and last event."""

    def __init__(self, path: Path, spans: Array, decode: Callable[[int], Events], size: tuple[int, int] | None) -> None:
        super().__init__(path, size)
        self._spans = spans.reshape(-1, 2).copy()
        self._decode = decode
        self._known_strays: dict[int, Array] = {}
        self._block = lru_cache(maxsize=4)(self._read_block)
        self.resources.callback(self._block.cache_clear)
        self._correct_spans()
        self._filled = self._spans[:, 0] <= self._spans[:, 1]
        if not self._filled.any():
            raise InputError(NO_EVENTS)

    def check_order(self) -> None:
        """For a format whose blocks follow one another in time. A glitch moves one end of a span, and a reset both."""
        starts, ends = self._spans[self._filled].T
        behind = np.maximum.accumulate(starts) - ends
        if behind.max() > _OVERLAP_US:
            raise jump_back(int(behind.max()), int(starts[behind.argmax()]))

    def _correct_spans(self) -> None:
        """A stray stretches its block's span over those of others. Where all overlap, the file is just not sorted."""
        listed = np.flatnonzero((self._spans != NO_SPAN).any(axis=1))
        starts, ends = self._spans[listed].T
        suspect = (starts > ends) | (len(listed) == 1)
        overlapping = ends[:-1] > starts[1:] + _OVERLAP_US
        if np.count_nonzero(overlapping) <= _MOST_OVERLAPS:
            suspect[:-1] |= overlapping
            suspect[1:] |= overlapping
        times = lru_cache(maxsize=4)(lambda block: self._decode(block).t_us)
        for place in np.flatnonzero(suspect):
            block = int(listed[place])
            # A stray at the end of a block shows only against the blocks beside it.
            before = [times(each)[-_CONTEXT_EVENTS:] for each in listed[:place][-1:].tolist()]
            after = [times(each)[:_CONTEXT_EVENTS] for each in listed[place + 1 :][:1].tolist()]
            strays = _few_strays(np.concatenate([*before, times(block), *after]))
            own = (
                np.zeros(len(times(block)), bool)
                if strays is None
                else strays[sum(map(len, before)) :][: len(times(block))]
            )
            self._known_strays[block] = np.flatnonzero(own)
            self._count_strays(block, int(own.sum()))
            self._spans[block] = span_of(times(block)[~own])

    def _without_strays(self, block: int) -> Events:
        events = self._decode(block)
        if block in self._known_strays:
            return events[np.delete(np.arange(len(events)), self._known_strays[block])]
        strays = _few_strays(events.t_us)
        if strays is None:
            return events
        self._count_strays(block, int(strays.sum()))
        return events[~strays]

    def _read_block(self, block: int) -> Events:
        events = self._without_strays(block).in_order()
        first, last = self._spans[block]
        if len(events) and (events.t_us[0] < first - DISORDER_US or events.t_us[-1] > last + DISORDER_US):
            raise InputError("The events' times jump back. Sort them, or split the file where its clock was reset.")
        return events

    def _span(self) -> tuple[int, int]:
        return span_of(self._spans[self._filled])

    def _blocks(self, start_us: int, end_us: int) -> Iterator[Events]:
        wanted = self._filled & (self._spans[:, 0] < end_us) & (self._spans[:, 1] >= start_us)
        return map(self._block, np.flatnonzero(wanted).tolist())


class RowRecording(EventRecording):
    """`count` rows in order of time, of which `rows(slice)` reads any run, and `times(slice)` only the times."""

    _keeps_blocks = False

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
        super().__init__(path, size)
        self._count = count
        self._rows = rows
        self._times = times or (lambda run: rows(run).t_us)
        self._pages = range(0, count, _PAGE_ROWS)
        self._page_span = lru_cache(maxsize=1 << 16)(self._read_page_span)
        sample = self._pages[:: len(self._pages) // _PAGES_CHECKED_AT_ONCE + 1]
        _check_order(np.array([self._page_span(row) for row in sample]).ravel())

    def _read_page_span(self, row: int) -> tuple[int, int]:
        wide, own = self._with_neighbours(row, row + _PAGE_ROWS)
        times = self._times(wide)
        strays = self._strays_among(times)
        if strays is None:
            return span_of(times[own])
        self._count_strays(row, int(strays[own].sum()))
        # A last page may hold nothing but strays.
        return span_of(times[own][~strays[own]] if not strays[own].all() else times[~strays][-1:])

    def _with_neighbours(self, first: int, end: int) -> tuple[slice, slice]:
        """A stray at the end of a run shows only against the rows beyond. Gives the wider run, and this one in it."""
        wide = slice(max(first - _CONTEXT_EVENTS, 0), min(end + _CONTEXT_EVENTS, self._count))
        return wide, slice(first - wide.start, min(end, self._count) - wide.start)

    def _strays_among(self, t_us: Array) -> Array | None:
        strays = find_strays(t_us)
        if strays is None or are_few(strays):
            return strays
        # One page can be sorted, whatever its order.
        if len(self._pages) > 1:
            _check_order(t_us)
        return None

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
            yield self._read_block(row, min(row + _BLOCK_ROWS, stop))

    def _read_block(self, first: int, end: int) -> Events:
        wide, own = self._with_neighbours(first, end)
        events = self._rows(wide)
        if (events.t_us[1:] >= events.t_us[:-1]).all():
            return events[own]
        strays = self._strays_among(events.t_us)
        if strays is None:
            return events[own].in_order()
        for row in range(first, end, _PAGE_ROWS):
            self._count_strays(row, int(strays[own][row - first :][:_PAGE_ROWS].sum()))
        return events[own][~strays[own]].in_order()


def span_of(t_us: Array) -> tuple[int, int]:
    """The earliest and the latest time; backwards if there are none."""
    return (int(t_us.min()), int(t_us.max())) if len(t_us) else NO_SPAN


def _few_strays(t_us: Array) -> Array | None:
    strays = find_strays(t_us)
    return strays if strays is not None and are_few(strays) else None


def _check_order(t_us: Array) -> None:
    behind = np.maximum.accumulate(t_us) - t_us
    if behind.max() > DISORDER_US:
        raise jump_back(int(behind.max()), int(t_us[behind.argmax()]))


def jump_back(by_us: int, to_us: int) -> InputError:
    return InputError(
        f"The events' times jump back by {by_us / 1e6:g} s, to {to_us / 1e6:.6f} s. "
        "Sort them by time, or split the recording where its clock was reset."
    )
