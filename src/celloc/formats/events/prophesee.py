"""Prophesee's RAW and DAT files."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.formats.containers.stored_array import StoredArray
from celloc.formats.events.evt import EVT2, EVT3, EVT21, EVT21_LEGACY, Decoder, Encoding
from celloc.formats.parts import COPY_AGAIN, Address, Kind, Part
from celloc.formats.recording import NO_EVENTS, NO_SPAN, BlockRecording, EventRecording, RowRecording

_BLOCK_BYTES = 1 << 19
_HEADER_BYTES = 1 << 16
_HEADER_LINE = re.compile(rb"% ?([^\0-\x08\n-\x1f]*)\r?\n")
_SHORTEST_HEADER_LINE = 3
_VGA = (640, 480)
_HD = (1280, 720)
# Older headers give only the camera's system ID.
_SYSTEMS = {
    **dict.fromkeys((0x15, 0x17, 0x19, 0x1C, 0x1D, 0x21, 0x22, 0x23, 0x29), (EVT2, _VGA)),
    **dict.fromkeys((0x1A, 0x1F, 0x27), (EVT2, _HD)),
    **dict.fromkeys((0x1E, 0x2E, 0x30, 0x31, 0x32), (EVT3, _HD)),
    0x28: (EVT3, _VGA),
}
_FIRST_LITTLE_ENDIAN_SYSTEM = 0x37
_ENCODINGS = {"evt2": EVT2, "evt21": EVT21, "evt3": EVT3, "2.0": EVT2, "2.1": EVT21, "3.0": EVT3}
_DAT_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
_DAT_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")
_DAT_PERIOD_US = 1 << 32
_DAT_SAMPLES = 64
_MAX_INVALID_SHARE = 0.02
_FEW_INVALID = 100
_CUT_SHORT = f"The file is cut short, in the middle of an event. {COPY_AGAIN}"


def parts(address: Address, kind: Kind | None) -> list[Part]:
    path = address.path
    header, start = _header(path)
    system_id = _whole_number(header.get("system_id", ""))
    usual_encoding, usual_size = _SYSTEMS.get(system_id, (None, None))
    size = address.size or _stated_size(header) or usual_size
    # faery starts its files at zero, and notes what it took off.
    t0_us = _whole_number(header.get("t0", ""))
    if path.suffix.lower() == ".dat" or header.get("data", "").startswith("file containing"):
        return [Part("events", "Prophesee DAT", partial(_dat, path, start, header.get("version"), size, t0_us))]
    encoding = _encoding(header, system_id, usual_encoding)
    return [Part("events", f"Prophesee RAW, {encoding.name}", partial(_raw, path, start, encoding, size, t0_us))]


def _whole_number(text: str) -> int:
    """0 for anything else."""
    return int(text) if re.fullmatch(r"[0-9]{1,17}", text) else 0


def _encoding(header: dict[str, str], system_id: int, usual: Encoding | None) -> Encoding:
    name = header.get("format", header.get("evt", "")).partition(";")[0].strip()
    encoding = _ENCODINGS.get(name) if name else usual
    if encoding is None:
        cause = f"Its encoding, {name}, is not supported" if name else "Its header does not name an encoding"
        raise InputError(f"{cause}. Give a RAW file in EVT 2, 2.1 or 3, with the header that the camera wrote.")
    order = header.get("endianness", "") + header.get("format", "")
    is_old_system = "little" not in order and 0 < system_id < _FIRST_LITTLE_ENDIAN_SYSTEM
    return EVT21_LEGACY if encoding is EVT21 and ("legacy" in order or is_old_system) else encoding


def _header(path: Path) -> tuple[dict[str, str], int]:
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
    header = {}
    start = 0
    while "end" not in header and (line := _HEADER_LINE.match(head, start)):
        # Older headers have no end mark, and the first events can happen to read as a short line.
        if len(line[1]) < _SHORTEST_HEADER_LINE and not head.startswith(b"% ", line.end()):
            break
        key, _, value = line[1].decode(errors="replace").lower().strip().partition(" ")
        header[key] = value.strip()
        start = line.end()
    return header, start


def _stated_size(header: dict[str, str]) -> tuple[int, int] | None:
    fields = header | dict(re.findall(r"(width|height)=(\w+)", header.get("format", "")))
    geometry = f"{fields['width']}x{fields.get('height')}" if "width" in fields else fields.get("geometry", "")
    sides = re.fullmatch(r"([1-9][0-9]{0,4})x([1-9][0-9]{0,4})", geometry)
    return (int(sides[1]), int(sides[2])) if sides else None


def _raw(path: Path, start: int, encoding: Encoding, size: tuple[int, int] | None, t0_us: int) -> EventRecording:
    """One pass notes the decoder's state at each block, so that any block can be decoded by itself later."""
    if (path.stat().st_size - start) % encoding.word_bytes:
        raise InputError(_CUT_SHORT)
    decoder = Decoder(encoding, size)
    decoder.start_file()
    states = []
    censuses = []
    with path.open("rb") as file:
        file.seek(start)
        while data := file.read(_BLOCK_BYTES):
            states.append(decoder.state.copy())
            censuses.append(decoder.skip(data))
            if censuses[-1].invalid > max(_MAX_INVALID_SHARE * censuses[-1].count, _FEW_INVALID):
                sensor = f" for a {size[0]}x{size[1]} sensor" if size else ""
                raise InputError(
                    f"From byte {file.tell() - len(data):,} on, it is not valid {encoding.name}{sensor}. "
                    "Check its header, or copy it again."
                )

    def decode(block: int) -> Events:
        with path.open("rb") as file:
            file.seek(start + block * _BLOCK_BYTES)
            data = file.read(_BLOCK_BYTES)
        whole = len(data) - len(data) % encoding.word_bytes
        events = Decoder(encoding, size, states[block]).decode(data[:whole], censuses[block].count)
        if t0_us:
            events.t_us += t0_us
        return events

    spans = [(each.first_us + t0_us, each.last_us + t0_us) if each.count else NO_SPAN for each in censuses]
    recording = BlockRecording(path, np.array(spans, np.int64), decode, size)
    recording.check_order()
    recording.time_shift_us = decoder.time_shift_us + t0_us
    return recording


