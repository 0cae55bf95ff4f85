"""The rows of a text file, which `numpy.loadtxt` splits and types."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.files.readers.table import Table

SEPARATOR, LINE_BREAK = "\x01", "\x02"
"""In a file with quotes, these stand for the delimiter, and for the end of a line within a cell."""


def split(row: str, delimiter: str | None) -> list[str]:
    return [_cell(cell) for cell in row.split(delimiter)]


def _cell(text: str) -> str:
    return text.replace(LINE_BREAK, "\n").strip()


@dataclass(frozen=True)
class TextTable(Table):
    rows: list[str]
    line_numbers: Array
    delimiter: str | None
    """None stands for any run of spaces."""
    width: int
    header: list[str] | None = None
    has_decimal_commas: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, row: int) -> str:
        return f"line {self.line_numbers[row]}"

    def top(self) -> list[str]:
        return split(self.rows[0], self.delimiter)[: self.width] if self.rows else []

    def below(self, count: int, header: list[str] | None = None) -> TextTable:
        rest = {"rows": self.rows[count:], "line_numbers": self.line_numbers[count:]}
        return replace(self, **rest, header=header)  # type: ignore[arg-type]

    def cells(self, columns: Sequence[int]) -> Array:
        cells = self._loaded(columns, object)
        clean = _cell if self.delimiter == SEPARATOR else str.strip
        return np.fromiter(map(clean, cells.flat), object, cells.size).reshape(cells.shape)

    def as_integers(self, columns: Sequence[int]) -> Array | None:
        try:
            # Before 2.3, numpy cuts 250.01 to 250 and only warns.
            with warnings.catch_warnings(action="error", category=DeprecationWarning):
                values = self._loaded(columns, np.int64)
        except ValueError, DeprecationWarning:
            return None
        starts = self._loaded(columns, "U2")  # 007 and +7 are not the id 7.
        leading = starts.view("U1")[:, ::2]
        return values if (((leading >= "1") & (leading <= "9")) | (starts == "0")).all() else None

    def as_floats(self, columns: Sequence[int]) -> Array | None:
        if self.has_decimal_commas and any("." in row for row in self.rows):
            return None
        try:
            return self._loaded(columns, np.float64)
        except ValueError:
            return None

    def _loaded(self, columns: Sequence[int], dtype: Any) -> Array:
        if not self.rows:
            return np.empty((0, len(columns)), dtype)
        rows = self.rows
        if self.width > 8 * (used := max(columns) + 1):  # It would split each row to its end.
            rows = [
                (self.delimiter or " ").join([*r.split(self.delimiter, used)[:used], "0"])
                for r in rows
            ]
        options: dict[str, Any] = {"delimiter": self.delimiter, "comments": None}
        return np.loadtxt(rows, dtype, usecols=list(columns), ndmin=2, **options)
