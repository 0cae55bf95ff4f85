"""Adjacency matrices that are written out as tables."""

from dataclasses import replace

import numpy as np

from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Choices
from gcn_runtime.files.readers.ids import from_text
from gcn_runtime.files.readers.table import Table, is_number
from gcn_runtime.files.readers.text_table import TextTable
from gcn_runtime.graph import Graph

SMALLEST_SURE_MATRIX = 5


def as_matrix(table: Table, choices: Choices) -> Graph | None:
    """A square table, perhaps with the nodes' ids above it, or above and beside it."""
    header, columns, width = table.header or [], range(table.width), table.width
    if width < 3 or table.named(names.WEIGHT):
        return None
    if header and len(table) == width - 1 and table.text(0).tolist() == header[1:]:
        ids, columns = table.ids([0])[:, 0], columns[1:]
    elif len(table) == width and is_number(table.text(0)[-1]):
        if width < SMALLEST_SURE_MATRIX and choices.rows is None and not _is_sure(table):
            return None
        ids = from_text(header) if header else np.arange(width)
    elif isinstance(table, TextTable) and not header and len(table) == width + 1:
        if width < SMALLEST_SURE_MATRIX or len(set(table.top())) < width:
            return None
        ids, table = from_text(table.top()), table.below(1)
    else:
        return None
    graph = Graph.from_matrix(None, table.numbers(columns), rows=choices.rows)
    return replace(graph, ids=ids, maybe_undirected=True)


def _is_sure(table: Table) -> bool:
    """Three or four rows may as well be edges. They are, unless they look like a matrix too."""
    square = table.cells(range(table.width))
    if table.ids([0, 1]).dtype == object:
        return all(map(is_number, square.flat))
    has_plain_diagonal = set(square.diagonal()) in ({"0"}, {"1"})
    if has_plain_diagonal or (square == square.T).all() or set(square.flat) <= {"0", "1"}:
        raise InputError(
            f"these {len(table)} rows could be edges or an adjacency matrix. For edges, add a "
            "header such as source,target,weight; for a matrix, pass --rows sources|targets."
        )
    return False
