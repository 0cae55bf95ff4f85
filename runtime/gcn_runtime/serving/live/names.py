"""How a caller names the nodes of a live graph: by their ids if it has any, or else by rows."""

from collections.abc import Sized
from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import require_node_ids
from gcn_runtime.graph.edges import as_edge_list
from gcn_runtime.graph.frames import is_frame, row_names
from gcn_runtime.graph.names import as_names, looked_up, require_found, table_of
from gcn_runtime.serving.live.growing import Growing
from gcn_runtime.serving.queries import as_rows


class Names:
    def __init__(self, ids: Array | None, count: int) -> None:
        self.count = count
        self._ids = None if ids is None else Growing(np.asarray(ids).astype(object))
        self._rows = {} if ids is None else table_of(np.asarray(ids))
        self._are_numbers = ids is not None and _are_numbers(ids)
        if ids is not None and len(self._rows) != count:
            raise InputError(f"The graph has {count} nodes, but {len(self._rows)} distinct ids.")

    @property
    def ids(self) -> Array | None:
        return None if self._ids is None else self.of(np.arange(self.count))

    def of(self, rows: Array) -> Array:
        if self._ids is None:
            return rows
        return self._ids.buffer[rows].astype(np.int64 if self._are_numbers else object)

    def rows(self, nodes: Any) -> Array:
        if self._ids is None:
            return as_rows(nodes, self.count, "The graph has no ids.")
        return self._looked_up(as_names(nodes))

    def edges(self, edge_index: Any) -> Array:
        """Only [2, K]. If [K, 2] were taken too, just the batches of two would be misread."""
        if is_frame(edge_index):
            raise InputError("For a data frame of edges, pass [frame[source], frame[target]].")
        if not isinstance(edge_index, Sized) or len(edge_index) not in (0, 2):
            raise InputError("edge_index must be [2, K]: the sources, and then the targets.")
        if self._ids is not None:
            edge_index = [self._looked_up(as_names(ends)) for ends in edge_index]  # type: ignore[attr-defined]
        edges = as_edge_list("edge_index", edge_index)
        require_node_ids("edge_index", edges, self.count, "the graph")
        return edges

    def fresh(self, ids: Any) -> list[Any]:
        """The `ids` of new nodes, which are given exactly if the graph has ids."""
        if (ids is None) != (self._ids is None):
            cure = "has no ids, so pass none" if self._ids is None else "has ids, so pass ids="
            raise InputError(f"The graph {cure} for new nodes.")
        if isinstance(ids, set | frozenset):
            raise InputError("A set of ids has no order, so pass a list.")
        names, seen = [] if ids is None else as_names(ids), set()
        if strange := [n for n in names if not isinstance(n, str | int | np.integer | tuple)]:
            raise InputError(f"An id is a text or a whole number, not {strange[0]!r}.")
        for name in map(str, names):
            if name in self._rows or name in seen:
                raise InputError(f"The graph would have the node {name} twice.")
            seen.add(name)
        return names

    def add(self, names: list[Any], count: int) -> Array:
        rows = np.arange(self.count, self.count + count)
        if self._ids is not None:
            self._ids.append(np.fromiter(names, object, count))
            self._are_numbers &= _are_numbers(names)
            self._rows.update(zip(map(str, names), rows.tolist(), strict=True))
        self.count += count
        return rows

    def _looked_up(self, names: list[Any]) -> Array:
        return require_found(looked_up(names, self._rows), names, "The call")


def require_in_order(x: Any, names: Any) -> None:
    """A data frame whose index has these very nodes must have them in this order."""
    if is_frame(x) and (index := row_names(x)) is not None:
        theirs, ours = ([*map(str, each)] for each in (index, names))
        if theirs != ours and sorted(theirs) == sorted(ours):
            raise InputError("The index of x lists the same nodes in another order.")


def _are_numbers(ids: Any) -> bool:
    return all(isinstance(name, int) and abs(name) < 2**63 for name in as_names(ids))
