"""Readings over time: a table with one column for each node."""

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Choices
from gcn_runtime.files.readers.ids import are_distinct, from_text
from gcn_runtime.files.readers.table import Table
from gcn_runtime.files.readers.text_table import TextTable
from gcn_runtime.graph.names import positions_of


def as_series(
    table: Table, name: str, wanted: Array, choices: Choices, *, are_all: bool
) -> tuple[Array, Array | None] | None:
    """The readings [nodes, steps] and the nodes' ids, if that is what the table holds."""
    top = from_text(table.header or table.top())
    is_counted = wanted.dtype != object and len(wanted) > wanted.max(initial=0) - 1
    is_headed = not is_counted and len(wanted) > 1 and (positions_of(wanted, top) >= 0).all()
    is_time = 0 in (*table.counters, *table.named(names.TIME))
    has_times = table.header is not None and (is_time or table.holds_words(0))
    columns = range(has_times, table.width)
    if not is_headed and not (are_all and len(columns) == len(wanted) != len(table)):
        return None
    if isinstance(table, TextTable) and table.header is None and choices.header is None:
        table = table.below(1, table.top()) if is_headed or _is_heading(table, top) else table
    choices.note(
        name,
        f"{len(table):,} readings of {len(columns):,} nodes, one in each column",
        f"left out: {table.name(0)}" * has_times,
    )
    ids = from_text(table.header[has_times:]) if table.header else None
    if ids is not None and not are_distinct(ids):
        raise table.question("two columns are for one node.", "Remove one.")
    return np.ascontiguousarray(table.numbers(columns).T), ids


def _is_heading(table: TextTable, top: Array) -> bool:
    """Whether the first row holds distinct whole numbers, which are not like the readings."""
    if top.dtype == object or not are_distinct(top) or len(table) < 2:
        return False
    rest = table.below(1).numbers(range(table.width))
    return bool((rest != rest.round()).any() or top.min() > rest.max())
