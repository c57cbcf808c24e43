"""A table for the screen, for Markdown and for a spreadsheet."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from celloc.files import replacing

_NUMBER = re.compile(r"-?\d*\.?\d+(e[-+]?\d+)?")


@dataclass(frozen=True)
class ResultTable:
    title: str
    rows: list[dict[str, str]]
    note: str = ""

    def __str__(self) -> str:
        return f"{self.title}\n{_laid_out(self.rows, 'simple')}\n{self.note}".rstrip()

    def markdown(self) -> str:
        rows = [{header: _escaped(cell) for header, cell in row.items()} for row in self.rows]
        return f"## {_escaped(self.title)}\n\n{_laid_out(rows, 'github')}\n\n{_escaped(self.note)}".rstrip() + "\n"

    def write_csv(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(self.rows[0]))
            writer.writeheader()
            writer.writerows({header: _not_a_formula(cell) for header, cell in row.items()} for row in self.rows)


def write_markdown(path: Path, tables: Sequence[ResultTable]) -> None:
    with replacing(path) as partial:
        partial.write_text("\n".join(table.markdown() for table in tables), "utf-8")


def figure(value: float, decimals: int) -> str:
    """Empty for what was not measured."""
    return "" if math.isnan(value) else f"{value:.{decimals}f}"


def figures(interval: tuple[float, float], decimals: int) -> str:
    low, high = (figure(end, decimals) for end in interval)
    return f"[{low}, {high}]" if low and high else ""


def _laid_out(rows: list[dict[str, str]], style: str) -> str:
    return tabulate(rows, "keys", style, disable_numparse=True)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*<|&]|(?<=\])\(|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))


def _not_a_formula(cell: str) -> str:
    return f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) and not _NUMBER.fullmatch(cell) else cell
