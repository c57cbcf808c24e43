"""Events in text. Parsing is slow, so a long file is indexed by the ends of its blocks."""

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.formats.containers.table import TextTable
from celloc.formats.events.columns import EVENT_NAMES, event_order, events_from, required_order
from celloc.formats.parts import Address
from celloc.formats.recording import BlockRecording, EventRecording, span_of
from celloc.formats.strays import DISORDER_US
from celloc.formats.times import unit_in_name, unit_of_event_times

_END_BYTES = 1 << 12


def named_order(table: TextTable) -> list[int]:
    """The columns of t, x, y and polarity, if the header names them all."""
    found = [column for name in EVENT_NAMES if (column := table.column(name)) is not None]
    return found if len(found) == 4 else []


def looks_like_events(table: TextTable) -> bool:
    return bool(named_order(table) or event_order(table.first_rows))


def read_events(table: TextTable, address: Address) -> EventRecording:
    t, x, y, polarity = named_order(table) or required_order(table.first_rows)
    stated = unit_in_name(table.names[t]) if table.names else None
    unit = address.unit or stated or unit_of_event_times(next(table.chunks())[:, t], table.last_rows()[:, t])

    def parse(offset: int, text: bytes) -> Events:
        rows = table.parse(text, offset)
        return events_from(rows[:, t], rows[:, x], rows[:, y], rows[:, polarity], unit)

    def likely_span(offset: int, text: bytes) -> tuple[int, int]:
        """From the block's first and last rows, if those are in order."""
        head_end = text.find(b"\n", _END_BYTES) + 1
        tail_start = text.rfind(b"\n", 0, -_END_BYTES) + 1
        if head_end:
            head = parse(offset, text[:head_end]).t_us
            tail = parse(offset + tail_start, text[tail_start:]).t_us
            ends = np.concatenate([head, tail])
            if len(head) and len(tail) and (np.diff(ends) >= 0).all():
                return span_of(ends)
        return span_of(parse(offset, text).t_us)

    def decode(block: int) -> Events:
        offset, length = places[block]
        with table.path.open("rb") as file:
            file.seek(offset)
            return parse(offset, file.read(length))

    places = []
    likely_spans = []
    for offset, text in table.blocks():
        places.append((offset, len(text)))
        likely_spans.append(likely_span(offset, text))
    # The recording's own span must be exact.
    for block in {0, len(places) - 1}:
        likely_spans[block] = span_of(decode(block).t_us)
    return BlockRecording(table.path, _widened(np.array(likely_spans)), decode, _stated_size(table))


def _widened(spans: Array) -> Array:
    """By as much as the rows between a block's ends may be out of order."""
    filled = spans[:, 0] <= spans[:, 1]
    if filled.any():
        spans[filled] = np.clip(spans[filled] + [-DISORDER_US, DISORDER_US], *span_of(spans[filled].ravel()))
    return spans


def _stated_size(table: TextTable) -> tuple[int, int] | None:
    if len(table.leading) == 2 and all(side.is_integer() for side in table.leading):
        return int(table.leading[0]), int(table.leading[1])
    return None
