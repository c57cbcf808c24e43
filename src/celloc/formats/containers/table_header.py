"""What stands above a table of text: the names of its columns, their units, and which of them hold words."""

import re
from dataclasses import dataclass

NUMBER = re.compile(rb'[\s"]*([-+]|\xe2\x88\x92)?[\d.,]+([eE][-+]?\d+)?[\s"]*')
_NOT_FINITE = re.compile(rb'(?i)[\s"]*[-+]?(nan|inf\w*)[\s"]*')
_SEPARATOR = r"[,;|\t]"
_X_COLUMN = re.compile(r"[tqga]?x\s*([(\[].*)?|.*[_./]x\s*([(\[].*)?")
_LINES_LOOKED_AT = 50
_LEAST_NUMERIC_COLUMNS = 3


@dataclass(frozen=True)
class Cells:
    """In a CSV file with a header: its separator, and the columns that hold names or notes."""

    separator: bytes = b","
    text_columns: frozenset[int] = frozenset()

    @classmethod
    def of(cls, lines: list[bytes]) -> "Cells":
        for index, line in enumerate(lines[:_LINES_LOOKED_AT]):
            separator = max(b",", b";", b"\t", key=line.count)
            header = _split(line, separator)
            if len(header) <= _LEAST_NUMERIC_COLUMNS or any(map(NUMBER.fullmatch, header)):
                continue
            rows = (_split(row, separator) for row in lines[index + 1 : index + _LINES_LOOKED_AT])
            columns = zip(*(row for row in rows if len(row) == len(header)), strict=True)
            numeric = [any(NUMBER.fullmatch(cell) or _NOT_FINITE.fullmatch(cell) for cell in each) for each in columns]
            if numeric.count(True) >= _LEAST_NUMERIC_COLUMNS:
                return cls(separator, frozenset(column for column, is_numeric in enumerate(numeric) if not is_numeric))
        return cls()

    def numeric(self, line: bytes) -> bytes:
        """The line without its columns of words. A comment stays one."""
        if not self.text_columns:
            return line
        cells = [cell for index, cell in enumerate(_split(line, self.separator)) if index not in self.text_columns]
        mark = b"#" if 0 in self.text_columns and line.lstrip().startswith((b"#", b"%")) else b""
        return mark + self.separator.join(cells)


def column_names(lines: list[bytes], width: int) -> list[str]:
    """From the last line that names every column, an x among them if any line does. A row of units may follow it."""
    fitting = [index for index, line in enumerate(lines) if len(names_in(line)) == width]
    if not fitting:
        return []
    index = ([index for index in fitting if is_header(names_in(lines[index]))] or fitting)[-1]
    names = names_in(lines[index])
    for line in lines[index + 1 :]:
        if len(units := _cells(line)) == width:
            return [f"{name} ({unit.strip('()[]')})" if unit else name for name, unit in zip(names, units, strict=True)]
    return names


def names_in(line: bytes) -> list[str]:
    """In lower case; none if the line has a number in it."""
    names = list(filter(None, _cells(line)))
    return [] if any(NUMBER.fullmatch(name.encode()) for name in names) else names


def is_header(names: list[str]) -> bool:
    return len(names) >= _LEAST_NUMERIC_COLUMNS and any(map(_X_COLUMN.fullmatch, names))


def _cells(line: bytes) -> list[str]:
    text = line.decode(errors="replace").lower().rpartition(":")[2].strip(" \r\n").lstrip("#%/ ")
    # Where spaces separate, a unit in brackets belongs to the name before it.
    words = re.split(_SEPARATOR, text) if re.search(_SEPARATOR, text.strip()) else re.split(r"\s+(?![(\[])", text)
    return [word.strip("\"'# ") for word in words]


def _split(line: bytes, separator: bytes) -> list[bytes]:
    return re.sub(rb'"[^"]*"', lambda quoted: quoted[0].replace(separator, b" "), line).split(separator)
