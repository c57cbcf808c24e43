"""Rows of numbers in text, as people save them: any common separator, comments, blank rows, a title, a header.

NumPy parses the numbers. The rest is done here, since `csv.Sniffer` knows no titles, comments or decimal commas:
of 289 tables saved in such ways it found the wrong separator, or none, in 28.
"""

import codecs
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.containers.table_header import NUMBER, Cells, column_names, is_header, names_in

_BLOCK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
_SEPARATORS = b";|\t\"'[]"
_COMMENT_MARKS = b"%/`"
_TO_PLAIN = b" " * len(_SEPARATORS) + b"#" * len(_COMMENT_MARKS)
_PLAIN = bytes.maketrans(b"," + _SEPARATORS + _COMMENT_MARKS, b" " + _TO_PLAIN)
_PLAIN_WITH_DECIMAL_COMMA = bytes.maketrans(b"," + _SEPARATORS + _COMMENT_MARKS, b"." + _TO_PLAIN)
_MINUS_SIGN = "\N{MINUS SIGN}".encode()
# What a spreadsheet leaves of a failed formula is a bad cell, not a comment.
_FAILED_CELL = re.compile(rb"#(?=(DIV/0|NULL|NUM|REF|VALUE)!|N/A|NAME\?)")
_COMMENT = re.compile(rb"(?!%b)(#|%%|//).*" % _FAILED_CELL.pattern)
# A comma inside a number, in a row whose numbers are set apart by something else.
_DECIMAL_COMMA = re.compile(rb'\d,\d[\deE+-]*([;|\s]+[-+\d]|")|\d[;|\s]+[-+]?\d+,\d')
_ROWS_TO_TELL_THE_COMMA = 20
_LEAST_WIDTH = 3
_METRES_IN = {"mm": 1e-3, "cm": 1e-2, "km": 1e3, "ft": 0.3048, "feet": 0.3048}


