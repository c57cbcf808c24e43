"""Rows of numbers in text, as people save them: any common separator, comments, blank rows, a title, a header."""

import codecs
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError

_BLOCK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
_PLAIN = bytes.maketrans(b",;|\t\"'[]%/", b"        ##")
_PLAIN_WITH_DECIMAL_COMMA = bytes.maketrans(b",;|\t\"'[]%/", b".       ##")
_COMMENT = re.compile(rb"(#|%|//).*")
# A comma inside a number, in a row whose numbers are set apart by something else.
_DECIMAL_COMMA = re.compile(rb'\d,\d[\deE+-]*([;|\s]+[-+\d]|")|\d[;|\s]+[-+]?\d+,\d')


class Table:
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
        numeric = (index for index, line in enumerate(lines) if self._numbers(line))
        first, second = next(numeric, None), next(numeric, None)
        if first is None:
            raise InputError("There are no rows of numbers in it. Check that this is the right file.")
        self.leading: list[float] = []
        if second is not None and len(self._numbers(lines[first])) < 3 <= len(self._numbers(lines[second])):
            self.leading, first = self._numbers(lines[first]), second
        self.width = len(self._numbers(lines[first]))
        self.preamble = [line.decode(errors="replace").strip() for line in lines[:first]]
        self.names = next((names for names in map(_names, self.preamble[::-1]) if len(names) == self.width), [])
        self._start, self._lines = start + sum(map(len, lines[:first])), lines[first:]
        # A first row with a typing error must not pass for a title.
        for index, line in enumerate(lines[:first]):
            words = self._words(line)
            if len(words) >= self.width - 1 > 1 and 2 * sum(bool(self._numbers(word)) for word in words) > len(words):
                self.parse(line, start + sum(map(len, lines[:index])))

    @property
    def first_rows(self) -> Array:
        return self.parse(b"".join(self._lines), self._start)

    def column(self, pattern: str) -> int | None:
        """The first column whose whole name matches, apart from a unit in brackets."""
        return next((i for i, name in enumerate(self.names) if re.fullmatch(rf"({pattern})\s*([(\[].*)?", name)), None)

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
        lines = text.translate(self._plain).splitlines()
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = np.loadtxt(lines, ndmin=2, max_rows=limit and min(limit, len(lines)), encoding="latin-1")
        except ValueError:
            rows = None
        if rows is None or (len(rows) and rows.shape[1] != self.width):
            raise self._complaint(text, offset)
        return rows.reshape(-1, self.width)

    def _words(self, line: bytes) -> list[bytes]:
        return line.translate(self._plain).partition(b"#")[0].split()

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
            f"{lines[index][:80].decode(errors='replace')!r}. Correct it or, if the file is cut short, copy it again."
        )


def _names(line: str) -> list[str]:
    line = line.lower().rpartition(":")[2].lstrip("#%/ ")
    words = re.split(r"[,;|\t]", line) if re.search(r"[,;|\t]", line) else re.split(r"\s+(?![(\[])", line)
    return [word.strip("\"' ") for word in words if word.strip("\"' ")]
