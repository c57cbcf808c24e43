"""Rows of numbers in text, as people save them: any common separator, comments, blank rows, a title, a header."""

import codecs
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError

_BLOCK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
_PLAIN = bytes.maketrans(b",;|\t\"'[]%/", b"        ##")
_PLAIN_WITH_DECIMAL_COMMA = bytes.maketrans(b",;|\t\"'[]%/", b".       ##")
_TITLE_LINES = 50
_COLUMN_NAMES = {"x", "tx", "qx"}
_NUMBER = re.compile(rb'[\s"]*[-+]?[\d.,]+([eE][-+]?\d+)?[\s"]*')
# What a spreadsheet leaves of a failed formula is a bad cell, not a comment.
_FAILED_CELL = re.compile(rb"#(?=(DIV/0|NULL|NUM|REF|VALUE)!|N/A|NAME\?)")
_COMMENT = re.compile(rb"(?!%b)(#|%%|//).*" % _FAILED_CELL.pattern)
# A comma inside a number, in a row whose numbers are set apart by something else.
_DECIMAL_COMMA = re.compile(rb'\d,\d[\deE+-]*([;|\s]+[-+\d]|")|\d[;|\s]+[-+]?\d+,\d')


class TextTable:
    """The rows from byte `start` of a file on.

    `names` are the columns' names in lower case, if a header gives them. `leading` is a short row of numbers before
    the table, such as a count of points or a sensor's size. `first_rows` is a sample.
    """

    def __init__(self, path: Path, start: int = 0) -> None:
        self.path = path
        with path.open("rb") as file:
            file.seek(start)
            head = file.read(_HEAD_BYTES)
        if head.startswith(codecs.BOM_UTF8):
            head, start = head[3:], start + 3
        lines = head.splitlines(keepends=True)[: -1 if len(head) >= _HEAD_BYTES - 3 else None]
        decimal_comma = any(_DECIMAL_COMMA.search(_COMMENT.sub(b"", line)) for line in lines[-20:])
        self._plain = _PLAIN_WITH_DECIMAL_COMMA if decimal_comma and b"." not in lines[-1] else _PLAIN
        self._separator, self._text_columns = _text_columns(lines)
        first, self.leading = self._first_row(lines)
        self.width = len(self._numbers(lines[first]))
        self._start, self._lines = start + sum(map(len, lines[:first])), lines[first:]
        headers = [_names(self._without_text(line)) for line in lines[:first]]
        self.names = next((names for names in headers[::-1] if len(names) == self.width), [])
        self._check_preamble(lines[:first], headers, start)

    @cached_property
    def first_rows(self) -> Array:
        return self.parse(b"".join(self._lines), self._start)

    def column(self, pattern: str) -> int | None:
        """The first column whose whole name matches, apart from a unit in brackets."""
        return next((i for i, name in enumerate(self.names) if re.fullmatch(rf"({pattern})\s*([(\[].*)?", name)), None)

    def vector(self, name: str, axes: Iterable[str] = "xyz") -> list[int]:
        """The columns of a vector's parts, such as `pose.position.x`, or none unless all are there."""
        columns = [self.column(rf"([\w./]+[./])?({name})[_./ ]?{axis}") for axis in axes]
        return [] if None in columns else [column for column in columns if column is not None]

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
            if limit is not None and (limit := limit - len(rows)) <= 0:
                return

    def rows(self) -> Array:
        return np.concatenate(list(self.chunks()))

    def parse(self, text: bytes, offset: int, limit: int | None = None) -> Array:
        numeric = b"\n".join(map(self._without_text, text.splitlines())) if self._text_columns else text
        lines = self._plainly(numeric).splitlines()
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = np.loadtxt(lines, ndmin=2, max_rows=limit and min(limit, len(lines)), encoding="latin-1")
        except ValueError:
            rows = None
        if rows is None or (len(rows) and rows.shape[1] != self.width):
            raise self._complaint(text, offset)
        return rows.reshape(-1, self.width)

    def _first_row(self, lines: list[bytes]) -> tuple[int, list[float]]:
        """Its index, and the short row before it."""
        numeric = (index for index, line in enumerate(lines) if self._numbers(line))
        first, second = next(numeric, None), next(numeric, None)
        if first is None:
            sample = b"".join(lines).strip().splitlines()[-1:] or [b""]
            raise InputError(
                f"It has no rows of plain numbers, only lines such as {_quoted(sample[0])}. Check the file."
            )
        if second is not None and len(self._numbers(lines[first])) < 3 <= len(self._numbers(lines[second])):
            return second, self._numbers(lines[first])
        return first, []

    def _check_preamble(self, lines: list[bytes], headers: list[list[str]], offset: int) -> None:
        """Neither a first row with a typing error nor a header that does not fit may pass for a title."""
        under_header = False
        for line, names in zip(lines, headers, strict=True):
            numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in re.findall(rb"[^\s,;|]+", line))
            is_row = numbers >= max(self.width // 2 + 1, 3) or (
                under_header and numbers and re.search(rb"[,;\t]", line)
            )
            is_header, is_comment = bool(_COLUMN_NAMES & set(names)), _COMMENT.match(line.lstrip())
            if is_row and not is_comment:
                raise self._complaint(line, offset)
            if is_header and not is_comment and not self.names:
                raise InputError(
                    f"Its header names {len(names)} columns, but its rows have {self.width} numbers. "
                    "Fill in empty cells, and write numbers without thousands separators."
                )
            under_header, offset = under_header or is_header, offset + len(line)

    def _without_text(self, line: bytes) -> bytes:
        if not self._text_columns:
            return line
        cells = enumerate(_split(line, self._separator))
        return self._separator.join(cell for index, cell in cells if index not in self._text_columns)

    def _plainly(self, text: bytes) -> bytes:
        return _FAILED_CELL.sub(b"", text).translate(self._plain)

    def _words(self, line: bytes) -> list[bytes]:
        return self._plainly(self._without_text(line)).partition(b"#")[0].split()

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
            before = sum(
                file.read(min(_BLOCK_BYTES, offset - at)).count(b"\n") for at in range(0, offset, _BLOCK_BYTES)
            )
        return InputError(
            f"Line {before + index + 1} is not a row of {self.width} numbers like the others: "
            f"{_quoted(lines[index])}. Correct it or, if the file is cut short, copy it again."
        )