class TextTable:
    """The rows from byte `start` of a file on.

    `names` are the columns' names in lower case, if a header gives them. `leading` is a short row of numbers before
    the table, such as a count of points or a sensor's size. `first_rows` is a sample.
    """

    def __init__(self, path: Path, start: int = 0) -> None:
        self.path = path
        start, lines = _first_lines(path, start)
        self._plain = _PLAIN_WITH_DECIMAL_COMMA if _has_decimal_commas(lines) else _PLAIN
        self._cells = Cells.of(lines)
        first, self.leading = self._first_row(lines)
        self.width = len(self._numbers(lines[first]))
        self._start = start + sum(map(len, lines[:first]))
        self._lines = lines[first:]
        self.names = column_names([self._cells.numeric(line) for line in lines[:first]], self.width)
        self._check_preamble(lines[:first], start)

    @cached_property
    def first_rows(self) -> Array:
        return self.parse(b"".join(self._lines), self._start)

    def last_rows(self) -> Array:
        """A sample from the end."""
        with self.path.open("rb") as file:
            offset = file.seek(max(self.path.stat().st_size - _HEAD_BYTES, self._start))
            text = file.read()
        cut = 0 if offset == self._start else len(text.splitlines(keepends=True)[0])
        return self.parse(text[cut:], offset + cut)

    def column(self, pattern: str) -> int | None:
        """The first column whose whole name matches, apart from a unit in brackets."""
        return next((i for i, name in enumerate(self.names) if re.fullmatch(rf"({pattern})\s*([(\[].*)?", name)), None)

    def vector(self, name: str, axes: Iterable[str] = "xyz") -> list[int]:
        """The columns of a vector's parts, such as `pose.position.x`, or none unless all are there."""
        columns = [self.column(rf"([\w./]+[./])?({name})[_./ ]?{axis}") for axis in axes]
        return [] if None in columns else [column for column in columns if column is not None]

    def metres_per_unit(self, column: int) -> float:
        """From a unit in brackets after its name."""
        unit = re.search(r"[(\[]\s*(\w+)", self.names[column]) if self.names else None
        return _METRES_IN.get(unit[1], 1.0) if unit else 1.0

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines, each with its place in the file."""
        with self.path.open("rb") as file:
            offset = file.seek(self._start)
            while text := file.read(_BLOCK_BYTES):
                if len(text) == _BLOCK_BYTES:
                    text = text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
                if not text:
                    raise InputError("A line is over 4 MB long. Write one row on each line.")
                yield offset, text
                offset = file.seek(offset + len(text))

    def chunks(self, limit: int | None = None) -> Iterator[Array]:
        """The rows, a block at a time, and no more than `limit` in all."""
        for offset, text in self.blocks():
            rows = self.parse(text, offset, limit)
            yield rows
            if limit is not None:
                limit -= len(rows)
                if limit <= 0:
                    return

    def rows(self) -> Array:
        return np.concatenate(list(self.chunks()))

    def parse(self, text: bytes, offset: int, limit: int | None = None) -> Array:
        lines = self._plainly(text).splitlines()
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = np.loadtxt(lines, ndmin=2, max_rows=limit and min(limit, len(lines)), encoding="latin-1")
        except ValueError:
            raise self._complaint(text, offset) from None
        if len(rows) and rows.shape[1] != self.width:
            raise self._complaint(text, offset)
        return rows.reshape(-1, self.width)

    def _first_row(self, lines: list[bytes]) -> tuple[int, list[float]]:
        """Its index, and the short row before it."""
        numeric = (index for index, line in enumerate(lines) if self._numbers(line))
        first = next(numeric, None)
        if first is None:
            sample = b"".join(lines).strip().splitlines()[-1:] or [b""]
            raise InputError(
                f"It has no rows of plain numbers, only lines such as {_quoted(sample[0])}. Check the file."
            )
        second = next(numeric, None)
        if second is not None and len(self._numbers(lines[first])) < _LEAST_WIDTH <= len(self._numbers(lines[second])):
            return second, self._numbers(lines[first])
        return first, []

    def _check_preamble(self, lines: list[bytes], offset: int) -> None:
        """Neither a first row with a typing error nor a header that does not fit may pass for a title."""
        under_header = False
        for line in lines:
            names = names_in(self._cells.numeric(line))
            numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in re.findall(rb"[^\s,;|]+", line))
            is_mostly_numbers = numbers >= max(self.width // 2 + 1, _LEAST_WIDTH)
            is_row = is_mostly_numbers or (under_header and numbers and re.search(rb"[,;\t]", line))
            is_comment = _COMMENT.match(line.lstrip())
            if is_row and not is_comment:
                raise self._complaint(line, offset)
            if is_header(names) and not is_comment and not self.names:
                raise InputError(
                    f"Its header names {len(names)} columns, but its rows have {self.width} numbers. "
                    "Fill in empty cells, and write numbers without thousands separators."
                )
            under_header = under_header or is_header(names)
            offset += len(line)

    def _plainly(self, text: bytes) -> bytes:
        """As NumPy reads it: only the numbers, set apart by spaces, and comments after `#`."""
        if self._cells.text_columns:
            text = b"\n".join(map(self._cells.numeric, text.splitlines()))
        return _FAILED_CELL.sub(b"", text).replace(_MINUS_SIGN, b"-").translate(self._plain)

    def _words(self, line: bytes) -> list[bytes]:
        return self._plainly(line).partition(b"#")[0].split()

    def _numbers(self, line: bytes) -> list[float]:
        try:
            return [float(word) for word in self._words(line)]
        except ValueError:
            return []

    def _complaint(self, text: bytes, offset: int) -> InputError:
        lines = text.splitlines()
        odd = (i for i, line in enumerate(lines) if self._words(line) and len(self._numbers(line)) != self.width)
        index = next(odd, 0)
        with self.path.open("rb") as file:
            blocks = (file.read(min(_BLOCK_BYTES, offset - at)) for at in range(0, offset, _BLOCK_BYTES))
            lines_before = sum(block.count(b"\n") for block in blocks)
        return InputError(
            f"Line {lines_before + index + 1} is not a row of {self.width} numbers like the others: "
            f"{_quoted(lines[index])}. Correct it or, if the file is cut short, copy it again."
        )


def _first_lines(path: Path, start: int) -> tuple[int, list[bytes]]:
    """Where they begin, after any byte-order mark, and the whole lines."""
    with path.open("rb") as file:
        file.seek(start)
        head = file.read(_HEAD_BYTES)
    text = head.removeprefix(codecs.BOM_UTF8)
    lines = text.splitlines(keepends=True)
    return start + len(head) - len(text), lines[:-1] if len(head) == _HEAD_BYTES else lines


def _has_decimal_commas(lines: list[bytes]) -> bool:
    rows = [_COMMENT.sub(b"", line).replace(_MINUS_SIGN, b"-") for line in lines[-_ROWS_TO_TELL_THE_COMMA:]]
    return any(map(_DECIMAL_COMMA.search, rows)) and b"." not in lines[-1]


def _quoted(line: bytes) -> str:
    return repr(line.strip()[:80].decode(errors="replace"))
