"""The cells of a text table, as ids, numbers or text. `numpy.loadtxt` does the reading."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import first

SAMPLE = 40
MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_TRUTHS = {"true": "1", "false": "0"}


def split(row: str, delimiter: str | None) -> list[str]:
    cells = row.split(delimiter)
    if '"' in row:
        spaced = row if delimiter else " ".join(cells)
        with suppress(csv.Error):
            cells = next(csv.reader([spaced], delimiter=delimiter or " ", skipinitialspace=True))
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_counted_header(cells: list[str]) -> bool:
    """`,0,1,2`, as pandas heads columns that have no names."""
    return len(cells) > 2 and cells == ["", *map(str, range(len(cells) - 1))]


def plain_name(name: str) -> str:
    """`From Node ID`, `from_node_id` and `FromNodeId` are one name."""
    return re.sub(r"\(.*\)|[\W_]", "", name.lower())


@dataclass(frozen=True)
class Table:
    rows: list[str]
    line_numbers: Array
    delimiter: str | None
    """None stands for any run of spaces."""
    width: int
    header: list[str] | None = None
    header_line: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"line {self.line_numbers[row]}: {cause}")

    def name(self, column: int) -> str:
        named = self.header and self.header[column]
        return f"column {column + 1}" + (f" ({named})" if named else "")

    def sample(self) -> list[list[str]]:
        """The cells of rows spread over the table."""
        rows = self.rows[:: len(self) // SAMPLE + 1]
        return [(split(row, self.delimiter) + [""] * self.width)[: self.width] for row in rows]

    def text(self, column: int) -> Array:
        return np.array([cell.strip() for cell in self._load([column], object)[:, 0]], object)

    def ids(self, columns: Sequence[int]) -> Array:
        """[rows, columns] as int64 if all are whole numbers written as such, else as strings."""
        padded = any(re.match(r"0\d", cells[n]) for cells in self.sample() for n in columns)
        for dtype in () if padded else (np.int64, np.float64):
            try:
                values = self._load(columns, dtype)
            except ValueError:
                continue
            if dtype is np.int64 or ((values == values.round()) & (abs(values) < 2**53)).all():
                return values.astype(np.int64, copy=False)
        values = np.stack([self.text(column) for column in columns], axis=1)
        if (values == "").any():
            row, position = first(values == "")
            raise self.error(row, f"the id in {self.name(columns[position])} is blank.")
        return values

    def numbers(self, columns: Sequence[int]) -> Array:
        """[rows, columns] as finite float32. Commas may be the decimal mark."""
        try:
            values = self._load(columns, np.float64)
        except ValueError:
            values = self._numbers_as_typed(columns)
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
        if not np.isfinite(values).all():
            row, position = first(~np.isfinite(values))
            raise self.error(row, f"{self.name(columns[position])} is not a finite float32.")
        return values

    def _numbers_as_typed(self, columns: Sequence[int]) -> Array:
        cells = np.char.strip(self._load(columns, str))
        commas, points = (np.char.find(cells, mark) >= 0 for mark in ",.")
        if commas.any():
            row, position = first(commas)
            cell = str(cells[row, position])
            grouped = all(map(_MAYBE_THOUSANDS.fullmatch, cells[commas])) and self.delimiter != ";"
            if grouped or points.any():
                raise self.error(
                    row,
                    f"the comma in {cell!r} could mark decimals or thousands. Write 1234.5.",
                )
        typed = np.char.replace(np.char.replace(cells, ",", "."), "\N{MINUS SIGN}", "-")
        for word, number in _TRUTHS.items():
            typed[np.char.lower(typed) == word] = number
        with suppress(ValueError):
            return typed.astype(np.float64)
        row, position = next(at for at, cell in np.ndenumerate(typed) if not is_number(cell))
        found = (
            f"holds {str(cells[row, position])!r}, not a number"
            if cells[row, position]
            else "is blank"
        )
        raise self.error(row, f"{self.name(columns[position])} {found}.")

    def _load(self, columns: Sequence[int], dtype: Any) -> Array:
        if not self.rows:
            return np.empty((0, len(columns)), dtype)
        options: dict[str, Any] = {"delimiter": self.delimiter, "comments": None, "quotechar": '"'}
        return np.loadtxt(self.rows, dtype, usecols=list(columns), ndmin=2, **options)
