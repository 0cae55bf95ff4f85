"""Tables of edges."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.files.readers import names
from gcn_runtime.files.readers.choices import Choices, option
from gcn_runtime.files.readers.ids import numbered, within_graphs
from gcn_runtime.files.readers.joining import Source
from gcn_runtime.files.readers.opening import opened, require_no_counted_header, unclear_header
from gcn_runtime.files.readers.table import Table, is_number
from gcn_runtime.files.readers.text_matrix import as_matrix
from gcn_runtime.graph import Graph

UNIX_TIMES = (3e8, 1e13)  # Seconds or milliseconds, from 1979 on.


def read_edge_table(
    source: Any, name: str, choices: Choices, *, is_alone: bool, sets: Sequence[str] = ()
) -> Source:
    """`is_alone` says that no table lists the nodes. `sets` are the types of a relation's ends."""
    is_header = partial(_is_header, choices, sets)
    table = opened(source, is_header, choices, is_typed=bool(sets))
    if table.width < 2:
        raise table.error(0, "an edge needs a source and a target, but there is only one cell.")
    has_columns = (choices.source_column, choices.weight_column) != (None, None) or sets
    if not (has_columns or is_header(table.header or [])) and (matrix := as_matrix(table, choices)):
        choices.note(name, f"a matrix of {matrix.num_nodes:,} nodes")
        return Source(matrix)
    ends, groups = _end_columns(table, choices, sets), table.named(names.GRAPH)[:1]
    others = [n for n in range(table.width) if n not in (*ends, *groups)]
    weight = [] if choices.ignore_weights else _weight_column(table, others, choices)
    ids, positions = numbered(within_graphs(table, groups, table.ids(ends)))
    _require_settled_header(table, ids, positions, choices, is_alone=is_alone)
    if table.header and ids.dtype == object:
        is_header_again = (table.ids(ends) == [table.header[n] for n in ends]).all(1)
        for row in np.flatnonzero(is_header_again)[:1]:
            raise table.error(row, "the header is repeated. Remove it.")
    left_out = [n for n in others if n not in weight]
    choices.note(
        name,
        f"{len(table):,} edges from {table.name(ends[0])} to {table.name(ends[1])}",
        f"graphs by {table.listed(groups)}" * bool(groups),
        f"weights in {table.listed(weight)}" * bool(weight),
        f"left out: {table.listed(left_out)}" * bool(left_out),
    )
    weights = table.numbers(weight)[:, 0] if weight else None
    graph = Graph(None, positions.T, weights, ids=ids, maybe_undirected=True, ids_from_edges=True)
    return Source(graph, table.place, has_graphs=bool(groups))


def _is_header(choices: Choices, sets: Sequence[str], cells: list[str]) -> bool:
    chosen = [choices.source_column, choices.target_column]
    if all(column in cells and not is_number(str(column)) for column in chosen):
        return True
    is_one_name_twice = len(cells) > 1 and cells[0] == cells[1] and names.is_some_id(cells[0])
    return bool(names.paired(cells) or _ends_named_after(sets, cells) or is_one_name_twice)


def _ends_named_after(sets: Sequence[str], header: list[str]) -> list[int]:
    """As `user_id, item_id` for edges from users to items."""
    plain = [names.plain(name).removesuffix("id") for name in header]
    found = [plain.index(each) for each in map(names.plain, sets) if each in plain]
    return found if len(set(found)) == 2 else []


def _end_columns(table: Table, choices: Choices, sets: Sequence[str]) -> list[int]:
    header = table.header or []
    cure = f"Name them with {option('source_column')} and {option('target_column')}."
    if choices.source_column is not None and choices.target_column is not None:
        ends = [table.chosen(getattr(choices, n), n) for n in ("source_column", "target_column")]
        if ends[0] != ends[1]:
            return ends
    if (choices.source_column, choices.target_column) != (None, None):
        raise table.question("an edge needs a source and a target, in two columns.", cure)
    if not (header or _third_may_be_an_end(table)):
        return [0, 1]
    front = [n for n in range(table.width) if n not in table.counters][:2]
    if header and len(pairs := names.named_ends(header, front)) == 1:
        return list(pairs[0])
    if of_sets := _ends_named_after(sets, header):
        return of_sets
    raise table.question("it is unclear which columns hold the source and target of an edge.", cure)


def _third_may_be_an_end(table: Table) -> bool:
    """As after a column that counts the rows, or in triples such as `ann likes bob`."""
    if table.width < 3 or len(table) < 2 or (is_number(table.top()[2]) and table.top()[0] != "0"):
        return False
    first, second, third = ({*table.text(n)} for n in range(3))
    if table.text(0).tolist() == [*map(str, range(len(table)))]:
        return len(table) > 3 and bool(second & third) and not first >= second - {str(len(table))}
    return bool(first & third) and not first & second and table.holds_words(2)


def _weight_column(table: Table, others: list[int], choices: Choices) -> list[int]:
    """None, or one. Any column that holds numbers could be it, unless it is known for another."""
    if choices.weight_column is not None:
        if (column := table.chosen(choices.weight_column, "weight_column")) not in others:
            raise InputError(f"{table.name(column)} cannot hold both ids and weights.")
        return [column]
    known = {*table.named(names.NO_WEIGHT), *table.counters}
    named = [n for n in table.named(names.WEIGHT) if n in others]
    possible = named or [n for n in others if n not in known and _may_be_weights(table, n)]
    if len(possible) <= (bool(named) or table.header is None):
        return possible
    raise table.question(
        f"it is unclear whether {' or '.join(map(table.numbered_name, possible[:4]))} holds "
        "edge weights.",
        f"Pass {option('weight_column')} or --ignore-weights (ignore_weights=True).",
    )


def _may_be_weights(table: Table, column: int) -> bool:
    if (values := table.as_floats([column])) is None:
        return any(table.text(column)) and not table.holds_words(column)
    low, high = UNIX_TIMES
    return table.header is not None or not ((low < values) & (values < high)).all()


def _require_settled_header(
    table: Table, ids: Array, positions: Array, choices: Choices, *, is_alone: bool
) -> None:
    """The first row of a table without a header may be one after all."""
    if len(table) > 1 and not any(map(str.isalnum, "".join(map(str, ids[positions[0]])))):
        raise table.error(0, "this row has no letter or digit for ids. Is it a row of units?")
    if table.header is not None or choices.header is not None or len(table) < 2:
        return
    top, rest = positions[0], positions[1:]
    if not ((rest == top[::-1]).all(1).any() and not (rest == top).all(1).any()):
        require_no_counted_header(table, choices)  # Unless its reverse is there, and needs it.
    is_stranger = ids.dtype == object and not np.isin(top, rest).any()
    if is_alone and is_stranger and len(np.unique(rest)) < rest.size:
        raise unclear_header(table)
