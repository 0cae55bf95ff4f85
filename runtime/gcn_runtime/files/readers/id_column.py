"""Which column of a table of nodes holds their ids. A name settles it, or the graph's ids do."""

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.ids import are_distinct
from gcn_runtime.files.readers.table import Table, is_number
from gcn_runtime.graph.names import positions_of

NONE = "none"


def id_column(table: Table, wanted: Array, taken: list[int], choices: Choices) -> int | None:
    """`wanted` are the ids that the graph uses. The columns `taken` hold something else."""
    if choices.id_column is not None:
        is_none = choices.id_column == NONE and table.find(NONE) is None
        return None if is_none else table.chosen(choices.id_column, "id_column")
    header = {n: name for n, name in enumerate(table.header or ()) if n not in taken}
    for named in (
        [n for n, name in header.items() if names.marked(name, "ID")],
        [n for n in table.named(names.ID) if n in header],
        [n for n, name in header.items() if names.is_some_id(name)],
    ):
        if len(named) == 1 and not _is_beside_the_point(table, named[0], wanted):
            return named[0]
        if len(named) > 1:
            return _only(table, [n for n in named if _lists(table, n, wanted)] or named)
    return _by_values(table, wanted, taken)


def _is_beside_the_point(table: Table, column: int, wanted: Array) -> bool:
    """As an `id` that numbers the rows beside the `name` that the edges use."""
    return (
        wanted.dtype == object
        and table.ids([column]).dtype != object
        and any(_lists(table, n, wanted) for n in _word_columns(table))
    )


def _by_values(table: Table, wanted: Array, taken: list[int]) -> int | None:
    counters = [n for n in table.counters if n not in taken]
    others = [n for n in range(table.width) if n not in (*counters, *taken)]
    words = [n for n in _word_columns(table) if n in others]
    if fitting := [n for n in words if _lists(table, n, wanted)]:
        return _only(table, fitting)
    counted = [n for n in counters if _lists(table, n, wanted)]
    may_be_rows = wanted.dtype != object and ((wanted >= 0) & (wanted <= len(table))).all()
    for first in others[: table.width > 1]:
        if _lists(table, first, wanted):
            if counted or may_be_rows:
                _require_no_rival(table, first, counted)
            return first
        if not counted and (first in words or not may_be_rows) and _lists(table, first):
            return first  # Joining will name the nodes that it lacks.
    return next(iter(counted or counters), None)


def _require_no_rival(table: Table, column: int, counters: list[int]) -> None:
    """The graph's ids are in the column, but they could as well number the rows."""
    ids = table.ids([column])[:, 0]
    if ids.dtype != object:
        rows = table.ids(counters[:1])[:, 0] if counters else np.arange(len(ids))
        is_in_step = rows.dtype != object and set(ids - rows) in ({0}, {1})
        if is_in_step or (table.header is None and np.ptp(ids) == len(ids) - 1):
            return
    raise table.question(
        f"the graph's ids could be those in {table.name(column)}, or number the rows.",
        f"Name the column of ids, or {NONE}, with {option('id_column')}.",
    )


def _word_columns(table: Table) -> list[int]:
    return [n for n, cell in enumerate(table.top()) if not is_number(cell)]


def _lists(table: Table, column: int, wanted: Array | None = None) -> bool:
    """Whether it holds distinct words or whole numbers, with all that are `wanted` among them."""
    try:
        ids = table.ids([column])[:, 0]
    except InputError:
        return False
    if wanted is not None and len(wanted):
        return are_distinct(ids) and bool((positions_of(wanted, ids) >= 0).all())
    return are_distinct(ids) and (ids.dtype != object or table.holds_words(column))


def _only(table: Table, columns: list[int]) -> int:
    if any((table.text(n) != table.text(columns[0])).any() for n in columns[1:]):
        raise table.question(
            f"any of {table.listed(columns)} could hold the ids.",
            f"Name one with {option('id_column')}.",
        )
    return columns[0]
