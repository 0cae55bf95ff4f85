"""The ids of nodes as files give them: numbering them, and telling that they are distinct."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.files.readers.table import Table, as_ids


def from_text(names: Sequence[Any]) -> Array:
    return as_ids(np.array([*map(str, names)], object))


def numbered(ends: Array) -> tuple[Array, Array]:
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


def within_graphs(table: Table, groups: list[int], ids: Array) -> Array:
    """Where a column names each row's graph, ids [rows, K] may repeat, and become `graph/id`."""
    if not groups:
        return ids
    graphs, own = (np.frompyfunc(str, 1, 1)(each) for each in (table.ids(groups), ids))
    return np.asarray(graphs + "/" + own)


def are_distinct(ids: Array) -> bool:
    return len(set(ids.tolist())) == len(ids)


def require_distinct(table: Table, ids: Array) -> None:
    if len(ids) and str(ids[-1]).lower() in ("total", "totals", "sum"):
        last = len(ids) - 1
        raise table.error(last, "this looks like a row of totals. Remove it, or move it up.")
    seen: dict[Any, int] = {}
    for row, name in enumerate(() if are_distinct(ids) else ids.tolist()):
        if seen.setdefault(name, row) != row:
            raise table.error(row, f"the id {name} is repeated from {table.place(seen[name])}.")