def _dat(path: Path, start: int, version: str | None, size: tuple[int, int] | None, t0_us: int) -> EventRecording:
    with path.open("rb") as file:
        file.seek(start)
        if not start or file.read(2) not in _DAT_PIXEL_EVENTS:
            raise InputError(
                "It is not a DAT file of pixel events. Give the one whose name ends in _td.dat or _cd.dat."
            )
        start = file.tell()
    count, left_over = divmod(path.stat().st_size - start, _DAT_RECORD.itemsize)
    if left_over or not count:
        raise InputError(_CUT_SHORT if left_over else NO_EVENTS)
    records = StoredArray(path, start, _DAT_RECORD, (count,))
    x_bits, y_bits = (9, 8) if version in ("0", "1") else (14, 14)
    # The times wrap after 71 minutes. Samples along the file show how often they have by each row.
    step = count // _DAT_SAMPLES + 1
    samples = np.array([records[row]["t"] for row in range(0, count, step)], np.int64)
    samples = np.unwrap(samples, period=_DAT_PERIOD_US).astype(np.int64)

    def times(first: int, wrapped: Array) -> Array:
        if samples[-1] < _DAT_PERIOD_US // 2:
            return wrapped.astype(np.int64)
        near = samples[np.arange(first, first + len(wrapped)) // step]
        return near + (wrapped - near).astype(np.int32)

    def rows(run: slice) -> Events:
        block = records[run]
        address = np.ascontiguousarray(block["address"])
        x = address.astype(np.uint16) & (1 << x_bits) - 1
        y = (address >> x_bits).astype(np.uint16) & (1 << y_bits) - 1
        return Events(times(run.start, block["t"]) + t0_us, x, y, address & 1 << x_bits + y_bits)

    return RowRecording(path, count, rows, size=size)
