"""Tables of edges, and adjacency matrices written out as text."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers.joining import Source
from gcn_runtime.files.readers.layout import read_table
from gcn_runtime.files.readers.table import Table, is_counted_header, is_number, plain_name
from gcn_runtime.graph import Graph

_AFFIX = "(node|vertex)?(id|idx|index|name)?"
_SOURCE = re.compile(f"(node|id)?(source|src|from|start|sender|origin){_AFFIX}")
_TARGET = re.compile(f"(node|id)?(target|tgt|dst|dest|destination|to|end|receiver){_AFFIX}")
_EITHER_END = re.compile("(node|vertex|id|nodeid)[12ab]?")
_WEIGHT = re.compile("(edge)?(weights?|value)|w|rating|strength")
_NO_WEIGHT = re.compile(
    "|(edge)?(id|index|type|label)|unnamed0|ts|(unix|date|created)?(time|timestamp|date|year|at)"
)
UNIX_TIMES = (3e8, 1e13)  # Seconds or milliseconds, from 1979 on.
SMALLEST_SURE_MATRIX = 5


def read_edge_table(
    path: Path, rows: Any, weight_column: str | int | None, ignore_weights: bool
) -> Source:
    table = read_table(path, lambda cells: _is_header(cells) or is_counted_header(cells))
    if table.width < 2:
        raise table.error(0, "an edge needs a source and a target, but there is only one cell.")
    if weight_column is None and (matrix := _as_matrix(table, rows)):
        return Source(matrix)
    ends = _end_columns(table)
    column = None if ignore_weights else _weight_column(table, ends, weight_column)
    weights = None if column is None else table.numbers([column])[:, 0]
    ids, positions = _numbered(table.ids(ends))
    unknown_names = [] if _is_header(table.header or []) else table.header
    if unknown_names and ids.dtype == object and any(unknown_names[n] in ids for n in ends):
        raise InputError(
            f"line {table.header_line}: this edge has no number where others have one."
        )
    graph = Graph(None, positions.T, weights, ids=ids, maybe_undirected=True)
    return Source(graph, edge_lines=table.line_numbers)


def _is_header(cells: list[str]) -> bool:
    names = [plain_name(cell) for cell in cells]
    has_both = all(any(map(end.fullmatch, names)) for end in (_SOURCE, _TARGET))
    return has_both or (
        len(names) > 1 and all(map(_EITHER_END.fullmatch, names[:2])) and _are_twins(names)
    )


def _are_twins(names: list[str]) -> bool:
    """`node_id, node_id` is a header. `node1, node2` may be an edge, and is settled by the rest."""
    return names[0] == names[1] and not names[0][-1].isdigit()


def _end_columns(table: Table) -> list[int]:
    names = [plain_name(name) for name in table.header or ()]
    found = [
        [n for n, name in enumerate(names) if end.fullmatch(name)] for end in (_SOURCE, _TARGET)
    ]
    if all(found):
        if max(map(len, found)) > 1:
            raise InputError(
                f"line {table.header_line}: several columns could be the source or the target."
            )
        return [found[0][0], found[1][0]]
    if table.width == 2 or not names or _is_header(table.header or []):
        return [0, 1]
    if names[0] in ("", "index", "unnamed0", "edgeid"):
        return [1, 2]
    if _NO_WEIGHT.fullmatch(names[0]) or _WEIGHT.fullmatch(names[0]):
        raise InputError(
            f"line {table.header_line}: name the columns of an edge's ends source and target."
        )
    return [0, 1]


def _weight_column(table: Table, ends: list[int], chosen: str | int | None) -> int | None:
    names = [plain_name(name) for name in table.header or [""] * table.width]
    others = [column for column in range(table.width) if column not in ends]
    if chosen is not None:
        for column in others:
            if plain_name(str(chosen)) in (names[column], str(column + 1)):
                return column
        offered = ", ".join(map(table.name, others)) or "none"
        raise InputError(f"there is no weight column {chosen!r}. Its other columns: {offered}.")
    cells = dict(zip(range(table.width), zip(*table.sample(), strict=True), strict=False))
    if table.header is None:
        possible = [n for n in others if set(cells[n]) - {"", "{}"} and not _are_times(cells[n])]
        named = [n for n in possible if len(possible) == 1 and any(map(is_number, cells[n]))]
    else:
        named = [n for n in others if _WEIGHT.fullmatch(names[n])]
        numeric = [n for n in others if any(map(is_number, cells.get(n, ())))]
        possible = named or [n for n in numeric if not _NO_WEIGHT.fullmatch(names[n])]
    if len(named) == 1 or not possible:
        return named[0] if named else None
    raise InputError(
        f"it is unclear whether {' or '.join(map(table.name, possible[:4]))} holds edge weights. "
        "Pass --weight-column (weight_column=) or --ignore-weights (ignore_weights=True)."
    )


def _are_times(cells: tuple[str, ...]) -> bool:
    low, high = UNIX_TIMES
    return all(is_number(cell) and low < float(cell.replace(",", ".")) < high for cell in cells)


def _as_matrix(table: Table, rows: Any) -> Graph | None:
    """A square table, perhaps with the nodes' ids above it, or above and beside it."""
    header, columns, width = table.header or [], range(table.width), table.width
    if (
        width < 3
        or _is_header(header)
        or any(_WEIGHT.fullmatch(plain_name(name)) for name in header)
    ):
        return None
    if header and len(table) == width - 1 and table.text(0).tolist() == header[1:]:
        ids, columns = table.ids([0])[:, 0], columns[1:]
    elif len(table) == width and is_number(table.sample()[-1][0]):
        if width < SMALLEST_SURE_MATRIX and rows is None and not _is_surely_a_matrix(table):
            return None
        ids = np.array(header, object) if header else np.arange(width)
    elif not header and len(table) == width + 1 > SMALLEST_SURE_MATRIX:
        ids = replace(table, rows=table.rows[:1]).ids(columns)[0]
        if len(set(ids.tolist())) < width:
            return None
        table = replace(table, rows=table.rows[1:], line_numbers=table.line_numbers[1:])
    else:
        return None
    graph = Graph.from_matrix(None, table.numbers(columns), rows=rows)
    return replace(graph, ids=ids, maybe_undirected=True)


def _is_surely_a_matrix(table: Table) -> bool:
    """Three or four rows may as well be edges. They are, unless they look like a matrix too."""
    square = np.array(table.sample())
    if table.ids([0, 1]).dtype == object:
        return all(map(is_number, square.flat))
    has_plain_diagonal = set(square.diagonal()) in ({"0"}, {"1"})
    if has_plain_diagonal or (square == square.T).all() or set(square.flat) <= {"0", "1"}:
        raise InputError(
            f"these {len(table)} rows could be edges or an adjacency matrix. For edges, add a "
            "header such as source,target,weight; for a matrix, pass --rows sources|targets."
        )
    return False


def _numbered(ends: Array) -> tuple[Array, Array]:
    """The distinct ids in order, and the position of each end among them."""
    if ends.dtype == object:
        number = {name: position for position, name in enumerate(sorted(set(ends.flat)))}
        positions = np.fromiter(map(number.__getitem__, ends.flat), np.int64, ends.size)
        return np.array(list(number), object), positions.reshape(ends.shape)
    if ends.size and ends.min() >= 0 and ends.max() < 4 * ends.size:  # A table beats a sort.
        present = np.bincount(ends.reshape(-1)) > 0
        return np.flatnonzero(present), (present.cumsum() - 1)[ends]
    ids, positions = np.unique(ends, return_inverse=True)
    return ids, positions.reshape(ends.shape)