def _quoted(line: bytes) -> str:
    return repr(line.strip()[:80].decode(errors="replace"))


def _split(line: bytes, separator: bytes) -> list[bytes]:
    return re.sub(rb'"[^"]*"', lambda quoted: quoted[0].replace(separator, b" "), line).split(separator)


def _text_columns(lines: list[bytes]) -> tuple[bytes, set[int]]:
    """In a CSV file with a header: its separator, and the columns that hold names or notes, which are passed over."""
    for index, line in enumerate(lines[:_TITLE_LINES]):
        separator = max(b",", b";", b"\t", key=line.count)
        header = _split(line, separator)
        if len(header) > 3 and not any(_NUMBER.fullmatch(cell) for cell in header):
            rows = (_split(row, separator) for row in lines[index + 1 : index + _TITLE_LINES])
            columns = zip(*(row for row in rows if len(row) == len(header)), strict=True)
            numeric = [any(re.match(rb'[\s"]*([-+]?\.?\d|nan)', cell) for cell in column) for column in columns]
            if sum(numeric) >= 3:
                return separator, {column for column, is_numeric in enumerate(numeric) if not is_numeric}
    return b",", set()


def _names(header: bytes) -> list[str]:
    line = header.decode(errors="replace").lower().rpartition(":")[2].strip().lstrip("#%/ ")
    words = re.split(r"[,;|\t]", line) if re.search(r"[,;|\t]", line) else re.split(r"\s+(?![(\[])", line)
    names = [word.strip("\"'# ") for word in words if word.strip("\"' ")]
    return [] if any(_NUMBER.fullmatch(name.encode()) for name in names) else names
