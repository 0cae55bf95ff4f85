"""How a caller names the nodes of a live graph: by their ids if it has any, or else by rows."""

from typing import Any

import numpy as np

from gcn_runtime.contract import Array
from gcn_runtime.errors import InputError
from gcn_runtime.graph.arrays import require_node_ids
from gcn_runtime.graph.edges import as_edge_list
from gcn_runtime.graph.names import as_names, looked_up, require_found, table_of
from gcn_runtime.serving.live.growing import Growing
from gcn_runtime.serving.queries import as_rows


class Names:
    def __init__(self, ids: Array | None, count: int) -> None:
        self.count = count
        self._ids = None if ids is None else Growing(np.asarray(ids).astype(object))
        self._rows = {} if ids is None else table_of(np.asarray(ids))
        if ids is not None and len(self._rows) != count:
            raise InputError(f"The graph has {count} nodes, but {len(self._rows)} distinct ids.")

    @property
    def ids(self) -> Array | None:
        return None if self._ids is None else self._ids.values

    def of(self, rows: Array) -> Array:
        return rows if self._ids is None else self._ids.buffer[rows]

    def rows(self, nodes: Any) -> Array:
        if self._ids is None:
            return as_rows(nodes, self.count, "The graph has no ids.")
        return self._looked_up(as_names(nodes))

    def edges(self, edge_index: Any) -> Array:
        if self._ids is not None:
            names = np.asarray(edge_index, object)
            edge_index = self._looked_up(names.ravel().tolist()).reshape(names.shape)
        edges = as_edge_list("edge_index", edge_index)
        require_node_ids("edge_index", edges, self.count, "the graph")
        return edges

    def fresh(self, ids: Any) -> list[Any]:
        """The `ids` of new nodes, which are given exactly if the graph has ids."""
        if (ids is None) != (self._ids is None):
            cure = "has no ids, so pass none" if self._ids is None else "has ids, so pass ids="
            raise InputError(f"The graph {cure} for new nodes.")
        names, seen = [] if ids is None else as_names(ids), set()
        for name in map(str, names):
            if name in self._rows or name in seen:
                raise InputError(f"The graph would have the node {name} twice.")
            seen.add(name)
        return names

    def add(self, names: list[Any], count: int) -> Array:
        rows = np.arange(self.count, self.count + count)
        if self._ids is not None:
            self._ids.append(np.fromiter(names, object, count))
            self._rows.update(zip(map(str, names), rows.tolist(), strict=True))
        self.count += count
        return rows

    def _looked_up(self, names: list[Any]) -> Array:
        return require_found(looked_up(names, self._rows), names, "The call")
