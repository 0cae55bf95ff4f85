"""A table from any source, whose columns are read as ids, numbers or text. Every row decides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Column, option
from gcn_runtime.graph.arrays import first
from gcn_runtime.graph.names import listed

MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<mark>[ \xa0\u202f]|[.,](?=\d{3}[.,]))\d{3}((?P=mark)\d{3})*"
    r"((?!(?P=mark))[.,]\d+)?"
)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# As pandas, numpy.savetxt and R write a whole number that they hold as a float.
_WHOLE_FLOAT = re.compile(r"(0|[1-9][0-9]{0,14})\.0|[0-9](\.[0-9]{15,})?e\+(0[0-9]|1[0-4])")
_TRUTHS = {"true": "1", "false": "0"}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_typed_number(cell: str) -> bool:
    """Also with marks between its thousands."""
    return is_number(_ungrouped(cell))


class Table(ABC):
    header: list[str] | None
    width: int
    has_decimal_commas = False
    """Whether a comma in `1,234` surely marks decimals."""
    indexes = 0
    """How many columns in front are a frame's index. The numbers of columns start after those."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def place(self, row: int) -> str: ...

    @abstractmethod
    def cells(self, columns: Sequence[int]) -> Array:
        """[rows, columns] as strings."""

    @abstractmethod
    def as_integers(self, columns: Sequence[int]) -> Array | None:
        """The quick way for `ids`, if each cell is an integer that is written in the plain way."""

    @abstractmethod
    def as_floats(self, columns: Sequence[int]) -> Array | None:
        """The quick way for `numbers`."""

    @abstractmethod
    def top(self) -> list[str]:
        """The cells of the first row."""

    @cached_property
    def plain_names(self) -> list[str]:
        return [*map(names.plain, self.header or ())]

    @cached_property
    def _texts(self) -> dict[int, Array]:
        return {}

    @cached_property
    def _ids(self) -> dict[tuple[int, ...], Array]:
        return {}

    def named(self, pattern: re.Pattern[str]) -> list[int]:
        return [n for n, name in enumerate(self.plain_names) if pattern.fullmatch(name)]

    @property
    def counters(self) -> list[int]:
        """The columns that pandas and R write for the names of the rows."""
        return [0] * (self.plain_names[:1] == [""]) + self.named(names.COUNTER)

    def name(self, column: int) -> str:
        return (self.header and names.untyped(self.header[column])) or self._number(column)

    def _number(self, column: int) -> str:
        return "the index" if column < self.indexes else f"column {column + 1 - self.indexes}"

    def numbered_name(self, column: int) -> str:
        named = self.header and self.header[column]
        return self._number(column) + (f" ({named})" if named else "")

    def listed(self, columns: Sequence[int]) -> str:
        return listed([*map(self.name, columns)])

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.place(row)}: {cause}")

    def question(self, doubt: str, cure: str) -> InputError:
        shown = "Its header is" if self.header else "It has no header, and starts with"
        return InputError(f"{doubt} {cure} {shown}: {listed(self.header or self.top())}")

    def find(self, chosen: Column) -> int | None:
        """The column with that name, in its own or any spelling, or else with that number."""
        text, header = str(chosen), self.header or []
        found = [n for n, name in enumerate(header) if text in (name, names.untyped(name))] or [
            n for n, name in enumerate(self.plain_names) if name and name == names.plain(text)
        ]
        if len(found) > 1:
            raise self.question(f"several columns are called {text}.", "Give its number, from 1.")
        by_number = [
            n for n in range(self.indexes, self.width) if str(n + 1 - self.indexes) == text
        ]
        return next(iter(found or by_number), None)

    def chosen(self, chosen: Column, name: str) -> int:
        if (column := self.find(chosen)) is None:
            raise self.question(f"it has no column {chosen!r}.", f"Correct {option(name)}.")
        return column

    def text(self, column: int) -> Array:
        if column not in self._texts:
            self._texts[column] = self.cells([column])[:, 0]
        return self._texts[column]

    def holds_words(self, column: int) -> bool:
        """Whether some cell is text, and none is a number or a list of numbers."""
        cells = {cell.lower() for cell in set(self.text(column))} - MISSING
        starts = (cell.split(",")[0].strip("[ ") for cell in cells)
        return bool(cells - _TRUTHS.keys()) and not any(map(is_typed_number, starts))

    def ids(self, columns: Sequence[int]) -> Array:
        """[rows, columns] as text, unless each of them is a whole number."""
        if (key := tuple(columns)) not in self._ids:
            integers = self.as_integers(columns)
            self._ids[key] = self._written_ids(columns) if integers is None else integers
        return self._ids[key]

    def _written_ids(self, columns: Sequence[int]) -> Array:
        cells = self.cells(columns)
        if (cells == "").any():
            row, position = first(cells == "")
            raise self.error(row, f"the id in {self.numbered_name(columns[position])} is blank.")
        return as_ids(cells)

    def numbers(self, columns: Sequence[int]) -> Array:
        """[rows, columns] as finite float32. Commas may be the decimal mark."""
        values = self.as_floats(columns)
        with np.errstate(over="ignore"):
            values = (self._as_typed(columns) if values is None else values).astype(np.float32)
        if not np.isfinite(values).all():
            row, position = first(~np.isfinite(values))
            column = self.numbered_name(columns[position])
            raise self.error(row, f"{column} is not a finite float32.")
        return values

    def _as_typed(self, columns: Sequence[int]) -> Array:
        cells = self.cells(columns)
        typed = {cell: _ungrouped(cell) for cell in set(cells.flat)}

        def error(wrong: set[str], cause: str) -> InputError:
            row, position = first(_looked_up(cells, {c: c in wrong for c in typed}, bool))
            cell, column = cells[row, position], self.numbered_name(columns[position])
            found = cause if cell else "{column} is blank."
            return self.error(row, found.format(column=column, cell=repr(cell[:60])))

        if wrong := {cell for cell, text in typed.items() if not is_number(text)}:
            raise error(wrong, "{column} holds {cell}, not a number.")
        commas, points = ({c for c, text in typed.items() if mark in text} for mark in ",.")
        unsure = points if self.has_decimal_commas else commas
        is_grouped = all(map(_MAYBE_THOUSANDS.fullmatch, unsure)) and (
            commas or typed.keys() - unsure
        )
        if (commas and points) or (unsure and is_grouped):
            mark = "point" if self.has_decimal_commas else "comma"
            cause = f"the {mark} in {{cell}} could mark decimals or thousands. Write 1234.5."
            raise error(unsure, cause)
        values = {cell: float(text.replace(",", ".")) for cell, text in typed.items()}
        return _looked_up(cells, values, np.float64)


def as_ids(cells: Array) -> Array:
    if not all(map(_is_whole, distinct := set(cells.flat))):
        return cells
    values = {cell: int(cell if _INTEGER.fullmatch(cell) else float(cell)) for cell in distinct}
    return _looked_up(cells, values, np.int64)


def _is_whole(cell: str) -> bool:
    is_float = _WHOLE_FLOAT.fullmatch(cell) is not None
    return float(cell).is_integer() if is_float else _INTEGER.fullmatch(cell) is not None


def _ungrouped(cell: str) -> str:
    """A number as people type it, but for a decimal comma, in the form that Python takes."""
    cell = _TRUTHS.get(cell.lower(), cell).replace("\N{MINUS SIGN}", "-")
    return cell.replace(grouped["mark"], "") if (grouped := _THOUSANDS.fullmatch(cell)) else cell


def _looked_up(cells: Array, values: Mapping[str, object], dtype: type) -> Array:
    return np.fromiter(map(values.__getitem__, cells.flat), dtype, cells.size).reshape(cells.shape)
