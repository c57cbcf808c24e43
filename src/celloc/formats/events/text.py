"""Events in text. Parsing is slow, so a long file is indexed by the ends of its blocks."""

import numpy as np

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
    t, x, y, p = named_order(table) or required_order(table.first_rows)
    stated = unit_in_name(table.names[t]) if table.names else None
    unit = address.unit or stated or unit_of_event_times(next(table.chunks())[:, t])

    def parse(offset: int, text: bytes) -> Events:
        rows = table.parse(text, offset)
        return events_from(rows[:, t], rows[:, x], rows[:, y], rows[:, p], unit)

    def parse_block(offset: int, length: int) -> Events:
        with table.path.open("rb") as file:
            file.seek(offset)
            return parse(offset, file.read(length))

    def likely_span(offset: int, text: bytes) -> tuple[int, int]:
        """From the block's first and last rows, if those are in order."""
        head, tail = text.find(b"\n", _END_BYTES) + 1, text.rfind(b"\n", 0, -_END_BYTES) + 1
        ends = parse(offset, text[:head]).t_us, parse(offset + tail, text[tail:] if head else b"").t_us
        in_order = all(map(len, ends)) and (np.diff(np.concatenate(ends)) >= 0).all()
        return span_of(np.concatenate(ends) if in_order else parse(offset, text).t_us)

    def decode(block: int) -> Events:
        return parse_block(*index[block, :2])

    index = np.array([(offset, len(text), *likely_span(offset, text)) for offset, text in table.blocks()])
    spans = index[:, 2:].copy()
    for block in {0, len(index) - 1}:
        spans[block] = span_of(parse_block(*index[block, :2]).t_us)
    if (filled := spans[:, 0] <= spans[:, 1]).any():
        spans[filled] = np.clip(spans[filled] + [-DISORDER_US, DISORDER_US], *span_of(spans[filled].ravel()))
    sized = len(table.leading) == 2 and all(side.is_integer() for side in table.leading)
    return BlockRecording(table.path, spans, decode, (int(table.leading[0]), int(table.leading[1])) if sized else None)
