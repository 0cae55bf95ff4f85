"""Finding the part of a graph that a few nodes depend on."""

from dataclasses import dataclass

import numpy as np

from gcn_runtime.contract import Array, Reach
from gcn_runtime.graph.edges import stable_order


@dataclass(frozen=True)
class Neighbourhood:
    """The part of a graph within reach of a query. The nodes at its last hop are its *halo*.

    Its nodes are `nodes`, and then one more that stands for all nodes beyond the halo.
    """

    nodes: Array
    edges: Array
    """The positions of its edges in the whole graph."""
    edge_index: Array
    queried: Array
    """The positions of the queried nodes in `nodes`."""


class NeighbourIndex:
    """The edges at each node, built for each end on first use."""

    def __init__(self, edge_index: Array, nodes: int) -> None:
        self._edge_index = edge_index
        self._nodes = nodes
        self._tables: dict[int, tuple[Array, Array]] = {}

    def around(self, queried: Array, reach: Reach) -> Neighbourhood:
        rows = {"sources": (1,), "targets": (0,), "both": (0, 1)}[reach.follow]
        inner, nodes = queried[:0], _distinct(queried)
        for _ in range(reach.hops):
            frontier, inner = np.setdiff1d(nodes, inner, assume_unique=True), nodes
            found = [self._edge_index[1 - row, self._edges_at(frontier, row)] for row in rows]
            nodes = _distinct(np.concatenate([nodes, *found]))
        # The usual k-hop subgraph stops at `inner`'s edges, which leaves the halo too low a degree.
        complete = nodes if reach.rim_degrees else inner
        parts = [self._edges_at(complete, row) for row in rows]
        edges = parts[0] if len(parts) == 1 else _distinct(np.concatenate(parts))
        local = self._renumbered(self._edge_index.take(edges, axis=1), nodes)
        return Neighbourhood(nodes, edges, local, np.searchsorted(nodes, queried))

    def _renumbered(self, ids: Array, nodes: Array) -> Array:
        """The position of each id in `nodes`, or `len(nodes)` where it is absent."""
        if ids.size * 100 > self._nodes:  # A full table is then cheaper than searching.
            table = np.full(self._nodes, len(nodes))
            table[nodes] = np.arange(len(nodes))
            return table.take(ids)
        position = np.searchsorted(nodes, ids)
        return np.where(nodes.take(position, mode="clip") == ids, position, len(nodes))

    def _edges_at(self, nodes: Array, row: int) -> Array:
        if row not in self._tables:
            ends = self._edge_index[row]
            offsets = np.concatenate([[0], np.bincount(ends, minlength=self._nodes).cumsum()])
            self._tables[row] = stable_order(ends), offsets
        order, offsets = self._tables[row]
        starts, degrees = offsets[nodes], offsets[nodes + 1] - offsets[nodes]
        shifts = np.repeat(starts - (degrees.cumsum() - degrees), degrees)
        return np.asarray(order.take(shifts + np.arange(len(shifts))))


def _distinct(ids: Array) -> Array:
    """`np.unique`, which is several times slower on integers."""
    ids = np.sort(ids)
    return ids[np.concatenate([[True], ids[1:] != ids[:-1]])] if len(ids) else ids
