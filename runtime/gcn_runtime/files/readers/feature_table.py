"""Node features, with the ids and the labels that a table may hold beside them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.extras import optional_imports
from gcn_runtime.files.readers.layout import read_table
from gcn_runtime.files.readers.matrix_market import read_matrix
from gcn_runtime.files.readers.npz import read_npy, read_npz_features
from gcn_runtime.files.readers.storage import format_of, reading
from gcn_runtime.files.readers.table import MISSING, Table, is_counted_header, is_number, plain_name

LABEL_NAMES = {"label", "labels", "class", "classlabel", "category", "target", "y"}
_ID = re.compile("(node|vertex|paper|user)?(id|idx|index|name)|node|vertex|unnamed0")
_ARRAY_READERS = {".npy": read_npy, ".npz": read_npz_features, ".mtx": read_matrix}
_ONE_OR_TWO_NUMBERS = re.compile(r"-?\d+,\d+|-?\d{1,3},\d{3}\.\d+")
MOSTLY = 0.9


@dataclass(frozen=True)
class Features:
    name: str
    x: Any
    ids: Array | None = None
    labels: Array | None = None
    columns: tuple[str, ...] = ()
    """The names of the features."""
    ids_are_headings: bool = False
    """The ids headed columns of readings, and may be names that the graph's file does not use."""

    def __post_init__(self) -> None:
        if self.x.ndim == 0:
            raise InputError("the features are a single number, not a table.")


def read_features(path: Path, nodes: int | None = None) -> Features:
    """`nodes` is the size of the graph, if its file states one."""
    with reading(path), optional_imports():
        if format_of(path) in _ARRAY_READERS:
            return Features(str(path), _ARRAY_READERS[format_of(path)](path))
        table = read_table(path, _is_header)
        if not len(table):
            raise InputError("it has a header, but no rows.")
        if table.width == nodes and len(table) != nodes and not _is_header(table.header or []):
            return _by_column(str(path), table)
        return _by_row(str(path), table)


def read_labels(path: Path) -> tuple[Array, Array]:
    """The ids and the labels of a table with these two columns."""
    with reading(path):
        table = read_table(path, _is_header)
        if table.width != 2:
            raise InputError(f"a table of labels has two columns, id and label, not {table.width}.")
        id_column = _id_column(table) or 0
        return _distinct_ids(table, id_column), table.text(1 - id_column)


def _is_header(cells: list[str]) -> bool:
    return is_counted_header(cells) or any(_ID.fullmatch(plain_name(cell)) for cell in cells)


def _by_row(name: str, table: Table) -> Features:
    counted = [str(number) for number in range(table.width)]
    if table.header is None and table.width > 3 and table.sample()[0] == counted:
        raise table.error(
            0, "this could be a header or a row. Remove it, or name the first column id."
        )
    id_column = _id_column(table)
    label_column = _label_column(table, id_column)
    taken = (id_column, label_column)
    columns = [
        n
        for n, top in enumerate(table.sample()[0])
        if n not in taken and not _is_remark(table, n, top)
    ]
    if not columns:
        raise InputError("it has no column of features.")
    return Features(
        name,
        _values(table, columns),
        None if id_column is None else _distinct_ids(table, id_column),
        None if label_column is None else table.text(label_column),
        tuple(table.header[n] for n in columns) if table.header and len(columns) > 1 else (),
    )


def _is_remark(table: Table, column: int, top: str) -> bool:
    """A second column of ids, such as pandas' index, or a headed column of nothing but words."""
    if table.header is None:
        return False
    if not table.header[column] or _ID.fullmatch(plain_name(table.header[column])):
        return True
    return not is_number(top) and _are_words(table.text(column))


def _are_words(cells: Any) -> bool:
    words = {cell.lower() for cell in cells} - MISSING - {"true", "false"}
    return bool(words) and not any(is_number(cell.split(",")[0].strip("[ ")) for cell in cells)


def _by_column(name: str, table: Table) -> Features:
    """Readings over time: one column a node, perhaps under the nodes' numbers."""
    values = table.numbers(range(table.width))
    top, rest = values[0], values[1:]
    is_heading = rest.size and len(np.unique(top)) == len(top) and (top == top.round()).all()
    is_heading = is_heading and ((rest != rest.round()).any() or top.min() > rest.max())
    ids = None if table.header is None else np.array(table.header, object)
    if is_heading and ids is None:
        ids, values = replace(table, rows=table.rows[:1]).ids(range(table.width))[0], rest
    return Features(name, np.ascontiguousarray(values.T), ids, ids_are_headings=True)


def _id_column(table: Table) -> int | None:
    names = [plain_name(name) for name in table.header or ()]
    named = [n for n, name in enumerate(names) if _ID.fullmatch(name)]
    if named or names[:1] == [""]:
        return min(named, key=lambda n: "id" not in names[n], default=0)
    is_series = len(names) > 1 and names[0].rstrip("0123456789") == names[1].rstrip("0123456789")
    if is_series or table.width == 1:
        return None
    if not any(is_number(cells[0]) for cells in table.sample()):
        return 0
    try:
        ids = table.ids([0])[:, 0]
    except InputError:
        return None
    is_whole = ids.dtype != object or not any("." in id or "," in id for id in ids)
    return (
        0
        if is_whole and len(set(ids.tolist())) >= max(int(MOSTLY * len(ids)), min(len(ids), 3))
        else None
    )


def _label_column(table: Table, id_column: int | None) -> int | None:
    names = [plain_name(name) for name in table.header or ()]
    named = [
        n
        for n, name in enumerate(names)
        if name in LABEL_NAMES and (name, "x" in names) != ("y", True)
    ]
    if named:
        return named[-1]
    is_text = _are_words([cells[-1] for cells in table.sample()])
    return table.width - 1 if is_text and id_column != table.width - 1 else None


def _values(table: Table, columns: list[int]) -> Array:
    cell = table.sample()[0][columns[0]]
    if len(columns) > 1 or "," not in cell or (table.delimiter == ";" and is_number(cell)):
        return table.numbers(columns)
    if all(_ONE_OR_TWO_NUMBERS.fullmatch(cells[columns[0]]) for cells in table.sample()):
        raise table.error(0, f"{cell!r} could be one number or two. Write 0.5, or [0,5].")
    rows = [cell.strip("[]") for cell in table.text(columns[0])]  # One cell holds them all.
    width = cell.count(",") + 1
    for number, row in enumerate(rows):
        if row.count(",") + 1 != width:
            raise table.error(number, f"expected {width} features, but found {row.count(',') + 1}.")
    return replace(table, rows=rows, delimiter=",", width=width, header=None).numbers(range(width))


def _distinct_ids(table: Table, column: int) -> Array:
    ids = table.ids([column])[:, 0]
    if len(ids) and str(ids[-1]).lower() in ("total", "totals", "sum"):
        raise table.error(
            len(ids) - 1, "this looks like a row of totals. Remove it, or move it up."
        )
    seen: dict[Any, int] = {}
    for row, name in enumerate(ids.tolist()):
        if seen.setdefault(name, row) != row:
            raise table.error(
                row, f"the id {name} is repeated from line {table.line_numbers[seen[name]]}."
            )
    return ids
